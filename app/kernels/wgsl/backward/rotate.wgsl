// Rotate: turns each pair of a query's or a key's numbers by an angle that grows with its
// position. The backward of a turn is the turn back.
//
// Shapes: qkv [row, head, head size], in place; rotations [position, cosine or sine, pair].
// One workgroup: 64 neighbouring pairs, a pair for each lane.
// Why it is fast: the angles come from a table, and values and unturned numbers are not touched.

struct Params {
    count: u32,     // of pairs, in all rows
    pairs: u32,     // in a head
    length: u32,    // of a sequence
    direction: f32, // 1, or −1 to turn back
}

{% include "common/heads.wgsl" %}

{% include "backward/common/elements.wgsl" %}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> rotations: array<f32>;
@group(0) @binding(3) var<storage, read_write> qkv: array<f32>;

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = element(id, groups);
    if index >= params.count {
        return;
    }
    let pair = index % params.pairs;
    let head = index / params.pairs % (HEADS + KV_HEADS);
    let row = index / params.pairs / (HEADS + KV_HEADS);
    let angle = row % params.length * 2u * params.pairs + pair;
    let cosine = rotations[angle];
    let sine = rotations[angle + params.pairs] * params.direction;
    let at = row * QKV_QUADS * 4u + head * HEAD_DIM + pair;
    let first = qkv[at];
    let second = qkv[at + params.pairs];
    qkv[at] = first * cosine - second * sine;
    qkv[at + params.pairs] = second * cosine + first * sine;
}
