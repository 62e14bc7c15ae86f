// Weights rounded to 4 bits: a weight is (its nibble − 8) times its block's scale.
// A block's first 16 weights are its bytes' low nibbles, and the other 16 their high ones.

{% include "weights/scales.wgsl" %}

{% include "weights/levels.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<vec2u>;

struct Packed {
    levels: vec2u,
    shift: u32,
    scale: u32,
}

fn fetch(octet: u32) -> Packed {
    return Packed(weights[octet / 4u * 2u + octet % 2u], (octet & 2u) * 2u, fetch_scale(octet));
}

fn unpack(bits: Packed) -> mat2x4f {
    let levels = (bits.levels >> vec2u(bits.shift)) & NIBBLES;
    return eight_levels(levels, 8.0) * unpack2x16float(bits.scale).x;
}
