// llama.cpp's Q4_K, as its files have it: a weight is level × scale − minimum.
//
// A superblock has eight blocks of 32 weights. It begins with two float16 factors, then holds each
// block's scale and minimum in six bits, as multiples of those. Each run of 32 bytes after that
// has one block in its low nibbles, and the next in its high ones.
// Q5_K puts 32 more bytes before the nibbles, whose bit b is the fifth bit for block b.
{% set fifth = format == "q5_k" %}

{% include "weights/levels.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<vec2u>;

const SUPERBLOCK = {{ 22 if fifth else 18 }}u; // in elements of `weights`

struct Packed {
    header: vec4u,
    nibbles: vec2u,
    fifths: vec2u,
    block: u32,
}

fn fetch(octet: u32) -> Packed {
    let start = octet / 32u * SUPERBLOCK;
    let block = octet / 4u % 8u;
    return Packed(
        vec4u(weights[start], weights[start + 1u]),
        weights[start + SUPERBLOCK - 16u + block / 2u * 4u + octet % 4u],
        {{ "weights[start + 2u + octet % 4u]" if fifth else "vec2u()" }},
        block,
    );
}

fn unpack(bits: Packed) -> mat2x4f {
    // The last four blocks keep the low nibbles of both numbers in a word of their own.
    let bytes = bits.header.yzw >> vec3u(bits.block % 4u * 8u);
    let late = (vec2u(bytes.z, bytes.z >> 4u) & vec2u(15u)) | ((bytes.xy >> vec2u(2u)) & vec2u(48u));
    let multiples = select(bytes.xy & vec2u(63u), late, bits.block >= 4u);
    let both = unpack2x16float(bits.header.x) * vec2f(multiples); // the scale and the minimum

    let low = (bits.nibbles >> vec2u(bits.block % 2u * 4u)) & NIBBLES;
    let high = (bits.fifths >> vec2u(bits.block)) & vec2u(0x01010101u);
    let levels = eight_levels(low | (high << vec2u(4u)), 0.0);
    return mat2x4f(levels[0] * both.x - both.y, levels[1] * both.x - both.y);
}
