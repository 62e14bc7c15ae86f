// Attend, backward, for the queries. With w a pair's weight and d_w = d_attn_out · value, its score's
// gradient is w × (d_w − mean), where the mean is Σ w × d_w over the query's keys, or equally
// d_attn_out · attn_out. A query's gradient is its keys, mixed by those.
//
// Shapes: qkv, attn_out, lse [row, …], d_attn_out [row, head, head size] → the queries' part
// of output [row, head, head size], and means [row, head] for the keys' kernel.
// One workgroup: 64 queries of one head of one sequence, against 64 keys at a time.
// Why it is fast: weights are computed again and never stored, so memory is linear in the length.
// Queries and keys have a kernel each, so that every sum has one owner and needs no atomics.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read> lse: array<f32>;
@group(0) @binding(5) var<storage, read> attn_out: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> means: array<f32>;

fn means_of(sequence: u32, head: u32, queries: vec4u) -> vec4f {
    let own = per_query(sequence, head, queries) * params.head_quads;
    var sums = vec4f();
    for (var quad = across; quad < params.head_quads; quad += 8u) {
        {% for line in range(4) %}
        sums[{{ line }}] += dot(d_attn_out[own[{{ line }}] + quad], attn_out[own[{{ line }}] + quad]);
        {% endfor %}
    }
    return pool(sums, false);
}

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

    let at = per_query(sequence, head, queries);
    let log_sum = vec4f(lse[at.x], lse[at.y], lse[at.z], lse[at.w]);
    let mean = means_of(sequence, head, queries);
    if across < 4u && queries[across] < params.length {
        means[per_query(sequence, head, queries)[across]] = mean[across];
    }

    var d_queries = Mixes();
    for (var start = first_keys(top); start <= top; start += TILE) {
        var scores = dots(queries_of(sequence, head), top, keys_of(sequence, head), start);
        var d_scores = dots(d_mixes_of(sequence, head), top, values_of(sequence, head), start);
        {% for line in range(8) %}
        scores[{{ line }}] = capped(scores[{{ line }}] * params.scale);
        d_scores[{{ line }}] = cap_slope(scores[{{ line }}]) * select(
            vec4f(),
            exp(scores[{{ line }}] - log_sum) * (d_scores[{{ line }}] - mean),
            reads(queries, vec4u(start + across + {{ 8 * line }}u)),
        );
        {% endfor %}
        mix_in(&d_queries, d_scores, keys_of(sequence, head), start);
    }
    let start = sequence * params.length * params.qkv_quads + head * params.head_quads;
    write_mixes(&d_queries, vec4f(params.scale), queries, start, params.qkv_quads);
}
