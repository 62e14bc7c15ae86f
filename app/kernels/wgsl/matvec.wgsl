// Matvec: output = weights × norm(input) for a single row. Decoding spends most of its time here.
//
// Shapes: input [inputs], weights [outputs, inputs] → output [outputs].
// One workgroup: four outputs. Its lanes lie side by side along the inputs, each multiplies an
// octet of all four rows at a time, and the workgroup pools the sums.
// Why it is fast: each weight is used once, so the limit is how fast memory delivers them.
// Neighbouring lanes read neighbouring bytes, four reads are in flight per lane, and weights stay
// packed until they are in registers. The norm before and the activation after are fused in,
// because starting a dispatch takes longer than either.

const LANES = {{ lanes }}u;
const RMS_NORM = {{ rms_norm }};
const LAYER_NORM = {{ layer_norm }};

@group(0) @binding(5) var<storage, read> input: array<vec4f>;

{% include "weights/" ~ format ~ ".wgsl" %}

{% include "common/product.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

{% include "common/spread.wgsl" %}

fn normed(values: vec4f, quad: u32, spread: Spread) -> vec4f {
    if RMS_NORM || LAYER_NORM {
        return normalise(values, quad, spread, LAYER_NORM);
    }
    return values;
}

fn dot_octet(bits: Packed, low: vec4f, high: vec4f) -> f32 {
    let octet = unpack(bits);
    return dot(octet[0], low) + dot(octet[1], high);
}

var<private> sums: vec4f; // one for each output
var<private> squares: vec4f;

fn add_octet(wanted: u32, starts: vec4u, spread: Spread) {
    // Past the end of a row, which may come in the middle of an octet, inputs count as zeros.
    let last = params.input_quads - 1u;
    let quads = min(wanted * 2u + vec2u(0u, 1u), vec2u(last));
    let octets = starts + quads.x / 2u;
    let raw_low = select(vec4f(), input[quads.x], wanted * 2u <= last);
    let raw_high = select(vec4f(), input[quads.y], wanted * 2u < last);
    squares += raw_low * raw_low + raw_high * raw_high;
    let low = select(vec4f(), normed(raw_low, quads.x, spread), wanted * 2u <= last);
    let high = select(vec4f(), normed(raw_high, quads.y, spread), wanted * 2u < last);
    sums += vec4f(
        dot_octet(fetch(octets.x), low, high),
        dot_octet(fetch(octets.y), low, high),
        dot_octet(fetch(octets.z), low, high),
        dot_octet(fetch(octets.w), low, high),
    );
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let quads = params.input_quads;
    let starts = min(group.x * 4u + vec4u(0u, 1u, 2u, 3u), vec4u(params.outputs - 1u))
        * params.row_octets;

    // RMSNorm's scale is one factor on the whole row. It can wait until the end, which spares
    // the weights from waiting for it. LayerNorm's mean and shift cannot.
    var spread = Spread(0.0, 1.0);
    if LAYER_NORM {
        spread = measure(lane, 0u, quads, true);
    }

    for (var octet = lane.index; octet * 2u < quads; octet += {{ rounds }}u * LANES) {
        {% for round in range(rounds) %}
        add_octet(octet + {{ round }}u * LANES, starts, spread);
        {% endfor %}
    }

    sums = workgroup_sum(lane, sums);
    if RMS_NORM {
        let square_sum = workgroup_sum(lane, vec4f(dot(squares, vec4f(1.0)))).x;
        sums *= inverseSqrt(square_sum / f32(quads * 4u) + params.epsilon);
    }
    if lane.index == 0u {
        finish(0u, group.x, sums);
    }
}
