// Matmul: output = input × weightsᵀ for many rows. Prompts and steering spend their time here.
//
// Shapes: input [rows, inputs], weights [outputs, inputs] → output [rows, outputs].
// One workgroup: a 64 × 64 tile of the output. It walks along the inputs, 16 at a time. Its 64
// threads copy that slice of both operands into workgroup memory, then each thread adds the
// slice's share to its own 8 × 8 outputs.
// Why it is fast: a number fetched from memory serves 64 outputs, and one read from workgroup
// memory serves 8, so the arithmetic units rarely wait. The sums never leave their registers, and
// the next slice is already on its way while this one is multiplied.
// When the output has too few tiles to occupy the GPU, `splits` workgroups each take a part of
// the inputs, and sum_splits.wgsl adds their results.

const TILE = 64u;
const BLOCKS = 16u;       // a block is four lines (rows, or outputs) of the tile
const STRIDE = TILE + 2u; // the gap puts each quad's copies in other memory banks

@group(0) @binding(5) var<storage, read> input: array<vec4f>;

{% include "weights/" ~ format ~ ".wgsl" %}

{% include "common/product.wgsl" %}

{% include "common/outer.wgsl" %}

// [quad of the slice, line of the block, block]. Threads that read neighbouring blocks then
// touch different memory banks, and none waits for another.
var<workgroup> input_slice: array<vec4f, 4u * STRIDE>;
var<workgroup> weight_slice: array<vec4f, 4u * STRIDE>;

// Column i is the quad of the block's row i.
fn input_block(quad: u32, block: u32) -> mat4x4f {
    let at = quad * STRIDE + block;
    return mat4x4f(
        input_slice[at],
        input_slice[at + BLOCKS],
        input_slice[at + 2u * BLOCKS],
        input_slice[at + 3u * BLOCKS],
    );
}

// Column i holds the block's four outputs' weights for input i of the quad.
fn weight_block(quad: u32, block: u32) -> mat4x4f {
    let at = quad * STRIDE + block;
    return transpose(mat4x4f(
        weight_slice[at],
        weight_slice[at + BLOCKS],
        weight_slice[at + 2u * BLOCKS],
        weight_slice[at + 3u * BLOCKS],
    ));
}

// What one thread copies of a slice: a quad of four rows, and an octet of two outputs' weights.
struct Share {
    rows: mat4x4f,
    early: Packed,
    late: Packed,
}

fn fetch_share(slice: u32, tile: vec2u, thread: u32) -> Share {
    // Past the end of a row this repeats its last quad, which meets weights that are zeros.
    let quad = min(slice * 4u + thread % 4u, params.input_quads - 1u);
    let rows = tile.x * TILE + thread / 4u * 4u + vec4u(0u, 1u, 2u, 3u);
    let at = rows * params.input_quads + quad;
    let lines = tile.y * TILE + thread / 2u % BLOCKS * 4u + thread / 32u + vec2u(0u, 2u);
    let octets = min(lines, vec2u(params.outputs - 1u)) * params.row_octets + thread % 2u;
    return Share(
        mat4x4f(input[at.x], input[at.y], input[at.z], input[at.w]),
        fetch(octets.x + slice * 2u),
        fetch(octets.y + slice * 2u),
    );
}

fn store_share(share: Share, thread: u32) {
    let row_at = thread % 4u * STRIDE + thread / 4u;
    input_slice[row_at] = share.rows[0];
    input_slice[row_at + BLOCKS] = share.rows[1];
    input_slice[row_at + 2u * BLOCKS] = share.rows[2];
    input_slice[row_at + 3u * BLOCKS] = share.rows[3];
    let at = thread % 2u * 2u * STRIDE + thread / 2u;
    let early = unpack(share.early);
    let late = unpack(share.late);
    weight_slice[at] = early[0];
    weight_slice[at + STRIDE] = early[1];
    weight_slice[at + 2u * BLOCKS] = late[0];
    weight_slice[at + 2u * BLOCKS + STRIDE] = late[1];
}

// A thread's 8 × 8 outputs: four blocks, half a tile apart, with a column for each row.
var<private> top_left: mat4x4f;
var<private> top_right: mat4x4f;
var<private> bottom_left: mat4x4f;
var<private> bottom_right: mat4x4f;

fn multiply_quad(quad: u32, down: u32, across: u32) {
    let left = weight_block(quad, across);
    let right = weight_block(quad, across + 8u);
    let top = input_block(quad, down);
    let bottom = input_block(quad, down + 8u);
    top_left = add_product(top_left, left, top);
    top_right = add_product(top_right, right, top);
    bottom_left = add_product(bottom_left, left, bottom);
    bottom_right = add_product(bottom_right, right, bottom);
}

fn finish_block(row: u32, quad: u32, sums: mat4x4f) {
    finish(row, quad, sums[0]);
    finish(row + 1u, quad, sums[1]);
    finish(row + 2u, quad, sums[2]);
    finish(row + 3u, quad, sums[3]);
}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: tile of rows, y: tile of outputs, z: split
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    // Threads form an 8 × 8 square, filled 2 × 2 at a time: neighbours then ask for the same
    // address in pairs, which workgroup memory serves in a single read.
    let across = (thread & 1u) | ((thread >> 1u) & 6u);
    let down = ((thread >> 1u) & 1u) | ((thread >> 3u) & 6u);

    let slices = params.row_octets / 2u;
    let first = slices * group.z / params.splits;
    let end = slices * (group.z + 1u) / params.splits;
    var next = fetch_share(first, group.xy, thread);
    for (var slice = first; slice < end; slice++) {
        workgroupBarrier(); // the slice before may still be read
        store_share(next, thread);
        workgroupBarrier();
        next = fetch_share(min(slice + 1u, end - 1u), group.xy, thread);
        multiply_quad(0u, down, across);
        multiply_quad(1u, down, across);
        multiply_quad(2u, down, across);
        multiply_quad(3u, down, across);
    }

    // Each split writes a whole matrix of its own, below the one before.
    let row = (group.z * groups.x + group.x) * TILE + down * 4u;
    let quad = group.y * BLOCKS + across;
    finish_block(row, quad, top_left);
    finish_block(row, quad + 8u, top_right);
    finish_block(row + 32u, quad, bottom_left);
    finish_block(row + 32u, quad + 8u, bottom_right);
}
