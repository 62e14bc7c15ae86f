// Four small levels, one in each byte of a word, as floats less `zero`.
//
// Converting an integer to a float is slow on most GPUs. A byte placed in the lowest bits of the
// float 2²³ already reads as 2²³ + byte, so one subtraction finishes the job.

const NIBBLES = vec2u(0x0f0f0f0fu);

fn four_levels(word: u32, zero: f32) -> vec4f {
    let bytes = (vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u);
    return bitcast<vec4f>(bytes | vec4u(0x4b000000u)) - (8388608.0 + zero);
}

fn eight_levels(words: vec2u, zero: f32) -> mat2x4f {
    return mat2x4f(four_levels(words.x, zero), four_levels(words.y, zero));
}
