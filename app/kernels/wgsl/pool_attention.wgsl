// Pool attention: a layer's thumbnails for the atlas, from the queries and keys that a run keeps.
// Each cell gets the largest weight of the rows and keys that fall in it.
//
// Shapes: queries [row, head, head size], keys [position, key head, head size]
// → cells [head, side, side].
// One workgroup: 64 neighbouring rows of one head, with a lane for each. A lane walks its keys
// twice: for the softmax's total, and then for each cell's largest weight.
// Why it is fast: the query stays in registers, all lanes read the same key at once, and no
// weight reaches memory but the largest of each cell.

{% include "common/cap.wgsl" %}

{% include "common/heads.wgsl" %}

struct Params {
    count: u32, // of rows
    side: u32,
    scale: f32,
    window: u32,
}

struct Place {
    position: u32,
    cell: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> queries: array<vec4f>;
@group(0) @binding(2) var<storage, read> keys: array<vec4f>;
@group(0) @binding(3) var<storage, read> factors: array<f32>;     // [position, key head]
@group(0) @binding(4) var<storage, read> places: array<Place>;    // of each row
@group(0) @binding(5) var<storage, read> key_cells: array<u32>;   // `side` for one not shown
// The bits of floats. Those that are not negative are in the same order as their bits.
@group(0) @binding(6) var<storage, read_write> cells: array<atomic<u32>>;

var<private> query: array<vec4f, HEAD_QUADS>;

// `key` counts the heads of all positions.
fn score(key: u32) -> f32 {
    var sums = vec4f();
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        sums = fma(query[quad], keys[key * HEAD_QUADS + quad], sums);
    }
    return capped(vec4f(dot(sums, vec4f(params.scale)))).x;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) { // x: row, y: head
    if id.x >= params.count {
        return;
    }
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        query[quad] = queries[id.x * QUERY_QUADS + id.y * HEAD_QUADS + quad];
    }
    let place = places[id.x];
    let end = place.position + 1u;
    let first = max(end, params.window) - params.window;
    let key_head = id.y / GROUP;

    var highest = -1e38;
    var total = 0.0;
    for (var position = first; position < end; position++) {
        let key = position * KV_HEADS + key_head;
        let own = score(key);
        let higher = max(highest, own);
        total = total * exp(highest - higher) + factors[key] * exp(own - higher);
        highest = higher;
    }

    let row_start = (id.y * params.side + place.cell) * params.side;
    var largest = 0.0;
    for (var position = first; position < end; position++) {
        let key = position * KV_HEADS + key_head;
        let cell = key_cells[position];
        largest = max(largest, factors[key] * exp(score(key) - highest));
        if position == place.position || key_cells[position + 1u] != cell {
            if cell < params.side {
                atomicMax(&cells[row_start + cell], bitcast<u32>(largest / max(total, 1e-37)));
            }
            largest = 0.0;
        }
    }
}
