// Gather: each row of the output is a row of the input, or zeros. It picks the rows that are
// scored, and with the reverse table it puts their gradients back.
//
// Shapes: input [any, width], sources [row] → output [row, width].
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: every output is written once, so nothing has to be cleared first.

struct Params {
    quads: u32,
    row_quads: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<vec4f>;
@group(0) @binding(2) var<storage, read> sources: array<i32>; // −1: zeros
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at < params.quads {
        let source = sources[at / params.row_quads];
        let values = input[u32(max(source, 0)) * params.row_quads + at % params.row_quads];
        output[at] = select(vec4f(), values, source >= 0);
    }
}
