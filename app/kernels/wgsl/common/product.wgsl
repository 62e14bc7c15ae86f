// What the three multiplying kernels share: the shape of the job, and its last step.
// A quad is four neighbouring numbers of a row, which a GPU moves as one.

struct Params {
    input_quads: u32,   // in a row of the input
    row_octets: u32,    // in a padded row of the weights
    outputs: u32,       // rows of the weights
    first_quad: u32,    // where these outputs begin in a row of the whole product
    product_quads: u32, // in a row of the whole product
    biased: u32,
    splits: u32,        // how many workgroups share one sum
    epsilon: f32,       // of a fused norm
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(4) var<storage, read> bias: array<vec4f>;

{% include "epilogue/" ~ epilogue ~ ".wgsl" %}

fn finish(row: u32, quad: u32, sums: vec4f) {
    if quad * 4u >= params.outputs {
        return;
    }
    let column = params.first_quad + quad;
    var product = sums;
    if params.biased != 0u {
        product += bias[column];
    }
    emit(row * params.product_quads + column, product);
}
