// output = GELU(gate) × up, with gate and up rows alternating as in swiglu.wgsl.

@group(0) @binding(3) var<storage, read_write> output: array<vec2f>;

{% include "common/gelu.wgsl" %}

fn emit(at: u32, product: vec4f) {
    output[at] = gelu(product).xz * product.yw;
}
