// Cap logits: soft-caps the output head's results, for the families that do.
//
// Shapes: logits [pick, window of the vocabulary], in place.
// One workgroup: 256 quads of one row, with a lane for each.
// Why it is fast: each logit is read and written once, which is little beside the head's weights.

struct Params {
    row_quads: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> logits: array<vec4f>;

{% include "common/cap.wgsl" %}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) { // x: quad, y: row
    if id.x < params.row_quads {
        let at = id.y * params.row_quads + id.x;
        logits[at] = capped(logits[at]);
    }
}
