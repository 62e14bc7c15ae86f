// Embed: copies each token's row of a table into the residual stream, unpacking it on the way.
// GPT-2 runs it a second time, to add each position's row of another table.
//
// Shapes: weights [table row, width] → output [row, width].
// One workgroup: one row of the batch, with its lanes side by side along the width.
// Why it is fast: while decoding, the token comes from `choices`, where the previous pass left it,
// so this pass can be queued before the host has heard what that one chose.

const LANES = 64u;
const BY_POSITION = {{ by_position }};

struct Params {
    width_quads: u32,
    row_octets: u32,
    first: u32, // a large table comes in slabs, and this one holds `count` rows from `first`
    count: u32,
    scale: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(4) var<storage, read> choices: array<i32>;

{% include "common/rows.wgsl" %}

{% include "weights/" ~ format ~ ".wgsl" %}

{% include "epilogue/" ~ epilogue ~ ".wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = rows[group.x];
    let token = u32(select(row.token, choices[max(-1 - row.token, 0)], row.token < 0));
    let entry = select(token, row.position, BY_POSITION);
    if entry < params.first || entry >= params.first + params.count {
        return;
    }
    for (var quad = lane; quad < params.width_quads; quad += LANES) {
        let octet = unpack(fetch((entry - params.first) * params.row_octets + quad / 2u));
        let values = select(octet[0], octet[1], quad % 2u == 1u);
        emit(group.x * params.width_quads + quad, values * params.scale);
    }
}
