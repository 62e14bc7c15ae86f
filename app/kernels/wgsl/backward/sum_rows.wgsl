// Sum rows: adds a matrix's rows, a run of them at a time. It finishes a multiply that was split,
// and in a few rounds it gives the gradient of a bias or a gain. With no rows it writes zeros.
//
// Shapes: input [rows, columns] → output [rows / run, columns].
// One workgroup: one run of rows, with its lanes side by side along the columns.
// Why it is fast: neighbouring lanes read neighbouring quads, four rows at a time so that the
// waits for memory overlap. The order is fixed, so the bits are the same every time.

struct Params {
    first: u32, // the rows from `first` up to `end`
    end: u32,
    run: u32,
    quads: u32,
    adds: u32, // to what the output holds
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

fn term(row: u32, end: u32, quad: u32) -> vec4f {
    return select(vec4f(), input[min(row, end - 1u) * params.quads + quad], row < end);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let first = params.first + id.y * params.run;
    let end = min(first + params.run, params.end);
    for (var quad = id.x; quad < params.quads; quad += groups.x * 64u) {
        let at = id.y * params.quads + quad;
        var sums = vec4f();
        if params.adds != 0u {
            sums = output[at];
        }
        for (var row = first; row < end; row += 4u) {
            sums += (term(row, end, quad) + term(row + 1u, end, quad))
                + (term(row + 2u, end, quad) + term(row + 3u, end, quad));
        }
        output[at] = sums;
    }
}
