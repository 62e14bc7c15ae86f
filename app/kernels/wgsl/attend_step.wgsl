// Attend, one step: the new token reads every cached position. The weights are written out too,
// since they are what the live heatmaps draw.
//
// Shapes: qkv [head, head size], cache [position, key or value head, head size]
// → output [head, head size], attention [layer, head, position].
// One workgroup: one query head. First each lane scores its share of the keys and the workgroup
// takes the softmax. Then lanes regroup into stripes, and each mixes its share of the values.
// Why it is fast: 256 lanes share the positions in both halves, so a long context costs few steps
// per lane, and the weights cost nothing extra because the softmax needs them in memory anyway.

const LANES = 256u;

{% include "common/attention.wgsl" %}

@group(0) @binding(5) var<storage, read_write> attention: array<f32>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

const STRIPES = LANES / HEAD_QUADS;

var<workgroup> stripe_mixes: array<vec4f, LANES>; // [stripe, quad]

fn weighted(position: u32, seen: u32, weights: u32, value: u32) -> vec4f {
    let within = min(position, seen - 1u);
    let weight = select(0.0, attention[weights + within], position < seen);
    return weight * cache[within * CACHE_QUADS + value];
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let head = group.x;
    let seen = rows[0].position + 1u;
    let key_start = head / GROUP * HEAD_QUADS;
    let weights = (params.layer * HEADS + head) * seen;

    var highest = LOWEST;
    for (var position = lane.index; position < seen; position += LANES) {
        var products = vec4f();
        let key = position * CACHE_QUADS + key_start;
        {% for quad in range(head_size // 4) %}
        products = fma(qkv[head * HEAD_QUADS + {{ quad }}u], cache[key + {{ quad }}u], products);
        {% endfor %}
        let unread = position < window_start(vec4u(seen - 1u)).x;
        let score = select(dot(products, vec4f(params.scale)), LOWEST, unread);
        attention[weights + position] = score;
        highest = max(highest, score);
    }
    highest = workgroup_max(lane, vec4f(highest)).x;

    var total = 0.0;
    for (var position = lane.index; position < seen; position += LANES) {
        total += exp(attention[weights + position] - highest);
    }
    total = workgroup_sum(lane, vec4f(total)).x;
    for (var position = lane.index; position < seen; position += LANES) {
        attention[weights + position] = exp(attention[weights + position] - highest) / total;
    }
    storageBarrier();

    let stripe = lane.index / HEAD_QUADS;
    let quad = lane.index % HEAD_QUADS;
    var mixed = vec4f();
    if stripe < STRIPES {
        let value = KEY_QUADS + key_start + quad;
        // Four at a time, so that the waits for memory overlap.
        for (var position = stripe; position < seen; position += 4u * STRIPES) {
            mixed += weighted(position, seen, weights, value)
                + weighted(position + STRIPES, seen, weights, value)
                + weighted(position + 2u * STRIPES, seen, weights, value)
                + weighted(position + 3u * STRIPES, seen, weights, value);
        }
    }
    stripe_mixes[lane.index] = mixed;
    workgroupBarrier();

    if stripe == 0u {
        for (var other = 1u; other < STRIPES; other++) {
            mixed += stripe_mixes[other * HEAD_QUADS + quad];
        }
        write_head(0u, head, quad, mixed);
    }
}
