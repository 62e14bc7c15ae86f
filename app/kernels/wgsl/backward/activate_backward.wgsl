// Activate, backward: the gradients of the gates and the ups.
//
// Shapes: d [row, feed width], wide [row, feed width] → output [row, feed width].
// If gated, wide and the output are twice as wide.
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: f(x) / x is the share that f itself is made of, so there is nothing to divide.

struct Params {
    quads: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read> d: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

{% include "backward/common/share.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    if at >= params.quads {
        return;
    }
    let pair = gates_and_ups(at);
    let gates = pair[0];
    let share = share_of(gates);
    let slope = share + gates * slope_of_share(gates, share);
    let d_own = d[at];
    let d_gates = d_own * slope * pair[1];
    if GATED {
        let d_ups = d_own * gates * share;
        output[2u * at] = vec4f(d_gates.x, d_ups.x, d_gates.y, d_ups.y);
        output[2u * at + 1u] = vec4f(d_gates.z, d_ups.z, d_gates.w, d_ups.w);
    } else {
        output[at] = d_gates;
    }
}
