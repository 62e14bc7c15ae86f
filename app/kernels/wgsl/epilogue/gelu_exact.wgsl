// output = product × Φ(product), where Φ is the share of a normal distribution below a number.
// WGSL has no erf. Formula 7.1.26 of Abramowitz and Stegun gives it within 1.5e-7.

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

fn emit(at: u32, product: vec4f) {
    let size = min(abs(product) * 0.7071067812, vec4f(9.0));
    let t = 1.0 / (1.0 + 0.3275911 * size);
    let terms = 0.254829592
        + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    let tail = 0.5 * t * terms * exp(-size * size);
    output[at] = product * select(1.0 - tail, tail, product < vec4f());
}
