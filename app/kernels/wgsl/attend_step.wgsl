// Attend, one step: the new token reads every cached position. The weights are written out too,
// since they are what the live heatmaps draw.
//
// Shapes: qkv [head, head size], cache [position, key or value head, head size]
// → output [head, head size], attention [layer, head, position].
// One workgroup: one query head. First each lane scores its share of the keys and the workgroup
// takes the softmax. Then lanes regroup into stripes, and each stripe mixes its share of the values.
// Why it is fast: 256 lanes share the positions in both halves, so a long context costs few steps
// per lane, and the weights cost nothing extra because the softmax needs them in memory anyway.

const LANES = 256u;

{% include "common/attention.wgsl" %}

@group(0) @binding(5) var<storage, read_write> attention: array<f32>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

const STRIPES = LANES / HEAD_QUADS;

var<workgroup> stripe_mixes: array<vec4f, LANES>; // [stripe, quad]

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let head = group.x;
    let seen = rows[0].position + 1u;
    let key_start = head / GROUP * HEAD_QUADS;
    let weights = (params.layer * HEADS + head) * seen;

    var highest = LOWEST;
    for (var position = lane.index; position < seen; position += LANES) {
        var products = vec4f();
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            let key = cache[position * CACHE_QUADS + key_start + quad];
            products = fma(qkv[head * HEAD_QUADS + quad], key, products);
        }
        let score = dot(products, vec4f(SCALE));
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
        for (var position = stripe; position < seen; position += STRIPES) {
            let value = cache[position * CACHE_QUADS + KEY_QUADS + key_start + quad];
            mixed += attention[weights + position] * value;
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
