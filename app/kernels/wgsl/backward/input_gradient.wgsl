// Input gradient: output = d × weights, the backward of matmul.wgsl. It reads the same resident
// weights, in any format, down their columns in place of along their rows.
//
// Shapes: d [rows, outputs], weights [outputs, inputs] → output [rows, inputs].
// One workgroup: a 64 × 64 tile of the output. It walks down the weights, 16 rows at a time.
// Why it is fast: as in matmul.wgsl, a number fetched from memory serves 64 sums, and the next
// slice is on its way while this one is multiplied. A slice of the weights is 16 runs of 64
// neighbours, so no transposed copy of them is needed. With too few tiles to occupy the GPU,
// several workgroups each take a part of the sum, and sum_rows.wgsl adds their results.

struct Params {
    output_rows: u32,
    output_quads: u32,
    input_quads: u32,
    adds: u32,       // to what the output holds, as each slab after the first does
    d_quads: u32,    // in a row of d
    first_quad: u32, // where this slab's outputs begin in that row
    terms: u32,      // of each sum: the rows of this slab
    row_octets: u32, // in a padded row of the weights
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(5) var<storage, read> d: array<vec4f>;

{% include "weights/" ~ format ~ ".wgsl" %}

{% include "backward/common/tile.wgsl" %}

// What one thread copies of a slice: a quad of four rows of d, and an octet of two weights' rows.
struct Share {
    rows: mat4x4f,
    early: Packed,
    late: Packed,
}

fn fetch_share(slice: u32, group: vec3u, thread: u32) -> Share {
    let quad = params.first_quad + min(slice * 4u + thread % 4u, (params.terms - 1u) / 4u);
    let rows = min(group.y * TILE + thread / 4u * 4u + FOUR, vec4u(params.output_rows - 1u));
    let at = rows * params.d_quads + quad;
    let lines = min(slice * TERMS + thread / 8u + vec2u(0u, 8u), vec2u(params.terms - 1u));
    let octets = lines * params.row_octets + min(group.x * 8u + thread % 8u, params.row_octets - 1u);
    return Share(mat4x4f(d[at.x], d[at.y], d[at.z], d[at.w]), fetch(octets.x), fetch(octets.y));
}

fn store_share(share: Share, slice: u32, thread: u32) {
    store_rows(transpose(share.rows), thread % 4u * 4u, thread / 4u, params.terms - slice * TERMS);
    let at = slot(thread / 8u, thread % 8u * 2u);
    let early = unpack(share.early);
    let late = unpack(share.late);
    column_slice[at] = early[0];
    column_slice[at + 1u] = early[1];
    column_slice[at + slot(8u, 0u)] = late[0];
    column_slice[at + slot(8u, 0u) + 1u] = late[1];
}
