// Attend, backward, for the keys and values. A value's gradient is its readers' d_attn_out, mixed by
// their weights. A key's is their queries, mixed by their scores' gradients.
//
// Shapes: qkv, lse, d_attn_out, means [row, …] → output [row, key or
// value, head, head size], which sum_groups.wgsl adds up for each key head.
// One workgroup: 64 keys of one sequence, against 64 queries of one head at a time.
// Why it is fast: as in attend_backward_queries.wgsl. Both gradients stay in registers to the end.

{% include "backward/common/pairs.wgsl" %}

@group(0) @binding(4) var<storage, read> lse: array<f32>;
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
    let top = group.z * TILE;
    let keys = take_place(index, top);
    let end = min(params.length, top + TILE - 1u + params.window);

    var d_keys = Mixes();
    var d_values = Mixes();
    for (var start = top; start < end; start += TILE) {
        var scores = dots(keys_of(sequence, head), top, queries_of(sequence, head), start);
        var weights = Pairs();
        {% for line in range(8) %}
        {
            let query = start + across + {{ 8 * line }}u;
            scores[{{ line }}] = capped(scores[{{ line }}] * params.scale);
            let exponent = scores[{{ line }}] - lse[of_query(sequence, head, query)];
            weights[{{ line }}] = select(vec4f(), exp(exponent), reads(vec4u(query), keys));
        }
        {% endfor %}
        mix_in(&d_values, weights, d_mixes_of(sequence, head), start);

        var d_scores = dots(values_of(sequence, head), top, d_mixes_of(sequence, head), start);
        {% for line in range(8) %}
        d_scores[{{ line }}] -= means[of_query(sequence, head, start + across + {{ 8 * line }}u)];
        d_scores[{{ line }}] *= weights[{{ line }}] * cap_slope(scores[{{ line }}]);
        {% endfor %}
        mix_in(&d_keys, d_scores, queries_of(sequence, head), start);
    }
    let stride = 2u * params.query_quads;
    let start = sequence * params.length * stride + head * params.head_quads;
    write_mixes(&d_keys, vec4f(params.scale), keys, start, stride);
    write_mixes(&d_values, vec4f(1.0), keys, start + params.query_quads, stride);
}
