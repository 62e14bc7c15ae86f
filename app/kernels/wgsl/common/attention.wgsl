// What the attention kernels share.

{% include "common/heads.wgsl" %}

{% include "common/rows.wgsl" %}

struct Params {
    layer: u32,
    layers: u32,
    epsilon: f32, // of the norm on each head
    scale: f32,
    window: u32,  // a row reads at most this many positions, its own included
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;

const LOWEST = -1e38; // stands for −∞, which WGSL cannot spell

// The first key within the window of a query, with both counted in positions or both in rows.
fn window_start(query: vec4u) -> vec4u {
    return max(query + 1u, vec4u(params.window)) - params.window;
}
