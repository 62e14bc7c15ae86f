// GELU, in GPT-2's form.

fn gelu(x: vec4f) -> vec4f {
    let inner = 0.7978845608 * (x + 0.044715 * x * x * x);
    // Some drivers' tanh overflows to NaN on large inputs. At ±10 it has long reached ±1.
    return 0.5 * x * (1.0 + tanh(clamp(inner, vec4f(-10.0), vec4f(10.0))));
}
