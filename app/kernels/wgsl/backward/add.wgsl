// Add: output = first + second, or a copy of the first. Neither changes, since the backward pass
// still needs the residual as it was.
//
// Shapes: first, second [row, width] → output [row, width].
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: each number is read once, beside its neighbours.

struct Params {
    quads: u32,
    copies: u32, // 1: leave the second out
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> first: array<vec4f>;
@group(0) @binding(2) var<storage, read> second: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at < params.quads {
        output[at] = select(first[at] + second[at], first[at], params.copies != 0u);
    }
}
