// Resize heads: copies each head into one of another size, cut short or padded with zeros. Gemma 4
// has heads of two sizes, and this lets attention meet only the larger.
//
// Shapes: queries [row, head, size], keys_values [row, key or value head, size]
// → output [row, any of those heads, new size].
// One workgroup: one head of one row. With NORMED it is normed, by a gain unless it is a value.
// Why it is fast: each number is read twice and written once, with its lanes side by side.

const LANES = 32u;
const NORMED = {{ head_norms }};

struct Params {
    heads: u32,
    kv_heads: u32,
    quads: u32,
    new_quads: u32,
    group: u32, // The output has the first of every so many query heads, then the second.
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> queries: array<vec4f>;
@group(0) @binding(2) var<storage, read> keys_values: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(4) var<storage, read> query_gain: array<vec4f>;
@group(0) @binding(5) var<storage, read> key_gain: array<vec4f>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

fn fetch(row: u32, head: u32, quad: u32) -> vec4f {
    if head < params.heads {
        let groups = params.heads / params.group;
        let old = head % groups * params.group + head / groups;
        return queries[(row * params.heads + old) * params.quads + quad];
    }
    return keys_values[(row * 2u * params.kv_heads + head - params.heads) * params.quads + quad];
}

fn gain(head: u32, quad: u32) -> vec4f {
    if !NORMED || head >= params.heads + params.kv_heads {
        return vec4f(1.0);
    }
    return select(key_gain[quad], query_gain[quad], head < params.heads);
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: row
    @builtin(num_workgroups) groups: vec3u,
    lane: Lane,
) {
    var scale = 1.0;
    if NORMED {
        var squares = vec4f();
        for (var quad = lane.index; quad < params.quads; quad += LANES) {
            let values = fetch(group.y, group.x, quad);
            squares += values * values;
        }
        let total = dot(workgroup_sum(lane, squares), vec4f(1.0));
        scale = inverseSqrt(total / f32(4u * params.quads) + params.epsilon);
    }
    for (var quad = lane.index; quad < params.new_quads; quad += LANES) {
        var values = vec4f();
        if quad < params.quads {
            values = fetch(group.y, group.x, quad) * scale * gain(group.x, quad);
        }
        output[(group.y * groups.x + group.x) * params.new_quads + quad] = values;
    }
}
