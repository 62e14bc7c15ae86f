// Matvec: output = weights × norm(input) for a few rows. Decoding spends most of its time here.
//
// Shapes: input [rows, inputs], weights [outputs, inputs] → output [rows, outputs].
// One workgroup: four outputs, of one row or of four. Its lanes lie side by side along the inputs,
// each multiplies an octet of all four outputs at a time, and the workgroup pools the sums.
// Why it is fast: each weight is used once, so the limit is how fast memory delivers them.
// Neighbouring lanes read neighbouring bytes, four reads are in flight per lane, and weights stay
// packed until they are in registers. The norm before and the activation after are fused in,
// because starting a dispatch takes longer than either.

const LANES = {{ lanes }}u;
const ROWS = {{ rows }}u;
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

fn dot_octet(octet: mat2x4f, low: vec4f, high: vec4f) -> f32 {
    return dot(octet[0], low) + dot(octet[1], high);
}

// For each row. No variable indexes them, so that they stay in registers.
var<private> sums: array<vec4f, ROWS>; // one for each output
var<private> squares: array<vec4f, ROWS>;
var<private> spreads: array<Spread, ROWS>;

fn add_octet(wanted: u32, starts: vec4u, top: u32) {
    // Past the end of a row, which may come in the middle of an octet, inputs count as zeros.
    let last = params.input_quads - 1u;
    let quads = min(wanted * 2u + vec2u(0u, 1u), vec2u(last));
    let octets = starts + quads.x / 2u;
    let a = unpack(fetch(octets.x));
    let b = unpack(fetch(octets.y));
    let c = unpack(fetch(octets.z));
    let d = unpack(fetch(octets.w));
    {% for row in range(rows) %}
    {
        let at = (top + {{ row }}u) * params.input_quads + quads;
        let raw_low = select(vec4f(), input[at.x], wanted * 2u <= last);
        let raw_high = select(vec4f(), input[at.y], wanted * 2u < last);
        squares[{{ row }}] += raw_low * raw_low + raw_high * raw_high;
        let spread = spreads[{{ row }}];
        let low = select(vec4f(), normed(raw_low, quads.x, spread), wanted * 2u <= last);
        let high = select(vec4f(), normed(raw_high, quads.y, spread), wanted * 2u < last);
        sums[{{ row }}] += vec4f(
            dot_octet(a, low, high), dot_octet(b, low, high),
            dot_octet(c, low, high), dot_octet(d, low, high),
        );
    }
    {% endfor %}
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) { // x: rows, y: outputs
    let quads = params.input_quads;
    let top = group.x * ROWS;
    let starts = min(group.y * 4u + vec4u(0u, 1u, 2u, 3u), vec4u(params.outputs - 1u))
        * params.row_octets;

    // RMSNorm's scale is one factor on the whole row. It can wait until the end, which spares
    // the weights from waiting for it. LayerNorm's mean and shift cannot.
    {% for row in range(rows) %}
    spreads[{{ row }}] = Spread(0.0, 1.0);
    if LAYER_NORM {
        spreads[{{ row }}] = measure(lane, (top + {{ row }}u) * quads, quads, true);
    }
    {% endfor %}

    for (var octet = lane.index; octet * 2u < quads; octet += {{ rounds }}u * LANES) {
        {% for round in range(rounds) %}
        add_octet(octet + {{ round }}u * LANES, starts, top);
        {% endfor %}
    }

    var scales = vec4f(1.0); // of each row
    if RMS_NORM {
        {% for row in range(rows) %}
        scales[{{ row }}] = dot(squares[{{ row }}], vec4f(1.0));
        {% endfor %}
        scales = inverseSqrt(workgroup_sum(lane, scales) / f32(quads * 4u) + params.epsilon);
    }
    var own = vec4f(); // Each of the first lanes finishes one row.
    {% for row in range(rows) %}
    sums[{{ row }}] = workgroup_sum(lane, sums[{{ row }}]) * scales[{{ row }}];
    own = select(own, sums[{{ row }}], lane.index == {{ row }}u);
    {% endfor %}
    if lane.index < ROWS {
        finish(top + lane.index, group.y, own);
    }
}
