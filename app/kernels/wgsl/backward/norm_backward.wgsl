// Norm, backward: the gradient of a row before its RMSNorm or LayerNorm. The divisor grows with
// the row, which takes back the part of the gradient that lies along it. A frozen divisor counts
// as a constant, and leaves that part in.
//
// Shapes: d, plus, input [row, width] → output [row, width], and when
// learning, gain_terms [row, width], whose rows sum to the gradient of the gain.
// One workgroup: one row. Its lanes each sum a share, and pool the sums.
// Why it is fast: the row's mean and divisor are measured again from the GPU's cache, so the forward
// pass saves nothing for it, and the gradient that bypassed the block is added in the same write.

const LANES = 64u;
const CENTRED = {{ centred }};

struct Params {
    width_quads: u32,
    epsilon: f32,
    frozen: u32,
    has_plus: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> d: array<vec4f>;
@group(0) @binding(2) var<storage, read> plus: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
{% if learning %}
@group(0) @binding(4) var<storage, read_write> gain_terms: array<vec4f>;
{% endif %}
@group(0) @binding(5) var<storage, read> input: array<vec4f>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

{% include "common/spread.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let quads = params.width_quads;
    let own = group.x * quads;
    let spread = measure(lane, own, quads, CENTRED);

    var sums = vec4f(); // x: of the gradient, y: of its product with the standardised row
    for (var quad = lane.index; quad < quads; quad += LANES) {
        let standard = (input[own + quad] - spread.mean) * spread.scale;
        let d_standard = d[own + quad] * gain[quad];
        sums += vec4f(dot(d_standard, vec4f(1.0)), dot(d_standard, standard), 0.0, 0.0);
    }
    let means = workgroup_sum(lane, sums) / f32(quads * 4u);
    let level = select(0.0, means.x, CENTRED);
    let along = select(means.y, 0.0, params.frozen != 0u);

    for (var quad = lane.index; quad < quads; quad += LANES) {
        let standard = (input[own + quad] - spread.mean) * spread.scale;
        var d_input = (d[own + quad] * gain[quad] - level - along * standard) * spread.scale;
        if params.has_plus != 0u {
            d_input += plus[own + quad];
        }
        output[own + quad] = d_input;
        {% if learning %}
        gain_terms[own + quad] = d[own + quad] * standard;
        {% endif %}
    }
}
