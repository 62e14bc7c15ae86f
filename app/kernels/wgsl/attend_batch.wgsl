// Attend, a batch: each row reads the cached positions that its branch shares with the base
// sequence, then its own branch's rows up to itself, except the hidden ones and any that
// lie before its window. With slots, it reads its prefix and its slot, both from the cache.
//
// Shapes: qkv [row, head, head size], cache [position, key or value head, head size]
// → output [row, head, head size].
// One workgroup: 64 neighbouring rows of one head, against 64 keys at a time. Its 8 × 16 threads
// each score 4 queries against 8 keys, trade the weights, and then each mixes an eighth of the
// value's width for the same 4 queries.
// Why it is fast: the square of scores never reaches memory. The softmax is online: each query
// keeps its highest score so far, and shrinks what it has summed whenever a higher one turns up.
// Both products pass through workgroup memory in slices, as in matmul.wgsl. Branches need no
// padding, because a mask says which keys of a tile each query may read.

{% include "common/attention.wgsl" %}

{% include "common/cap.wgsl" %}

{% include "common/outer.wgsl" %}

@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> cache: array<vec4f>;

const TILE = 64u;
const FOUR = vec4u(0u, 1u, 2u, 3u);
// The gaps in these strides put neighbouring threads' writes in different memory banks.
const QUAD_STRIDE = TILE + 2u;
const KEY_STRIDE = 16u + 2u;

// While scoring, these hold a slice of queries and of keys: [4 quads, 64 rows]. While mixing, they
// hold a slice of weights, [16 keys, 16 threads], and of values, [16 keys, 16 quads].
var<workgroup> left: array<vec4f, 16u * KEY_STRIDE>;
var<workgroup> right: array<vec4f, 16u * KEY_STRIDE>;
var<workgroup> traded: array<vec4f, 8u * KEY_STRIDE>; // between threads with the same queries

var<private> thread: u32;
var<private> across: u32;    // 0 to 7: this thread's keys are across, across + 8, …
var<private> down: u32;      // 0 to 15: its queries are down, down + 16, …
var<private> top: u32;       // the workgroup's first row
var<private> key_start: u32; // where its key head begins in a position, in quads

// Every vec4f of scores, weights or totals holds one number for each of a thread's four queries.
var<private> highest: vec4f;
var<private> total: vec4f; // over this thread's keys only
// A column for each query. Indexed by a variable, these would have to leave the registers, so
// loops over them are written out.
var<private> mixes: array<mat4x4f, {{ (head_dim + 63) // 64 * 2 }}>;

// Where keys come from, and which of them each query may read: from `first` up to `end`.
struct Keys {
    in_cache: bool,
    last: u32, // no query of the workgroup reads past this one
    first: vec4u,
    end: vec4u,
}

// One quad of two keys or values.
fn fetch_pair(keys: Keys, pair: vec2u, quad: u32) -> mat2x4f {
    let held = min(pair, vec2u(keys.last));
    if keys.in_cache {
        let at = held * CACHE_QUADS + key_start + quad;
        return mat2x4f(cache[at.x], cache[at.y]);
    }
    let at = held * QKV_QUADS + QUERY_QUADS + key_start + quad;
    return mat2x4f(qkv[at.x], qkv[at.y]);
}

// What one thread copies of a slice for scoring: one quad of two queries, then of two keys.
fn fetch_to_score(keys: Keys, start: u32, head: u32, slice: u32) -> mat4x4f {
    let wanted = slice * 4u + thread % 4u;
    let quad = min(wanted, HEAD_QUADS - 1u);
    let lines = thread / 4u + vec2u(0u, 32u);
    let at = (top + lines) * QKV_QUADS + head * HEAD_QUADS + quad;
    let scale = select(0.0, params.scale, wanted == quad); // past the head's end, queries are zeros
    let pair = fetch_pair(keys, start + lines, quad);
    return mat4x4f(qkv[at.x] * scale, qkv[at.y] * scale, pair[0], pair[1]);
}

fn from_left(at: vec4u) -> mat4x4f {
    return mat4x4f(left[at.x], left[at.y], left[at.z], left[at.w]);
}

fn from_right(at: vec4u) -> mat4x4f {
    return mat4x4f(right[at.x], right[at.y], right[at.z], right[at.w]);
}

// Eight columns, such as the scores of a thread's keys.
struct Eight {
    early: mat4x4f,
    late: mat4x4f,
}

fn add_quad(sums: Eight, quad: u32) -> Eight {
    let queries = transpose(from_left(quad * QUAD_STRIDE + down + 16u * FOUR));
    let at = quad * QUAD_STRIDE + across + 8u * FOUR;
    return Eight(
        add_product(sums.early, queries, from_right(at)),
        add_product(sums.late, queries, from_right(at + 32u)),
    );
}

fn masked(keys: Keys, key: u32, scores: vec4f) -> vec4f {
    var visible = (vec4u(key) >= keys.first) & (vec4u(key) < keys.end);
    // A hidden row still reads itself, so that no softmax is left without a key.
    if !keys.in_cache && rows[min(key, keys.last)].hidden != 0u {
        visible = vec4u(key + 1u) == keys.end;
    }
    return select(vec4f(LOWEST), capped(scores), visible);
}

fn masked_four(keys: Keys, key: u32, scores: mat4x4f) -> mat4x4f {
    return mat4x4f(
        masked(keys, key, scores[0]), masked(keys, key + 8u, scores[1]),
        masked(keys, key + 16u, scores[2]), masked(keys, key + 24u, scores[3]),
    );
}

fn score_tile(keys: Keys, start: u32, head: u32) -> Eight {
    var sums = Eight();
    var next = fetch_to_score(keys, start, head, 0u);
    for (var slice = 0u; slice * 4u < HEAD_QUADS; slice++) {
        let at = thread % 4u * QUAD_STRIDE + thread / 4u;
        workgroupBarrier(); // the slice before may still be read
        left[at] = next[0];
        left[at + 32u] = next[1];
        right[at] = next[2];
        right[at + 32u] = next[3];
        workgroupBarrier();
        next = fetch_to_score(keys, start, head, slice + 1u);
        sums = add_quad(add_quad(add_quad(add_quad(sums, 0u), 1u), 2u), 3u);
    }
    return Eight(
        masked_four(keys, start + across, sums.early),
        masked_four(keys, start + across + 32u, sums.late),
    );
}

// A value from each of the eight threads that have these queries.
fn trade(value: vec4f) -> Eight {
    traded[across * KEY_STRIDE + down] = value;
    workgroupBarrier();
    let at = FOUR * KEY_STRIDE + down;
    let later = at + 4u * KEY_STRIDE;
    return Eight(
        mat4x4f(traded[at.x], traded[at.y], traded[at.z], traded[at.w]),
        mat4x4f(traded[later.x], traded[later.y], traded[later.z], traded[later.w]),
    );
}

fn largest(scores: Eight) -> vec4f {
    let a = scores.early;
    let b = scores.late;
    return max(max(max(a[0], a[1]), max(a[2], a[3])), max(max(b[0], b[1]), max(b[2], b[3])));
}

fn weight(score: vec4f) -> vec4f {
    return select(exp(score - highest), vec4f(), score == vec4f(LOWEST));
}

fn scale_columns(old: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(old[0] * by.x, old[1] * by.y, old[2] * by.z, old[3] * by.w);
}

// What one thread copies of 16 values from `start`: a quad of two, from a part 16 quads wide.
fn fetch_to_mix(keys: Keys, start: u32, part: u32) -> mat2x4f {
    let quad = min(part * 16u + thread % 16u, HEAD_QUADS - 1u);
    return fetch_pair(keys, start + thread / 16u + vec2u(0u, 8u), KEY_QUADS + quad);
}

fn mix_tile(keys: Keys, start: u32, tile_scores: Eight, first_values: mat2x4f) {
    var scores = tile_scores;
    var next = first_values;
    for (var key = start; key < start + TILE; key += 16u) {
        // The thread has two of these 16 keys. Those that follow move up for the next round.
        let weights = mat2x4f(weight(scores.early[0]), weight(scores.early[1]));
        total += weights[0] + weights[1];
        scores.early = mat4x4f(scores.early[2], scores.early[3], scores.late[0], scores.late[1]);
        scores.late = mat4x4f(scores.late[2], scores.late[3], vec4f(), vec4f());
        {% for part in range((head_dim + 63) // 64) %}
        workgroupBarrier();
        left[across * KEY_STRIDE + down] = weights[0];
        left[(across + 8u) * KEY_STRIDE + down] = weights[1];
        right[thread] = next[0];
        right[thread + 128u] = next[1];
        workgroupBarrier();
        {% if loop.last %}
        next = fetch_to_mix(keys, key + 16u, 0u);
        {% else %}
        next = fetch_to_mix(keys, key, {{ part + 1 }}u);
        {% endif %}
        for (var four = 0u; four < 16u; four += 4u) {
            let shares = transpose(from_left((four + FOUR) * KEY_STRIDE + down));
            let at = (four + FOUR) * 16u + across;
            {% for own in (2 * part, 2 * part + 1) %}
            let values_{{ own }} = from_right(at + {{ own % 2 * 8 }}u);
            mixes[{{ own }}] = add_product(mixes[{{ own }}], values_{{ own }}, shares);
            {% endfor %}
        }
        {% endfor %}
    }
}

fn read_tile(keys: Keys, start: u32, head: u32) {
    let scores = score_tile(keys, start, head);
    let first_values = fetch_to_mix(keys, start, 0u);

    let earlier = highest;
    highest = max(highest, largest(trade(largest(scores))));
    let shrink = exp(earlier - highest);
    total *= shrink;
    {% for own in range((head_dim + 63) // 64 * 2) %}
    mixes[{{ own }}] = scale_columns(mixes[{{ own }}], shrink);
    {% endfor %}
    mix_tile(keys, start, scores, first_values);
}

fn positions_of(at: vec4u) -> vec4u {
    return vec4u(
        rows[at.x].position, rows[at.y].position, rows[at.z].position, rows[at.w].position,
    );
}

fn cached_of(at: vec4u) -> vec4u {
    return vec4u(rows[at.x].cached, rows[at.y].cached, rows[at.z].cached, rows[at.w].cached);
}

// The first row that each of these may read of its own branch.
fn own_start(at: vec4u) -> vec4u {
    return max(at - (positions_of(at) - cached_of(at)), window_start(at));
}

// From where and up to where any row of the workgroup reads the cache.
fn cached_range() -> vec2u {
    var first = vec4u(0xffffffffu);
    var end = vec4u();
    for (var row = top; row < top + TILE; row += 4u) {
        let cached = cached_of(row + FOUR);
        let start = window_start(positions_of(row + FOUR));
        first = select(first, min(first, start), start < cached);
        end = max(end, cached);
    }
    return vec2u(
        min(min(first.x, first.y), min(first.z, first.w)),
        max(max(end.x, end.y), max(end.z, end.w)),
    );
}

// The positions that a row reads of its prefix, or else of its slot, and the shift from those to
// their places in the cache.
fn slot_range(at: u32, own: bool) -> vec3u {
    let row = rows[at];
    let start = window_start(vec4u(row.position)).x;
    let prefix = vec3u(start, row.cached * row.tiled, row.prefix_start);
    let slot = vec3u(max(start, row.cached), (row.position + 1u) * row.tiled, row.shift);
    return select(prefix, slot, own);
}

// Neighbouring rows with the same shift meet their keys together, while the others are masked.
fn read_slots(queries: vec4u, head: u32, own: bool) {
    let early = vec4u(slot_range(queries.x, own).xy, slot_range(queries.y, own).xy);
    let late = vec4u(slot_range(queries.z, own).xy, slot_range(queries.w, own).xy);
    let first = vec4u(early.xz, late.xz);
    let end = vec4u(early.yw, late.yw);
    var row = top;
    while row < top + TILE {
        let first_row = row;
        let shift = slot_range(row, own).z;
        var hull = vec2u(0xffffffffu, 0u);
        for (; row < top + TILE; row++) {
            let range = slot_range(row, own);
            if range.z != shift {
                break;
            }
            if range.x < range.y {
                hull = vec2u(min(hull.x, range.x), max(hull.y, range.y));
            }
        }
        let reads = (queries >= vec4u(first_row)) & (queries < vec4u(row)) & (first < end);
        let ends = select(vec4u(), shift + end, reads);
        let keys = Keys(true, shift + hull.y - 1u, shift + first, ends);
        for (var start = hull.x; start < hull.y; start += TILE) {
            read_tile(keys, shift + start, head);
        }
    }
}

fn write_mixes(queries: vec4u, head: u32, quad: u32, sums: mat4x4f) {
    if quad < HEAD_QUADS {
        let at = queries * QUERY_QUADS + head * HEAD_QUADS + quad;
        output[at.x] = sums[0] / total.x;
        output[at.y] = sums[1] / total.y;
        output[at.z] = sums[2] / total.z;
        output[at.w] = sums[3] / total.w;
    }
}

@compute @workgroup_size(128)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: tile of rows
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    let head = group.x;
    thread = index;
    // Filled 2 × 2 at a time, as in matmul.wgsl.
    across = (thread & 1u) | ((thread >> 1u) & 6u);
    down = ((thread >> 1u) & 1u) | ((thread >> 3u) & 14u);
    top = (groups.y - 1u - group.y) * TILE; // The last rows read the most, so they go first.
    key_start = head / GROUP * HEAD_QUADS;
    highest = vec4f(LOWEST);

    let queries = top + down + 16u * FOUR;
    {% if slots %}
    for (var own = 0u; own < 2u; own++) {
        read_slots(queries, head, own == 1u);
    }
    {% else %}
    let range = cached_range();
    let earlier = Keys(true, range.y - 1u, window_start(positions_of(queries)), cached_of(queries));
    for (var start = range.x; start < range.y; start += TILE) {
        read_tile(earlier, start, head);
    }
    let own = Keys(false, top + TILE - 1u, own_start(queries), queries + 1u);
    for (var start = own_start(vec4u(top)).x; start < top + TILE; start += TILE) {
        read_tile(own, start, head);
    }
    {% endif %}

    let totals = trade(total);
    total = (totals.early + totals.late) * vec4f(1.0);
    {% for own in range((head_dim + 63) // 64 * 2) %}
    write_mixes(queries, head, {{ own }}u * 8u + across, mixes[{{ own }}]);
    {% endfor %}
}
