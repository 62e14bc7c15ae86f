// Gate: output = (norm(output) + addend) × activation(gates). The norm and the addend are optional.
//
// Shapes: output, addend and gates [row, part, size], where each part is normed by itself.
// One workgroup: one part of one row, with its lanes side by side.
// Why it is fast: four steps that would each read and write the rows take one launch.

const LANES = 64u;

struct Params {
    quads: u32, // in a part
    normed: u32,
    adds: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> gates: array<vec4f>;
@group(0) @binding(2) var<storage, read> addend: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(4) var<storage, read> gain: array<vec4f>;

{% include "common/gelu.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

fn activate(x: vec4f) -> vec4f {
    {% if activation == "gelu" %}
    return gelu(x);
    {% else %}
    return {{ "1.0" if activation == "sigmoid" else "x" }} / (1.0 + exp(min(-x, vec4f(80.0))));
    {% endif %}
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: part, y: row
    @builtin(num_workgroups) groups: vec3u,
    lane: Lane,
) {
    let start = (group.y * groups.x + group.x) * params.quads;
    var scale = 1.0;
    if params.normed != 0u {
        var squares = vec4f();
        for (var quad = lane.index; quad < params.quads; quad += LANES) {
            squares += output[start + quad] * output[start + quad];
        }
        let total = dot(workgroup_sum(lane, squares), vec4f(1.0));
        scale = inverseSqrt(total / f32(4u * params.quads) + params.epsilon);
    }
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        var values = output[start + quad];
        if params.normed != 0u {
            values *= scale * gain[quad];
        }
        if params.adds != 0u {
            values += addend[start + quad];
        }
        output[start + quad] = values * activate(gates[start + quad]);
    }
}
