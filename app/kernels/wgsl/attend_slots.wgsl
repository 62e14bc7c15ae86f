// Attend, side by side: one new token of each of many sequences reads its prefix and its own slot.
// rotate_store.wgsl has cached its key and value already.
//
// Shapes: qkv [row, head, head size], cache [place, key or value head, head size]
// → output [row, head, head size].
// One workgroup: one query head of one row, against a position for each lane at a time, with the
// online softmax of attend_batch.wgsl. That kernel takes the rows of longer branches.
// Why it is fast: no two of these rows read the same slot, so a tile of them would be mostly
// masked. Here every lane has work, and neighbouring lanes read neighbouring bytes of the cache.

const LANES = {{ lanes }}u;

{% include "common/attention.wgsl" %}

{% include "common/cap.wgsl" %}

@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> cache: array<vec4f>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

const STRIPES = LANES / HEAD_QUADS;
const FOUR = vec4u(0u, 1u, 2u, 3u);

var<workgroup> shares: array<vec4f, LANES>; // of scores, and at last of the mix
var<workgroup> weights: array<f32, LANES>;

// One quad at four positions. A position after the row's own gives that one's.
fn fetch(row: Row, wanted: vec4u, quad: u32) -> mat4x4f {
    let positions = min(wanted, vec4u(row.position));
    let shifts = select(vec4u(row.shift), vec4u(row.prefix_start), positions < vec4u(row.cached));
    let at = (positions + shifts) * CACHE_QUADS + quad;
    return mat4x4f(cache[at.x], cache[at.y], cache[at.z], cache[at.w]);
}

// The product of the query with the key at `first + lane.index`. Four lanes share four keys, and
// each takes every fourth quad of them.
fn multiply_keys(lane: Lane, row: Row, first: u32, query_start: u32, key_start: u32) -> f32 {
    let four = lane.index / 4u * 4u;
    var products = vec4f();
    if first + four <= row.position {
        for (var round = 0u; round < (HEAD_QUADS + 3u) / 4u; round++) {
            let wanted = round * 4u + lane.index % 4u;
            let quad = min(wanted, HEAD_QUADS - 1u);
            let query = select(vec4f(), qkv[query_start + quad], wanted == quad);
            products += query * fetch(row, first + four + FOUR, key_start + quad);
        }
    }
    shares[lane.index] = products;
    workgroupBarrier();
    let sums = shares[four] + shares[four + 1u] + shares[four + 2u] + shares[four + 3u];
    return sums[lane.index % 4u];
}

// Lanes regroup into stripes, with a quad to a lane. Each stripe mixes four values at a time.
fn mix_values(lane: Lane, row: Row, first: u32, key_start: u32) -> vec4f {
    let quad = KEY_QUADS + key_start + lane.index % HEAD_QUADS;
    let count = min(LANES, row.position + 1u - first);
    var mixed = vec4f();
    for (var at = lane.index / HEAD_QUADS * 4u; at < count; at += 4u * STRIPES) {
        let four = vec4f(weights[at], weights[at + 1u], weights[at + 2u], weights[at + 3u]);
        mixed += fetch(row, first + at + FOUR, quad) * four;
    }
    return mixed;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) { // x: head, y: row
    let row = rows[group.y];
    if row.tiled != 0u {
        return;
    }
    let query_start = group.y * QKV_QUADS + group.x * HEAD_QUADS;
    let key_start = group.x / GROUP * HEAD_QUADS;

    var highest = LOWEST;
    var total = 0.0; // over this lane's keys only
    var mixed = vec4f();
    let end = (row.position + 1u) * row.real;
    for (var first = window_start(vec4u(row.position)).x; first < end; first += LANES) {
        let visible = first + lane.index < end;
        let product = multiply_keys(lane, row, first, query_start, key_start);
        let score = select(LOWEST, capped(vec4f(product * params.scale)).x, visible);
        let earlier = highest;
        highest = max(highest, workgroup_max(lane, vec4f(score)).x);
        let weight = select(0.0, exp(score - highest), visible);
        weights[lane.index] = weight;
        workgroupBarrier();
        let shrink = exp(earlier - highest);
        total = total * shrink + weight;
        mixed = mixed * shrink + mix_values(lane, row, first, key_start);
    }

    shares[lane.index] = mixed;
    total = workgroup_sum(lane, vec4f(total)).x;
    if lane.index < HEAD_QUADS {
        for (var stripe = 1u; stripe < STRIPES; stripe++) {
            mixed += shares[stripe * HEAD_QUADS + lane.index];
        }
        // The total is at least 1, except in a padding row.
        output[group.y * QUERY_QUADS + group.x * HEAD_QUADS + lane.index] = mixed / max(total, 1.0);
    }
}
