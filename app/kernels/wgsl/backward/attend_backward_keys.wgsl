// Attend, backward, for the keys and values. A value's gradient is its readers' d_mixed, mixed by
// their weights. A key's is their queries, mixed by their scores' gradients.
//
// Shapes: qkv, log_sums [row, …], d_mixed, means [copy × row, …] → output [copy × row, key or
// value, head, head size], which sum_groups.wgsl adds up for each key head.
// One workgroup: 32 keys of one sequence, against 32 queries of one head at a time.
// Why it is fast: as in attend_backward_queries.wgsl. Both gradients stay in registers to the end.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read> log_sums: array<f32>;
@group(0) @binding(6) var<storage, read> means: array<f32>;

@compute @workgroup_size(8, 8)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: sequence, z: tile
    @builtin(local_invocation_id) local: vec3u,
) {
    thread = local.xy;
    let head = params.first_head + group.x;
    let sequence = group.y;
    let top = group.z * TILE;
    let keys = top + thread.y + SPREAD;
    let end = min(params.length, top + TILE - 1u + params.window);

    var d_keys = Mixes();
    var d_values = Mixes();
    for (var start = top; start < end; start += TILE) {
        let queries = start + thread.x + SPREAD;
        let saved = per_query(sequence % params.saved_sequences, head, queries);
        var weights = dots(keys_of(sequence, head), top, queries_of(sequence, head), start);
        {% for line in range(4) %}
        weights[{{ line }}] = select(
            vec4f(),
            exp(weights[{{ line }}] * params.scale - log_sums[saved[{{ line }}]]),
            reads(vec4u(queries[{{ line }}]), keys),
        );
        {% endfor %}
        mix_in(&d_values, weights, d_mixes_of(sequence, head), start);

        let own = per_query(sequence, head, queries);
        var d_scores = dots(values_of(sequence, head), top, d_mixes_of(sequence, head), start);
        {% for line in range(4) %}
        d_scores[{{ line }}] = weights[{{ line }}] * (d_scores[{{ line }}] - means[own[{{ line }}]]);
        {% endfor %}
        mix_in(&d_keys, d_scores, queries_of(sequence, head), start);
    }
    let start = sequence * params.length * 2u * QUERY_QUADS + head * HEAD_QUADS;
    let key_share = vec4f(params.scale * params.score_share);
    write_mixes(&d_keys, key_share, keys, start, 2u * QUERY_QUADS);
    write_mixes(&d_values, vec4f(params.value_share), keys, start + QUERY_QUADS, 2u * QUERY_QUADS);
}
