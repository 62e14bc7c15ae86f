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

    var sums = vec4f();
    var squares = vec4f();
    for (var octet = lane.index; octet * 2u < quads; octet += LANES) {
        let first = fetch(starts.x + octet);
        let second = fetch(starts.y + octet);
        let third = fetch(starts.z + octet);
        let fourth = fetch(starts.w + octet);

        // A row may end in the middle of its last octet, where the weights are zeros.
        let last = min(octet * 2u + 1u, quads - 1u);
        let raw_low = input[octet * 2u];
        let raw_high = select(input[last], vec4f(), last == octet * 2u);
        squares += raw_low * raw_low + raw_high * raw_high;
        let low = normed(raw_low, octet * 2u, spread);
        let high = normed(raw_high, last, spread);

        sums += vec4f(
            dot_octet(first, low, high),
            dot_octet(second, low, high),
            dot_octet(third, low, high),
            dot_octet(fourth, low, high),
        );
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
