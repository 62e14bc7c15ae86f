// Weights kept as float32.
//
// Every format offers the same two steps on an octet, eight neighbouring weights of one row:
// `fetch` only reads memory, so a kernel can start it early, and `unpack` only computes.
// Rows are padded with zeros to a multiple of 32 weights.

@group(0) @binding(1) var<storage, read> weights: array<mat2x4f>;

alias Packed = mat2x4f;

fn fetch(octet: u32) -> Packed {
    return weights[octet];
}

fn unpack(bits: Packed) -> mat2x4f {
    return bits;
}
