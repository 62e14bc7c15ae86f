// Attend, whole sequences: each query's mix of the values before it, and the logarithm of its
// softmax's sum, from which the backward kernels get any weight again.
//
// Shapes: qkv [row, head, head size] → output [row, head, head size], lse [row, head].
// One workgroup: 64 queries of one head of one sequence, against 64 keys at a time.
// Why it is fast: all heads of all sequences share one launch, the longest first. The square of
// scores never reaches memory: each query keeps its highest score so far, and shrinks what it has
// summed whenever a higher one turns up.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read_write> lse: array<f32>;

@compute @workgroup_size(128)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: sequence, z: tile, from the last
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    let head = params.first_head + group.x;
    let sequence = group.y;
    let top = (groups.z - 1u - group.z) * TILE;
    let queries = take_place(index, top);

    var highest = vec4f(LOWEST);
    var total = vec4f(); // over this thread's keys only
    var mixes = Mixes();
    for (var start = first_keys(top); start <= top; start += TILE) {
        var pairs = dots(queries_of(sequence, head), top, keys_of(sequence, head), start);
        var largest = highest;
        {% for line in range(8) %}
        {
            let visible = reads(inside(queries), vec4u(start + across + {{ 8 * line }}u));
            let score = capped(pairs[{{ line }}] * params.scale);
            pairs[{{ line }}] = select(vec4f(LOWEST), score, visible);
            largest = max(largest, pairs[{{ line }}]);
        }
        {% endfor %}
        largest = pool(largest, true);
        let shrink = exp(highest - largest);
        highest = largest;
        total *= shrink;
        {% for line in range(8) %}
        pairs[{{ line }}] = weight(pairs[{{ line }}], highest);
        total += pairs[{{ line }}];
        {% endfor %}
        {% for part in range(parts) %}
        mixes[{{ part }}] = scale_columns(mixes[{{ part }}], shrink);
        {% endfor %}
        mix_in(&mixes, pairs, values_of(sequence, head), start);
    }

    total = pool(total, false);
    write_mixes(&mixes, 1.0 / total, queries, d_mixes_of(sequence, head).start, params.query_quads);
    if across < 4u && queries[across] < params.length {
        lse[per_query(sequence, head, queries)[across]] = (highest + log(total))[across];
    }
}

fn weight(score: vec4f, highest: vec4f) -> vec4f {
    return select(exp(score - highest), vec4f(), score == vec4f(LOWEST));
}

fn scale_columns(old: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(old[0] * by.x, old[1] * by.y, old[2] * by.z, old[3] * by.w);
}
