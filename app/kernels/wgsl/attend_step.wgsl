// Attend, one step: rotates the new token's query and key, caches its key and value, and reads
// every position so far. The weights are written out too, since the live heatmaps draw them.
//
// Shapes: qkv [head, head size], cache [position, key or value head, head size]
// → output [head, span, head size], and for the host, kept: the rotated qkv of each layer, then
// attention [layer, head, position].
// One workgroup: one query head, against one span of 256 positions. With several spans, each takes
// a softmax of its own, and merge_spans.wgsl joins them.
// Why it is fast: a long context spreads over the whole GPU. Neighbouring lanes read neighbouring
// bytes of the cache, and they ask early: keys are on their way during the rotation, and values
// during the softmax.

const LANES = 256u; // and as many positions in a span
const MERGED = {{ merged }};

{% include "common/attention.wgsl" %}

@group(0) @binding(1) var<storage, read> qkv: array<f32>;
@group(0) @binding(2) var<storage, read_write> cache: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> kept: array<f32>;

{% include "common/cap.wgsl" %}

{% include "common/rotation.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

const STRIPES = LANES / HEAD_QUADS;
const KEY_ROUNDS = (HEAD_QUADS + 3u) / 4u;
const VALUE_ROUNDS = (LANES + STRIPES - 1u) / STRIPES;
// So many rounds are asked for early, and wait in registers: all of them, for a head of 64.
const EARLY_KEYS = min(KEY_ROUNDS, 4u);
const EARLY_VALUES = min(VALUE_ROUNDS, 16u);

var<private> early_keys: array<mat4x4f, EARLY_KEYS>;
var<private> early_values: array<vec4f, EARLY_VALUES>;

var<workgroup> own: array<f32, 3u * HEAD_DIM>; // the new token's query, key and value
var<workgroup> shares: array<vec4f, LANES>;     // of scores, and later of the mix
var<workgroup> weights: array<f32, LANES>;

fn own_quad(quad: u32) -> vec4f {
    return vec4f(own[quad * 4u], own[quad * 4u + 1u], own[quad * 4u + 2u], own[quad * 4u + 3u]);
}

// Fills `own`, with a lane for each pair of dimensions. The first span also keeps it for the host.
fn rotate_own(lane: Lane, head: u32, newest: u32, keeps: bool) {
    let key_head = HEADS + head / GROUP;
    let starts = vec3u(head, key_head, key_head + KV_HEADS) * HEAD_DIM;
    let pair = min(lane.index, HALF - 1u);
    let at = pair_at(pair);
    var query = vec2f(qkv[starts.x + at.x], qkv[starts.x + at.y]);
    var key = vec2f(qkv[starts.y + at.x], qkv[starts.y + at.y]);
    let value = vec2f(qkv[starts.z + at.x], qkv[starts.z + at.y]);

    var squares = vec4f();
    if HEAD_NORMS {
        squares = vec4f(dot(query, query), dot(key, key), 0.0, 0.0);
        squares = workgroup_sum(lane, select(vec4f(), squares, lane.index < HALF));
    }
    if lane.index < HALF {
        query = rotate(query, pair, newest, false, squares.x);
        key = rotate(key, pair, newest, true, squares.y);
        own[at.x] = query.x;
        own[at.y] = query.y;
        own[HEAD_DIM + at.x] = key.x;
        own[HEAD_DIM + at.y] = key.y;
        own[2u * HEAD_DIM + at.x] = value.x;
        own[2u * HEAD_DIM + at.y] = value.y;
    }
    workgroupBarrier();

    // Query heads share a key and a value, and the first of each group stores them.
    for (var column = lane.index; keeps && column < HEAD_DIM; column += LANES) {
        let at_kept = params.layer * QKV_QUADS * 4u + starts + column;
        kept[at_kept.x] = own[column];
        if head % GROUP == 0u {
            kept[at_kept.y] = own[HEAD_DIM + column];
            kept[at_kept.z] = own[2u * HEAD_DIM + column];
        }
    }
    if keeps && head % GROUP == 0u && lane.index < HEAD_QUADS {
        let slot = newest * CACHE_QUADS + head / GROUP * HEAD_QUADS + lane.index;
        cache[slot] = own_quad(HEAD_QUADS + lane.index);
        cache[slot + KEY_QUADS] = own_quad(2u * HEAD_QUADS + lane.index);
    }
}

// A quad of a key or value from before the new token, whose own may not be in the cache yet.
// For a later position it gives a number that must not be used.
fn earlier(position: u32, newest: u32, quad: u32) -> vec4f {
    return cache[min(position, max(newest, 1u) - 1u) * CACHE_QUADS + quad];
}

// Four lanes share four keys, and each takes every fourth quad of them.
fn fetch_keys(lane: Lane, first: u32, newest: u32, key_start: u32, round: u32) -> mat4x4f {
    let four = first + lane.index / 4u * 4u;
    let quad = key_start + min(round * 4u + lane.index % 4u, HEAD_QUADS - 1u);
    return mat4x4f(
        earlier(four, newest, quad), earlier(four + 1u, newest, quad),
        earlier(four + 2u, newest, quad), earlier(four + 3u, newest, quad),
    );
}

// The product of the query with the key at `first + lane.index`.
fn multiply_keys(lane: Lane, first: u32, newest: u32, key_start: u32) -> f32 {
    var products = vec4f();
    var with_own = 0.0;
    for (var round = 0u; round < KEY_ROUNDS; round++) {
        let wanted = round * 4u + lane.index % 4u;
        let quad = min(wanted, HEAD_QUADS - 1u);
        let query = select(vec4f(), own_quad(quad), wanted == quad);
        if round < EARLY_KEYS {
            products += query * early_keys[round];
        } else {
            products += query * fetch_keys(lane, first, newest, key_start, round);
        }
        with_own += dot(query, own_quad(HEAD_QUADS + quad));
    }
    let is_own = first + lane.index / 4u * 4u + vec4u(0u, 1u, 2u, 3u) == vec4u(newest);
    shares[lane.index] = select(products, vec4f(with_own), is_own);
    workgroupBarrier();
    let at = lane.index / 4u * 4u;
    return (shares[at] + shares[at + 1u] + shares[at + 2u] + shares[at + 3u])[lane.index % 4u];
}

// For the values, lanes regroup into stripes. Each mixes a share of them, a quad to a lane.
fn place_of(lane: Lane, round: u32) -> u32 {
    return round * STRIPES + lane.index / HEAD_QUADS;
}

fn fetch_value(lane: Lane, first: u32, newest: u32, key_start: u32, round: u32) -> vec4f {
    let quad = KEY_QUADS + key_start + lane.index % HEAD_QUADS;
    return earlier(first + place_of(lane, round), newest, quad);
}

fn weighted(value: vec4f, place: u32, count: u32) -> vec4f {
    return select(vec4f(), weights[place % LANES] * value, place < count);
}

// The lane's part of the mix of the span's earlier values.
fn mix_values(lane: Lane, first: u32, newest: u32, key_start: u32) -> vec4f {
    let count = min(LANES, newest - first);
    var attn_out = vec4f();
    for (var round = 0u; round < EARLY_VALUES; round++) {
        attn_out += weighted(early_values[round], place_of(lane, round), count);
    }
    for (var round = EARLY_VALUES; round < VALUE_ROUNDS; round++) {
        let value = fetch_value(lane, first, newest, key_start, round);
        attn_out += weighted(value, place_of(lane, round), count);
    }
    return attn_out;
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: span
    @builtin(num_workgroups) groups: vec3u,
    lane: Lane,
) {
    let head = group.x;
    let first = group.y * LANES;
    let newest = rows[0].position;
    if first > newest {
        return;
    }
    let key_start = head / GROUP * HEAD_QUADS;
    for (var round = 0u; round < EARLY_KEYS; round++) {
        early_keys[round] = fetch_keys(lane, first, newest, key_start, round);
    }
    rotate_own(lane, head, newest, first == 0u);

    let position = first + lane.index;
    let visible = position <= newest && position >= window_start(vec4u(newest)).x;
    let product = multiply_keys(lane, first, newest, key_start);
    let score = select(LOWEST, capped(vec4f(product * params.scale)).x, visible);
    for (var round = 0u; round < EARLY_VALUES; round++) {
        early_values[round] = fetch_value(lane, first, newest, key_start, round);
    }
    let highest = workgroup_max(lane, vec4f(score)).x;
    let share = select(0.0, exp(score - highest), visible);
    let total = workgroup_sum(lane, vec4f(share)).x;
    // The total is at least 1, unless the whole span lies before the window.
    weights[lane.index] = share / max(total, 1.0);
    if position <= newest {
        let start = params.layers * QKV_QUADS * 4u + (params.layer * HEADS + head) * (newest + 1u);
        kept[start + position] = weights[lane.index];
    }
    workgroupBarrier();

    var attn_out = mix_values(lane, first, newest, key_start);
    shares[lane.index] = attn_out;
    workgroupBarrier();

    if lane.index < HEAD_QUADS {
        let quad = lane.index;
        for (var other = 1u; other < STRIPES; other++) {
            attn_out += shares[other * HEAD_QUADS + quad];
        }
        if newest - first < LANES {
            attn_out += weights[newest - first] * own_quad(2u * HEAD_QUADS + quad);
        }
        // For merging, each span's mix is followed by its highest score and its total.
        let start = (head * groups.y + group.y) * (HEAD_QUADS + u32(MERGED));
        output[start + quad] = attn_out;
        if MERGED && quad == 0u {
            output[start + HEAD_QUADS] = vec4f(highest, total, 0.0, 0.0);
        }
    }
}
