// Attend, whole sequences: each query's mix of the values before it, and the logarithm of its
// softmax's sum, from which the backward kernels get any weight again.
//
// Shapes: qkv [row, head, head size] → output [row, head, head size], log_sums [row, head].
// One workgroup: 32 queries of one head of one sequence, against 32 keys at a time.
// Why it is fast: all heads of all sequences share one launch, the longest first. The square of
// scores never reaches memory: each query keeps its highest score so far, and shrinks what it has
// summed whenever a higher one turns up.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read_write> log_sums: array<f32>;

@compute @workgroup_size(8, 8)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: sequence, z: tile, from the last
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_id) local: vec3u,
) {
    thread = local.xy;
    let head = params.first_head + group.x;
    let sequence = group.y;
    let top = (groups.z - 1u - group.z) * TILE;
    let queries = top + thread.y + SPREAD;

    var highest = vec4f(LOWEST);
    var total = vec4f();
    var mixes = Mixes();
    for (var start = first_keys(top); start <= top; start += TILE) {
        var scores = dots(queries_of(sequence, head), top, keys_of(sequence, head), start);
        {% for line in range(4) %}
        scores[{{ line }}] = select(
            vec4f(LOWEST),
            scores[{{ line }}] * params.scale,
            reads(inside(queries), vec4u(start + thread.x + SPREAD[{{ line }}])),
        );
        {% endfor %}
        let earlier = highest;
        highest = max(highest, pool(max(max(scores[0], scores[1]), max(scores[2], scores[3])), true));
        let shrink = exp(earlier - highest);
        var weights = mat4x4f();
        {% for line in range(4) %}
        weights[{{ line }}] =
            select(exp(scores[{{ line }}] - highest), vec4f(), scores[{{ line }}] == vec4f(LOWEST));
        {% endfor %}
        total = total * shrink + weights[0] + weights[1] + weights[2] + weights[3];
        {% for part in range((head_size + 31) // 32) %}
        mixes[{{ part }}] = scale_columns(mixes[{{ part }}], shrink);
        {% endfor %}
        mix_in(&mixes, weights, values_of(sequence, head), start);
    }

    total = pool(total, false);
    write_mixes(&mixes, 1.0 / total, queries, d_mixes_of(sequence, head).start, QUERY_QUADS);
    if thread.x < 4u && queries[thread.x] < params.length {
        log_sums[per_query(sequence, head, queries)[thread.x]] = (highest + log(total))[thread.x];
    }
}

fn scale_columns(old: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(old[0] * by.x, old[1] * by.y, old[2] * by.z, old[3] * by.w);
}
