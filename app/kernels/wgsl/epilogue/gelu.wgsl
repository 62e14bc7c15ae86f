// output = GELU(product), in GPT-2's form.

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

fn emit(at: u32, product: vec4f) {
    let inner = 0.7978845608 * (product + 0.044715 * product * product * product);
    // Some drivers' tanh overflows to NaN on large inputs. At ±10 it has long reached ±1.
    output[at] = 0.5 * product * (1.0 + tanh(clamp(inner, vec4f(-10.0), vec4f(10.0))));
}
