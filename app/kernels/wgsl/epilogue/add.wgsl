// output += product: how a block writes to the residual stream.

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

fn emit(at: u32, product: vec4f) {
    output[at] += product;
}
