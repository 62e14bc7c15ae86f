// Weight gradient: output += dᵀ × input, the sum over a batch's rows of what each would change.
//
// Shapes: d [rows, outputs], input [rows, inputs] → output [outputs, inputs], laid out as float32
// weights are, with zeros in the padding.
// One workgroup: a 64 × 64 tile of the output. It walks down the rows, 16 at a time.
// Why it is fast: both operands are read along their rows, and each number fetched serves 64 sums.
// A matrix has few tiles and a batch many rows, so the rows are usually split among several
// workgroups, and sum_rows.wgsl adds their results in a fixed order: no atomics, the same bits.

struct Params {
    output_rows: u32,
    output_quads: u32,
    adds: u32,
    d_quads: u32,     // in a row of d
    first_quad: u32,  // where this slab's outputs begin in that row
    input_quads: u32, // in a row of the input
    terms: u32,       // of each sum: the rows
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(5) var<storage, read> d: array<vec4f>;
@group(0) @binding(6) var<storage, read> input: array<vec4f>;

{% include "backward/common/tile.wgsl" %}

// What one thread copies of a slice: a quad of four rows, from each operand.
struct Share {
    d: mat4x4f,
    input: mat4x4f,
}

fn fetch_share(slice: u32, group: vec3u, thread: u32) -> Share {
    let rows = min(slice * TERMS + thread / QUADS * 4u + FOUR, vec4u(params.terms - 1u));
    let quads = group.xy * QUADS + thread % QUADS;
    let at = rows * params.d_quads + min(params.first_quad + quads.y, params.d_quads - 1u);
    let input_at = rows * params.input_quads + min(quads.x, params.input_quads - 1u);
    return Share(
        mat4x4f(d[at.x], d[at.y], d[at.z], d[at.w]),
        mat4x4f(input[input_at.x], input[input_at.y], input[input_at.z], input[input_at.w]),
    );
}

fn store_share(share: Share, slice: u32, thread: u32) {
    let first = thread / QUADS * 4u;
    store_rows(share.d, first, thread % QUADS, params.terms - slice * TERMS);
    {% for row in range(4) %}
    column_slice[slot(first, thread % QUADS) + {{ row }}u * STRIDE] = share.input[{{ row }}];
    {% endfor %}
}
