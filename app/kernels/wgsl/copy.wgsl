// Copy: keeps a site's rows for the host, or adds a block's output to the residual stream.
//
// Shapes: input [row, column] → output [row, column].
// One workgroup: one row, with its lanes side by side.
// Why it is fast: it seldom runs. Without it, a multiply adds to the residual stream itself.

const LANES = 64u;

struct Params {
    row_quads: u32,
    factor: f32, // on the result
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<vec4f>;

{% include "epilogue/" ~ epilogue ~ ".wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let start = group.x * params.row_quads;
    for (var at = start + lane; at < start + params.row_quads; at += LANES) {
        emit(at, input[at]);
        output[at] *= params.factor;
    }
}
