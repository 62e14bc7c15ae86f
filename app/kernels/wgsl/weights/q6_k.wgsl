// llama.cpp's Q6_K, as its files have it: a weight is (its six bits − 32) × scale.
//
// A superblock has two halves of four blocks of 32 weights. Its first 128 bytes hold their low
// nibbles, and the next 64 their two high bits. Then come a signed byte for each 16 weights, and
// one float16 that turns those into scales.

{% include "weights/levels.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<vec2u>;

const SUPERBLOCK = 27u; // in elements of `weights`, with its padding

struct Packed {
    nibbles: vec2u,
    highs: vec2u,
    multiples: vec2u,
    factor: u32,
    octet: u32, // of the half
}

fn fetch(octet: u32) -> Packed {
    let start = octet / 32u * SUPERBLOCK;
    let half = octet / 16u % 2u;
    return Packed(
        weights[start + half * 8u + octet % 8u],
        weights[start + 16u + half * 4u + octet % 4u],
        weights[start + 24u + half],
        weights[start + 26u].x,
        octet % 16u,
    );
}

fn unpack(bits: Packed) -> mat2x4f {
    let word = select(bits.multiples.x, bits.multiples.y, bits.octet >= 8u);
    let multiple = bitcast<i32>(word << (24u - bits.octet / 2u % 4u * 8u)) >> 24u;
    let scale = unpack2x16float(bits.factor).x * f32(multiple);

    let low = (bits.nibbles >> vec2u(bits.octet / 8u * 4u)) & NIBBLES;
    let high = (bits.highs >> vec2u(bits.octet / 4u * 2u)) & vec2u(0x03030303u);
    return eight_levels(low | (high << vec2u(4u)), 32.0) * scale;
}
