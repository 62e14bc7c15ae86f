// What both attention kernels read and write.

{% include "common/heads.wgsl" %}

{% include "common/rows.wgsl" %}

struct Params {
    layer: u32,
    layers: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> cache: array<vec4f>;
@group(0) @binding(3) var<storage, read> heads_off: array<u32>; // bits: [branch, layer, head]
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;

const SCALE = 1.0 / sqrt(f32(HEAD_SIZE));
const LOWEST = -1e38; // stands for −∞, which WGSL cannot spell

fn write_head(row: u32, head: u32, quad: u32, mixed: vec4f) {
    let bit = (rows[row].branch * params.layers + params.layer) * HEADS + head;
    let off = ((heads_off[bit / 32u] >> (bit % 32u)) & 1u) == 1u;
    output[row * QUERY_QUADS + head * HEAD_QUADS + quad] = select(mixed, vec4f(), off);
}
