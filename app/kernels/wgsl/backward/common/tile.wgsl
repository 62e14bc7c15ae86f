// What both backward multiplies share: a 64 × 64 tile of sums, 8 × 8 of them in each of 64
// threads, fed 16 terms at a time through workgroup memory. Each of them defines how a thread
// copies its share of such a slice: `fetch_share` and `store_share`.

const TILE = 64u;
const TERMS = 16u; // in a slice
const QUADS = 16u; // across a tile
const STRIDE = QUADS + 1u;
const FOUR = vec4u(0u, 1u, 2u, 3u);

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

// [term, quad]: the factors of the tile's rows, and those of its columns.
var<workgroup> row_slice: array<vec4f, TERMS * STRIDE + 6u>;
var<workgroup> column_slice: array<vec4f, TERMS * STRIDE + 6u>;

// With these gaps, eight neighbouring threads always write to different memory banks.
fn slot(term: u32, quad: u32) -> u32 {
    return term * STRIDE + term / 4u * 2u + quad + quad / 8u;
}

// Past the last term the operands repeat, so one of them must be zero there.
fn zero_past(four: mat4x4f, first: u32, terms: u32) -> mat4x4f {
    let inside = first + FOUR < vec4u(terms);
    return mat4x4f(
        select(vec4f(), four[0], inside.x), select(vec4f(), four[1], inside.y),
        select(vec4f(), four[2], inside.z), select(vec4f(), four[3], inside.w),
    );
}

// One quad of the rows' factors, for four terms from `first`, in a sum with `terms` left.
fn store_rows(four: mat4x4f, first: u32, quad: u32, terms: u32) {
    var kept = four;
    if terms < TERMS {
        kept = zero_past(four, first, terms);
    }
    {% for term in range(4) %}
    row_slice[slot(first, quad) + {{ term }}u * STRIDE] = kept[{{ term }}];
    {% endfor %}
}

// A thread's sums: four blocks, half a tile apart, with a column for each row.
var<private> top_left: mat4x4f;
var<private> top_right: mat4x4f;
var<private> bottom_left: mat4x4f;
var<private> bottom_right: mat4x4f;

// Threads form an 8 × 8 square, filled 2 × 2 at a time: neighbours then ask for the same address
// in pairs, which workgroup memory serves in a single read. x is across, and y is down.
fn place_of(thread: u32) -> vec2u {
    return vec2u(
        (thread & 1u) | ((thread >> 1u) & 6u),
        ((thread >> 1u) & 1u) | ((thread >> 3u) & 6u),
    );
}

fn add_outer(sums: mat4x4f, columns: vec4f, rows: vec4f) -> mat4x4f {
    return mat4x4f(
        fma(columns, rows.xxxx, sums[0]),
        fma(columns, rows.yyyy, sums[1]),
        fma(columns, rows.zzzz, sums[2]),
        fma(columns, rows.wwww, sums[3]),
    );
}

fn add_term(term: u32, place: vec2u) {
    let at = slot(term, 0u) + place;
    let left = column_slice[at.x];
    let right = column_slice[at.x + 9u];
    let top = row_slice[at.y];
    let bottom = row_slice[at.y + 9u];
    top_left = add_outer(top_left, left, top);
    top_right = add_outer(top_right, right, top);
    bottom_left = add_outer(bottom_left, left, bottom);
    bottom_right = add_outer(bottom_right, right, bottom);
}

// Written out, since drivers decline to unroll so long a loop.
fn add_slice(place: vec2u) {
    {% for term in range(16) %}
    add_term({{ term }}u, place);
    {% endfor %}
}

// The slices from x up to y are this workgroup's part of a sum with so many terms.
fn own_slices(terms: u32, split: u32, splits: u32) -> vec2u {
    return (terms + TERMS - 1u) / TERMS * vec2u(split, split + 1u) / splits;
}

// Each split writes a whole matrix of its own, below the one before.
fn write_row(row: u32, quad: u32, split: u32, sums: vec4f) {
    if row < params.output_rows && quad < params.output_quads {
        let at = (split * params.output_rows + row) * params.output_quads + quad;
        var total = select(vec4f(), sums, quad < params.input_quads); // A weight's padding stays 0.
        if params.adds != 0u {
            total += output[at];
        }
        output[at] = total;
    }
}

fn write_block(row: u32, quad: u32, split: u32, sums: mat4x4f) {
    write_row(row, quad, split, sums[0]);
    write_row(row + 1u, quad, split, sums[1]);
    write_row(row + 2u, quad, split, sums[2]);
    write_row(row + 3u, quad, split, sums[3]);
}

// group: x counts tiles across, y tiles down, and z splits.
fn write_tile(group: vec3u, place: vec2u) {
    let row = group.y * TILE + place.y * 4u;
    let quad = group.x * QUADS + place.x;
    write_block(row, quad, group.z, top_left);
    write_block(row, quad + 8u, group.z, top_right);
    write_block(row + 32u, quad, group.z, bottom_left);
    write_block(row + 32u, quad + 8u, group.z, bottom_right);
}

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let place = place_of(thread);
    let slices = own_slices(params.terms, group.z, groups.z);
    var next = fetch_share(slices.x, group, thread);
    for (var slice = slices.x; slice < slices.y; slice++) {
        workgroupBarrier(); // the slice before may still be read
        store_share(next, slice, thread);
        workgroupBarrier();
        next = fetch_share(slice + 1u, group, thread);
        add_slice(place);
    }
    write_tile(group, place);
}
