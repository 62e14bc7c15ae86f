// Weights kept as bfloat16, two to a word. A bfloat16 is the upper half of a float32, so a
// shift or a mask unpacks it exactly.

@group(0) @binding(1) var<storage, read> weights: array<vec4u>;

alias Packed = vec4u;

fn fetch(octet: u32) -> Packed {
    return weights[octet];
}

fn unpack(bits: Packed) -> mat2x4f {
    let even = bitcast<vec4f>(bits << vec4u(16u));
    let odd = bitcast<vec4f>(bits & vec4u(0xffff0000u));
    return mat2x4f(vec4f(even.x, odd.x, even.y, odd.y), vec4f(even.z, odd.z, even.w, odd.w));
}
