// Attend, a batch: each row reads the cached positions that its branch shares with the base
// sequence, then its own branch's rows up to itself, except the hidden ones and any that
// lie before its window.
//
// Shapes: qkv [row, head, head size], cache [position, key or value head, head size]
// → output [row, head, head size].
// One workgroup: 32 neighbouring rows of one head, against 32 keys at a time. Its 8 × 8 threads
// each score 4 queries against 4 keys, trade the weights through workgroup memory, and then each
// mixes an eighth of the value's width for the same 4 queries.
// Why it is fast: the square of scores never reaches memory. The softmax is online: each query
// keeps its highest score so far, and shrinks what it has summed whenever a higher one turns up.
// Branches need no padding, because a mask says which keys of a tile each query may read.

{% include "common/attention.wgsl" %}

{% include "common/outer.wgsl" %}

@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> cache: array<vec4f>;

const TILE = 32u;
const OWN_QUADS = (HEAD_QUADS + 7u) / 8u; // of a value, for each thread
const FOUR = vec4u(0u, 1u, 2u, 3u);

// Every vec4f of scores, weights or totals holds one number for each of a thread's four queries.
var<workgroup> block_highest: array<vec4f, 64>; // [key block, query block]
var<workgroup> tile_weights: array<vec4f, 256>; // [key, query block]

var<private> highest: vec4f;
var<private> total: vec4f;
var<private> mixes: array<mat4x4f, OWN_QUADS>;  // a column for each query

// Where keys come from, and which of them each query may read: from `first` up to `end`.
struct Keys {
    in_cache: bool,
    last: u32, // no query of the workgroup reads past this one
    first: vec4u,
    end: vec4u,
}

fn from_qkv(at: vec4u) -> mat4x4f {
    return mat4x4f(qkv[at.x], qkv[at.y], qkv[at.z], qkv[at.w]);
}

// One quad of four keys or values, a column each.
fn four_from(keys: Keys, key: u32, quad: u32) -> mat4x4f {
    let indexes = min(key + FOUR, vec4u(keys.last));
    if keys.in_cache {
        let at = indexes * CACHE_QUADS + quad;
        return mat4x4f(cache[at.x], cache[at.y], cache[at.z], cache[at.w]);
    }
    return from_qkv(indexes * QKV_QUADS + QUERY_QUADS + quad);
}

fn add_quad(sums: mat4x4f, query_at: vec4u, keys: Keys, key: u32, head: u32, quad: u32) -> mat4x4f {
    if HEAD_QUADS % 4u != 0u && quad >= HEAD_QUADS {
        return sums;
    }
    let query = transpose(from_qkv(query_at + quad));
    return add_product(sums, query, four_from(keys, key, head + quad));
}

fn masked(keys: Keys, key: u32, products: vec4f) -> vec4f {
    var visible = (vec4u(key) >= keys.first) & (vec4u(key) < keys.end);
    // A hidden row still reads itself, so that no softmax is left without a key.
    if !keys.in_cache && rows[min(key, keys.last)].hidden != 0u {
        visible = vec4u(key + 1u) == keys.end;
    }
    return select(vec4f(LOWEST), products * params.scale, visible);
}

fn weight(score: vec4f) -> vec4f {
    return select(exp(score - highest), vec4f(), score == vec4f(LOWEST));
}

fn scale_columns(old: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(old[0] * by.x, old[1] * by.y, old[2] * by.z, old[3] * by.w);
}

// Adds four keys' values to the thread's mixes. Indexed by a variable, `mixes` would have to leave
// the registers, so loops over it are written out.
fn mix_block(keys: Keys, start: u32, block: u32, value_start: u32, thread: vec3u) {
    let at = block * 32u + thread.y;
    let weights = mat4x4f(
        tile_weights[at], tile_weights[at + 8u], tile_weights[at + 16u], tile_weights[at + 24u],
    );
    total += weights[0] + weights[1] + weights[2] + weights[3];
    {% for own in range((head_size + 31) // 32) %}
    {
        let quad = min({{ own }}u * 8u + thread.x, HEAD_QUADS - 1u);
        let values = four_from(keys, start + block * 4u, value_start + quad);
        mixes[{{ own }}] = add_product(mixes[{{ own }}], values, transpose(weights));
    }
    {% endfor %}
}

fn read_tile(keys: Keys, start: u32, queries: vec4u, head: u32, thread: vec3u) {
    let key_start = head / GROUP * HEAD_QUADS;
    let key = start + thread.x * 4u;

    var scores = mat4x4f(); // a column for each key
    let query_at = queries * QKV_QUADS + head * HEAD_QUADS;
    // Four quads at a time, so that the waits for memory overlap.
    for (var quad = 0u; quad < HEAD_QUADS; quad += 4u) {
        scores = add_quad(scores, query_at, keys, key, key_start, quad);
        scores = add_quad(scores, query_at, keys, key, key_start, quad + 1u);
        scores = add_quad(scores, query_at, keys, key, key_start, quad + 2u);
        scores = add_quad(scores, query_at, keys, key, key_start, quad + 3u);
    }
    scores = mat4x4f(
        masked(keys, key, scores[0]),
        masked(keys, key + 1u, scores[1]),
        masked(keys, key + 2u, scores[2]),
        masked(keys, key + 3u, scores[3]),
    );
    block_highest[thread.x * 8u + thread.y] =
        max(max(scores[0], scores[1]), max(scores[2], scores[3]));
    workgroupBarrier();

    let earlier = highest;
    for (var block = 0u; block < 8u; block++) {
        highest = max(highest, block_highest[block * 8u + thread.y]);
    }
    let at = thread.x * 32u + thread.y;
    tile_weights[at] = weight(scores[0]);
    tile_weights[at + 8u] = weight(scores[1]);
    tile_weights[at + 16u] = weight(scores[2]);
    tile_weights[at + 24u] = weight(scores[3]);
    workgroupBarrier();

    let shrink = exp(earlier - highest);
    total *= shrink;
    {% for own in range((head_size + 31) // 32) %}
    mixes[{{ own }}] = scale_columns(mixes[{{ own }}], shrink);
    {% endfor %}
    for (var block = 0u; block < 8u; block += 2u) {
        mix_block(keys, start, block, KEY_QUADS + key_start, thread);
        mix_block(keys, start, block + 1u, KEY_QUADS + key_start, thread);
    }
}

// The first row of the branch that a row belongs to.
fn branch_start(row: u32) -> u32 {
    return row - (rows[row].position - rows[row].cached);
}

fn cached_of(at: vec4u) -> vec4u {
    return vec4u(rows[at.x].cached, rows[at.y].cached, rows[at.z].cached, rows[at.w].cached);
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

@compute @workgroup_size(8, 8)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let head = group.x;
    let top = group.y * TILE;
    let queries = top + thread.y * 4u + FOUR;
    highest = vec4f(LOWEST);

    let cached = cached_of(queries);
    let starts = vec4u(
        branch_start(queries.x), branch_start(queries.y),
        branch_start(queries.z), branch_start(queries.w),
    );
    var most = vec4u();
    for (var row = top; row < top + TILE; row += 8u) {
        most = max(most, max(cached_of(row + FOUR), cached_of(row + 4u + FOUR)));
    }
    let most_cached = max(max(most.x, most.y), max(most.z, most.w));

    let earlier = Keys(true, most_cached - 1u, window_start(cached + queries - starts), cached);
    for (var start = 0u; start < most_cached; start += TILE) {
        read_tile(earlier, start, queries, head, thread);
    }
    let own = Keys(false, top + TILE - 1u, max(starts, window_start(queries)), queries + 1u);
    let first = max(branch_start(top), window_start(vec4u(top)).x);
    for (var start = first; start < top + TILE; start += TILE) {
        read_tile(own, start, queries, head, thread);
    }

    {% for own in range((head_size + 31) // 32) %}
    write_mixes(queries, head, {{ own }}u * 8u + thread.x, mixes[{{ own }}]);
    {% endfor %}
}
