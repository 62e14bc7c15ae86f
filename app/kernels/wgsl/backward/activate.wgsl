// Activate: output = f(gate) × up, or f alone. The forward pass does this at the end of its
// matmul; here it stands apart, because the backward needs the gates and ups.
//
// Shapes: wide [row, feed width], twice as wide if gated → output [row, feed width].
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: each number is read once, beside its neighbours.

struct Params {
    quads: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

{% include "backward/common/share.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at < params.quads {
        let pair = gates_and_ups(at);
        output[at] = pair[0] * share_of(pair[0]) * pair[1];
    }
}
