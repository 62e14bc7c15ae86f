// Overwrite: puts the branches' values into one site of one layer. A knock-out writes zeros.
//
// Shapes: values [written row, column] → output [row, column], in place.
// One workgroup: one row. It goes through the table of writes in order, and a quad always falls
// to the same lane, so of two writes that overlap the later one stays.
// Why it is fast: layers, rows and heads are all in the table, so every patch reuses one plan.

const LANES = 64u;

struct Params {
    place: u32, // this site of this layer
    row_quads: u32,
    head_quads: u32,
}

struct Write {
    place: u32, // 0 ends the table
    first_row: u32,
    rows: u32,
    head: i32,   // −1: the whole row
    source: i32, // where its values begin; −1: zeros
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> writes: array<Write>;
@group(0) @binding(2) var<storage, read> values: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    for (var at = 0u; writes[at].place != 0u; at++) {
        let entry = writes[at];
        let row = group.x - entry.first_row; // huge, for a row above the first
        if entry.place != params.place || row >= entry.rows {
            continue;
        }
        let quads = select(params.head_quads, params.row_quads, entry.head < 0);
        let first = u32(max(entry.head, 0)) * params.head_quads;
        for (var quad = (lane - first) % LANES; quad < quads; quad += LANES) {
            var value = vec4f();
            if entry.source >= 0 {
                value = values[u32(entry.source) + row * quads + quad];
            }
            output[group.x * params.row_quads + first + quad] = value;
        }
    }
}
