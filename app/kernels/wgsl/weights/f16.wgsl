// Weights kept as float16, two to a word. Unpacking them needs no optional feature.

@group(0) @binding(1) var<storage, read> weights: array<vec4u>;

alias Packed = vec4u;

fn fetch(octet: u32) -> Packed {
    return weights[octet];
}

fn unpack(bits: Packed) -> mat2x4f {
    return mat2x4f(
        vec4f(unpack2x16float(bits.x), unpack2x16float(bits.y)),
        vec4f(unpack2x16float(bits.z), unpack2x16float(bits.w)),
    );
}
