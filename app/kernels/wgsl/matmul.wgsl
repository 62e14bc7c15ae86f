// Matmul: output = input × weightsᵀ for many rows. Prompts and steering spend their time here.
//
// Shapes: input [rows, inputs], weights [outputs, inputs] → output [rows, outputs].
// One workgroup: a TILE × TILE square of the output. It walks along the inputs a slice at a time.
// Its 256 threads copy one slice of both operands into workgroup memory, then each thread adds
// that slice's share to its own 8 × 8 outputs (4 × 4 in the small tile).
// Why it is fast: a number fetched from memory serves TILE outputs, and one read from workgroup
// memory serves 8, so the arithmetic units rarely wait. The sums never leave their registers, and
// the next slice is already on its way while this one is multiplied.
// When the output has too few tiles to occupy the GPU, `splits` workgroups each take a part of
// the inputs, and sum_splits.wgsl adds their results.

const TILE = {{ tile }}u;          // 128, or 64 for short batches
const LARGE = TILE == 128u;
const SLICE_OCTETS = 256u / TILE;  // so that each thread copies one octet of each operand
const BLOCKS = TILE / 4u;          // a block is four lines (rows, or outputs) of a slice

@group(0) @binding(5) var<storage, read> input: array<vec4f>;

{% include "weights/" ~ format ~ ".wgsl" %}

{% include "common/product.wgsl" %}

{% include "common/outer.wgsl" %}

// [quad of the slice, line of the block, block]. Threads that read neighbouring blocks then
// touch different memory banks, and none waits for another.
var<workgroup> input_slice: array<vec4f, 512>;
var<workgroup> weight_slice: array<vec4f, 512>;

// Column i is the quad of the block's row i.
fn input_block(quad: u32, block: u32) -> mat4x4f {
    let at = quad * TILE + block;
    return mat4x4f(
        input_slice[at],
        input_slice[at + BLOCKS],
        input_slice[at + 2u * BLOCKS],
        input_slice[at + 3u * BLOCKS],
    );
}

// Column i holds the block's four outputs' weights for input i of the quad.
fn weight_block(quad: u32, block: u32) -> mat4x4f {
    let at = quad * TILE + block;
    return transpose(mat4x4f(
        weight_slice[at],
        weight_slice[at + BLOCKS],
        weight_slice[at + 2u * BLOCKS],
        weight_slice[at + 3u * BLOCKS],
    ));
}

// Past the end of a row this repeats its last quad, which meets weights that are zeros.
fn fetch_input(row: u32, octet: u32) -> mat2x4f {
    let quads = min(octet * 2u + vec2u(0u, 1u), vec2u(params.input_quads - 1u));
    let start = row * params.input_quads;
    return mat2x4f(input[start + quads.x], input[start + quads.y]);
}

fn finish_block(row: u32, quad: u32, sums: mat4x4f) {
    finish(row, quad, sums[0]);
    finish(row + 1u, quad, sums[1]);
    finish(row + 2u, quad, sums[2]);
    finish(row + 3u, quad, sums[3]);
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: tile of rows, y: tile of outputs, z: split
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    // What this thread copies.
    let slot = thread / SLICE_OCTETS;
    let own_octet = thread % SLICE_OCTETS;
    let line = slot % BLOCKS * 4u + slot / BLOCKS;
    let input_row = group.x * TILE + line;
    let weight_start = min(group.y * TILE + line, params.outputs - 1u) * params.row_octets;
    let copy_to = own_octet * 2u * TILE + slot;

    // What it computes. Threads form a 16 × 16 square, filled 2 × 2 at a time: neighbours then
    // ask for the same address in pairs, which workgroup memory serves in a single read.
    let across = (thread & 1u) | ((thread >> 1u) & 14u);
    let down = ((thread >> 1u) & 1u) | ((thread >> 4u) & 14u);
    var top_left = mat4x4f();
    var top_right = mat4x4f();
    var bottom_left = mat4x4f();
    var bottom_right = mat4x4f();

    let slices = params.row_octets / SLICE_OCTETS;
    let first = slices * group.z / params.splits;
    let end = slices * (group.z + 1u) / params.splits;
    var next_input = fetch_input(input_row, first * SLICE_OCTETS + own_octet);
    var next_weights = fetch(weight_start + first * SLICE_OCTETS + own_octet);

    for (var slice = first; slice < end; slice++) {
        let unpacked = unpack(next_weights);
        input_slice[copy_to] = next_input[0];
        input_slice[copy_to + TILE] = next_input[1];
        weight_slice[copy_to] = unpacked[0];
        weight_slice[copy_to + TILE] = unpacked[1];
        workgroupBarrier();

        let next_octet = min(slice + 1u, end - 1u) * SLICE_OCTETS + own_octet;
        next_input = fetch_input(input_row, next_octet);
        next_weights = fetch(weight_start + next_octet);

        for (var quad = 0u; quad < SLICE_OCTETS * 2u; quad++) {
            let left = weight_block(quad, across);
            let top = input_block(quad, down);
            top_left = add_product(top_left, left, top);
            if LARGE {
                let right = weight_block(quad, across + 16u);
                top_right = add_product(top_right, right, top);
                let bottom = input_block(quad, down + 16u);
                bottom_left = add_product(bottom_left, left, bottom);
                bottom_right = add_product(bottom_right, right, bottom);
            }
        }
        workgroupBarrier();
    }

    // Each split writes a whole matrix of its own, below the one before.
    let row = (group.z * groups.x + group.x) * TILE + down * 4u;
    let quad = group.y * BLOCKS + across;
    finish_block(row, quad, top_left);
    if LARGE {
        finish_block(row, quad + 16u, top_right);
        finish_block(row + 64u, quad, bottom_left);
        finish_block(row + 64u, quad + 16u, bottom_right);
    }
}
