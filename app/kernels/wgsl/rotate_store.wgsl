// Rotate and store: gives a batch's queries and keys their position, in place, and appends keys and
// values to the cache when the batch stores them. A step does so in attend_step.wgsl.
//
// Shapes: qkv [row, head, head size]; cache [position, key or value head, head size].
// One workgroup: one head of one row, with a lane for each pair of dimensions.
// Why it is fast: each number is read and written once, and angles come from a table.

const LANES = 32u;

{% include "common/heads.wgsl" %}

{% include "common/rows.wgsl" %}

struct Params {
    store: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> qkv: array<f32>;
@group(0) @binding(2) var<storage, read_write> cache: array<f32>;

{% include "common/rotation.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let head = group.x;
    let row = rows[group.y];
    let start = group.y * QKV_QUADS * 4u + head * HEAD_DIM;

    var squares = 0.0;
    if HEAD_NORMS {
        for (var pair = lane.index; pair < HALF; pair += LANES) {
            let at = start + pair_at(pair);
            squares += qkv[at.x] * qkv[at.x] + qkv[at.y] * qkv[at.y];
        }
        squares = workgroup_sum(lane, vec4f(squares)).x;
    }

    for (var pair = lane.index; pair < HALF; pair += LANES) {
        let at = pair_at(pair);
        var values = vec2f(qkv[start + at.x], qkv[start + at.y]);
        if head < HEADS + KV_HEADS {
            values = rotate(values, pair, row.position, head >= HEADS, squares);
            qkv[start + at.x] = values.x;
            qkv[start + at.y] = values.y;
        }
        if params.store != 0u && head >= HEADS && row.real != 0u {
            let slot = (row.position + row.shift) * CACHE_QUADS * 4u + (head - HEADS) * HEAD_DIM;
            cache[slot + at.x] = values.x;
            cache[slot + at.y] = values.y;
        }
    }
}
