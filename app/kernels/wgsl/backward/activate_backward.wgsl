// Activate, backward: the gradients of the gates and the ups. The relevance rules give f the slope
// f(x) / x, and each factor of f(gate) × up half of its gradient.
//
// Shapes: d [copy × row, feed width], wide [row, feed width] → output [copy × row, feed width].
// If gated, wide and the output are twice as wide.
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: f(x) / x is the share that f itself is made of, so there is nothing to divide.

struct Params {
    quads: u32,
    saved_quads: u32,
    rules: u32,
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
    let pair = gates_and_ups(at % params.saved_quads);
    let gates = pair[0];
    let share = share_of(gates);
    let rules = params.rules != 0u;
    let slope = select(share + gates * slope_of_share(gates, share), share, rules);
    let d_own = d[at] * select(1.0, 0.5, GATED && rules);
    let d_gates = d_own * slope * pair[1];
    if GATED {
        let d_ups = d_own * gates * share;
        output[2u * at] = vec4f(d_gates.x, d_ups.x, d_gates.y, d_ups.y);
        output[2u * at + 1u] = vec4f(d_gates.z, d_ups.z, d_gates.w, d_ups.w);
    } else {
        output[at] = d_gates;
    }
}
