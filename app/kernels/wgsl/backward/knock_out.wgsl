// Knock out: zeroes one head's mix in every row, or on the way back its gradient.
//
// Shapes: attn_out [row, head, head size], in place.
// One workgroup: 64 of that head's quads, a quad for each lane.
// Why it is fast: it touches no other head, and is not launched while every head is on.

struct Params {
    quads: u32,
    row_quads: u32,
    head_quads: u32,
    head: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(3) var<storage, read_write> attn_out: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at < params.quads {
        let start = at / params.head_quads * params.row_quads + params.head * params.head_quads;
        attn_out[start + at % params.head_quads] = vec4f();
    }
}
