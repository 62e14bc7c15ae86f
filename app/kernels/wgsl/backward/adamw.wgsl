// AdamW: clips the gradient, updates both moments, and moves each weight. If the gradient's norm
// is not finite it changes nothing, so that one bad batch loses no work.
//
// Shapes: weights, gradients, first_moments and second_moments, all alike, in place.
// One workgroup: 64 neighbouring quads, a quad for each lane.
// Why it is fast: each number is read once and written once. The step's numbers come from a
// buffer, so the same dispatches serve every step.

struct Params {
    quads: u32,
    decays: u32, // matrices do; gains and biases do not
}

// As `Update` in ops/learning.py.
struct Update {
    beta1: f32,
    beta2: f32,
    first_share: f32,
    second_share: f32,
    epsilon: f32,
    clip: f32,
    decay: f32,
    step_size: f32,
    correction: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> update: Update;
@group(0) @binding(2) var<storage, read> squares: vec4f; // they sum to the squared norm
@group(0) @binding(3) var<storage, read> gradients: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> weights: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> first_moments: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> second_moments: array<vec4f>;

{% include "backward/common/elements.wgsl" %}

const EXPONENT = 0x7f800000u; // all ones in a NaN or an infinity, which WGSL has no test for

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = element(id, groups);
    let squared = (squares.x + squares.y) + (squares.z + squares.w);
    if at >= params.quads || (bitcast<u32>(squared) & EXPONENT) == EXPONENT {
        return;
    }
    let norm = sqrt(squared) + 1e-6;
    let clipped = gradients[at] * (min(update.clip, norm) / norm);
    let first = update.beta1 * first_moments[at] + update.first_share * clipped;
    let second = update.beta2 * second_moments[at] + update.second_share * clipped * clipped;
    first_moments[at] = first;
    second_moments[at] = second;
    let decayed = weights[at] * select(1.0, update.decay, params.decays != 0u);
    let divisor = update.correction * sqrt(second) + update.epsilon;
    weights[at] = decayed - update.step_size * first / divisor;
}
