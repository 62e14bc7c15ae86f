// Attend, backward, for the keys and values. A value's gradient is its readers' d_mixed, mixed by
// their weights. A key's is their queries, mixed by their scores' gradients.
//
// Shapes: qkv, log_sums [row, …], d_mixed, means [copy × row, …] → output [copy × row, key or
// value, head, head size], which sum_groups.wgsl adds up for each key head.
// One workgroup: 64 keys of one sequence, against 64 queries of one head at a time.
// Why it is fast: as in attend_backward_queries.wgsl. Both gradients stay in registers to the end.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read> log_sums: array<f32>;
@group(0) @binding(6) var<storage, read> means: array<f32>;

// Where this query's number lies, in a matrix of [row, head].
fn of_query(sequence: u32, head: u32, query: u32) -> u32 {
    return per_query(sequence, head, vec4u(query)).x;
}

@compute @workgroup_size(128)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: sequence, z: tile
    @builtin(local_invocation_index) index: u32,
) {
    let head = params.first_head + group.x;
    let sequence = group.y;
    let saved = sequence % params.saved_sequences;
    let top = group.z * TILE;
    let keys = take_place(index, top);
    let end = min(params.length, top + TILE - 1u + params.window);

    var d_keys = Mixes();
    var d_values = Mixes();
    for (var start = top; start < end; start += TILE) {
        let query = start + across; // the first of the thread's eight
        var weights = dots(keys_of(sequence, head), top, queries_of(sequence, head), start);
        {% for line in range(8) %}
        weights[{{ line }}] = select(
            vec4f(),
            exp(weights[{{ line }}] * params.scale - log_sums[of_query(saved, head, query + {{ 8 * line }}u)]),
            reads(vec4u(query + {{ 8 * line }}u), keys),
        );
        {% endfor %}
        mix_in(&d_values, weights, d_mixes_of(sequence, head), start);

        var d_scores = dots(values_of(sequence, head), top, d_mixes_of(sequence, head), start);
        {% for line in range(8) %}
        d_scores[{{ line }}] =
            weights[{{ line }}] * (d_scores[{{ line }}] - means[of_query(sequence, head, query + {{ 8 * line }}u)]);
        {% endfor %}
        mix_in(&d_keys, d_scores, queries_of(sequence, head), start);
    }
    let start = sequence * params.length * 2u * QUERY_QUADS + head * HEAD_QUADS;
    let key_share = vec4f(params.scale * params.score_share);
    write_mixes(&d_keys, key_share, keys, start, 2u * QUERY_QUADS);
    write_mixes(&d_values, vec4f(params.value_share), keys, start + QUERY_QUADS, 2u * QUERY_QUADS);
}
