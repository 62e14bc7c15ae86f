// Sum squares: a step toward the norm of the whole gradient, which decides the clipping.
//
// Shapes: input [any] → output [workgroup], from `first`. sum_rows.wgsl adds those.
// One workgroup: every so-many-th run of 256 quads. Its lanes each sum a share, and pool the sums.
// Why it is fast: the norm stays on the device, so AdamW follows without a wait for the host.

const LANES = 256u;

struct Params {
    quads: u32,
    first: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u, lane: Lane) {
    var sums = vec4f();
    for (var quad = group.x * LANES + lane.index; quad < params.quads; quad += groups.x * LANES) {
        sums += input[quad] * input[quad];
    }
    let total = workgroup_sum(lane, sums);
    if lane.index == 0u {
        output[params.first + group.x] = total;
    }
}
