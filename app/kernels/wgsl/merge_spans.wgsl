// Merge spans: joins the softmaxes that attend_step.wgsl took over each span of a long context.
//
// Shapes: spans [head, span, head size + 4] → output [head, head size]; the attention weights in
// `kept` are rescaled in place.
// One workgroup: one span of one head, with a lane for each weight. The first also sums the mixes.
// Why it is fast: no key or value is read again. A span's share of the whole softmax follows from
// two numbers, its highest score and its total.

const LANES = 256u;

{% include "common/attention.wgsl" %}

@group(0) @binding(1) var<storage, read> spans: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> kept: array<f32>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

const STRIPES = LANES / HEAD_QUADS;

var<workgroup> shares: array<f32, LANES>; // of each span
var<workgroup> stripe_mixes: array<vec4f, LANES>;

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: span
    @builtin(num_workgroups) groups: vec3u,
    lane: Lane,
) {
    let head = group.x;
    let newest = rows[0].position;
    let last = newest / LANES;
    if group.y > last {
        return;
    }
    let start = head * groups.y * (HEAD_QUADS + 1u);
    let summary = spans[start + min(lane.index, last) * (HEAD_QUADS + 1u) + HEAD_QUADS];
    let highest = workgroup_max(lane, summary).x;
    let share = select(0.0, summary.y * exp(summary.x - highest), lane.index <= last);
    shares[lane.index] = share / workgroup_sum(lane, vec4f(share)).x;
    workgroupBarrier();

    let position = group.y * LANES + lane.index;
    if position <= newest {
        let row = params.layers * QKV_QUADS * 4u + (params.layer * HEADS + head) * (newest + 1u);
        kept[row + position] *= shares[group.y];
    }
    if group.y != 0u {
        return;
    }

    let quad = lane.index % HEAD_QUADS;
    var attn_out = vec4f();
    for (var span = lane.index / HEAD_QUADS; span <= last; span += STRIPES) {
        attn_out += shares[span] * spans[start + span * (HEAD_QUADS + 1u) + quad];
    }
    stripe_mixes[lane.index] = attn_out;
    workgroupBarrier();
    if lane.index < HEAD_QUADS {
        for (var stripe = 1u; stripe < min(STRIPES, last + 1u); stripe++) {
            attn_out += stripe_mixes[stripe * HEAD_QUADS + quad];
        }
        output[head * HEAD_QUADS + quad] = attn_out;
    }
}
