// Weights rounded to 8 bits: a weight is its signed byte times its block's scale.

{% include "weights/scales.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<vec2i>;

struct Packed {
    levels: vec2i,
    scale: u32,
}

fn fetch(octet: u32) -> Packed {
    return Packed(weights[octet], fetch_scale(octet));
}

// Each byte moves to the top of the word and back, which extends its sign.
fn signed_bytes(word: i32) -> vec4f {
    return vec4f((vec4i(word) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}

fn unpack(bits: Packed) -> mat2x4f {
    let levels = mat2x4f(signed_bytes(bits.levels.x), signed_bytes(bits.levels.y));
    return levels * unpack2x16float(bits.scale).x;
}
