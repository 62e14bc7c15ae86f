// Norm heads: RMSNorm of each head's query and key, or its backward. Values pass through.
//
// Shapes: qkv [row, head, head size] → output of that shape. Backward: d likewise, and when
// learning also terms whose rows sum to each gain's gradient.
// One workgroup: 64 neighbouring heads, a head for each lane.
// Why it is fast: a head is short, so one lane sums it alone and no lane waits for another.

struct Params {
    count: u32, // of heads, in all rows
    epsilon: f32,
}

{% include "common/heads.wgsl" %}

{% include "backward/common/elements.wgsl" %}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> d: array<vec4f>; // forward, this is qkv again
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(4) var<storage, read> query_gain: array<vec4f>;
@group(0) @binding(5) var<storage, read> key_gain: array<vec4f>;
{% if learning %}
@group(0) @binding(6) var<storage, read_write> terms: array<vec4f>; // [row, head, head size]
{% endif %}

const BACKWARD = {{ backward }};

fn gain(head: u32, quad: u32) -> vec4f {
    return select(key_gain[quad], query_gain[quad], head < HEADS);
}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = element(id, groups);
    if index >= params.count {
        return;
    }
    let head = index % (HEADS + 2u * KV_HEADS);
    let own = index * HEAD_QUADS;

    var squares = 0.0;
    var products = 0.0;
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        squares += dot(qkv[own + quad], qkv[own + quad]);
        products += dot(qkv[own + quad], d[own + quad] * gain(head, quad));
    }
    let scale = inverseSqrt(squares / f32(HEAD_DIM) + params.epsilon);
    // The divisor takes back what lies along the head.
    let along = select(0.0, products * scale / f32(HEAD_DIM), BACKWARD);

    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let standard = qkv[own + quad] * scale;
        let result = (d[own + quad] * gain(head, quad) - along * standard) * scale;
        output[own + quad] = select(d[own + quad], result, head < HEADS + KV_HEADS);
        {% if learning %}
        terms[own + quad] = d[own + quad] * standard;
        {% endif %}
    }
}
