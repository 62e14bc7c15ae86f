// What both attention kernels read and write.

{% include "common/heads.wgsl" %}

{% include "common/rows.wgsl" %}

struct Params {
    layer: u32,
    scale: f32,
    window: u32, // a row reads at most this many positions, its own included
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> cache: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;

const LOWEST = -1e38; // stands for −∞, which WGSL cannot spell

fn write_head(row: u32, head: u32, quad: u32, mixed: vec4f) {
    output[row * QUERY_QUADS + head * HEAD_QUADS + quad] = mixed;
}

// The first key within the window of a query, with both counted in positions or both in rows.
fn window_start(query: vec4u) -> vec4u {
    return max(query + 1u, vec4u(params.window)) - params.window;
}
