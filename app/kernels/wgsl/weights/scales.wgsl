// The scales of rounded weights: one float16 for each block of 32, which is four octets.

@group(0) @binding(2) var<storage, read> scales: array<u32>;

// Returns the scale in the lower half of the word.
fn fetch_scale(octet: u32) -> u32 {
    let block = octet / 4u;
    return scales[block / 2u] >> (block % 2u * 16u);
}
