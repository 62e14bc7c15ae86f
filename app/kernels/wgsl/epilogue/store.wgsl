// output = product

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

fn emit(at: u32, product: vec4f) {
    output[at] = product;
}
