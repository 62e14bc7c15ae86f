// output = SiLU(gate) × up. The matrix was uploaded with its gate and up rows alternating, so
// four products hold two whole pairs, and the wide result never reaches memory.

@group(0) @binding(3) var<storage, read_write> output: array<vec2f>;

fn emit(at: u32, product: vec4f) {
    let gate = product.xz;
    // WGSL does not promise that an overflow gives infinity, so exp stays in range.
    output[at] = gate / (1.0 + exp(min(-gate, vec2f(80.0)))) * product.yw;
}
