// Weights rounded to 4 bits: a weight is (its nibble − 8) times its block's scale.

{% include "weights/scales.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<u32>;

struct Packed {
    levels: u32,
    scale: u32,
}

fn fetch(octet: u32) -> Packed {
    return Packed(weights[octet], fetch_scale(octet));
}

// Converting an integer to a float is slow on most GPUs. A nibble placed in the lowest bits of
// the float 2²³ already reads as 2²³ + nibble, so one subtraction finishes the job.
fn centred_nibbles(word: u32) -> vec4f {
    let nibbles = (vec4u(word) >> vec4u(0u, 4u, 8u, 12u)) & vec4u(15u);
    return bitcast<vec4f>(nibbles | vec4u(0x4b000000u)) - 8388616.0;
}

fn unpack(bits: Packed) -> mat2x4f {
    let levels = mat2x4f(centred_nibbles(bits.levels), centred_nibbles(bits.levels >> 16u));
    return levels * unpack2x16float(bits.scale).x;
}
