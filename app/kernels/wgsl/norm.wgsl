// Norm: RMSNorm or LayerNorm of each row, ahead of a matmul. Before the output head it also
// gathers the rows that are scored, so that no other row meets the vocabulary.
//
// Shapes: input [row, width] → output [row, width].
// One workgroup: one row. Its lanes sum a share of the squares each, and pool the sums.
// Why it is fast: neighbouring lanes read neighbouring quads, and the row is still in the GPU's
// cache when it is read again. A single row skips this kernel: matvec.wgsl norms as it goes.

const LANES = 64u;
const CENTRED = {{ centred }};
const GATHER = {{ gather }};

struct Params {
    width_quads: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(5) var<storage, read> input: array<vec4f>;

{% include "common/picks.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

{% include "common/spread.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let quads = params.width_quads;
    var row = group.x;
    if GATHER {
        row = picks[group.x].row;
    }
    let spread = measure(lane, row * quads, quads, CENTRED);
    for (var quad = lane.index; quad < quads; quad += LANES) {
        let values = input[row * quads + quad];
        output[group.x * quads + quad] = normalise(values, quad, spread, CENTRED);
    }
}
