// output = GELU(product)

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

{% include "common/gelu.wgsl" %}

fn emit(at: u32, product: vec4f) {
    output[at] = gelu(product);
}
