// Sum splits: adds the partial products of a matmul that was split along its inputs, then
// applies the bias and the epilogue, which need the whole sum.
//
// Shapes: parts [split, rows, outputs] → output [rows, outputs].
// One workgroup: 64 neighbouring quads of one row, a quad for each lane.
// Why it is fast: the parts were just written and are still in the GPU's cache. Adding them here,
// in a fixed order, needs no atomics and gives the same bits every time.

@group(0) @binding(5) var<storage, read> parts: array<vec4f>;

{% include "common/product.wgsl" %}

fn part(split: u32, at: u32, stride: u32) -> vec4f {
    let values = parts[min(split, params.splits - 1u) * stride + at];
    return select(vec4f(), values, split < params.splits);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let quads = (params.outputs + 3u) / 4u;
    if id.x >= quads {
        return;
    }
    let at = id.y * quads + id.x;
    let stride = groups.y * quads;
    var sums = vec4f();
    // Four at a time, so that the waits for memory overlap.
    for (var split = 0u; split < params.splits; split += 4u) {
        sums += (part(split, at, stride) + part(split + 1u, at, stride))
            + (part(split + 2u, at, stride) + part(split + 3u, at, stride));
    }
    finish(id.y, id.x, sums);
}
