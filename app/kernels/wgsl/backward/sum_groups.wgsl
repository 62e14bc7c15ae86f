// Sum groups: a key's or a value's gradient is the sum over the query heads that share it.
//
// Shapes: parts [row, key or value, head, head size] → the keys' and values' part of
// output [row, head, head size].
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: it lets attend_backward_keys.wgsl give each query head workgroups of its own. A
// model with two key heads would otherwise leave most of a GPU idle.

struct Params {
    quads: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> parts: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "common/heads.wgsl" %}

{% include "backward/common/elements.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at >= params.quads {
        return;
    }
    var sums = vec4f();
    for (var member = 0u; member < GROUP; member++) {
        sums += parts[(at / HEAD_QUADS * GROUP + member) * HEAD_QUADS + at % HEAD_QUADS];
    }
    output[at / (2u * KEY_QUADS) * QKV_QUADS + QUERY_QUADS + at % (2u * KEY_QUADS)] = sums;
}
