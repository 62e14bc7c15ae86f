// Look up: each row of the batch gets its token's row of a table, unpacked and scaled. Learned
// positions are added by a second launch.
//
// Shapes: weights [entry, width] → output [row, width].
// One workgroup: one row of the batch, with its lanes side by side along the width.
// Why it is fast: it reads only the entries that are used, and equal ones one after the other.

{% include "backward/common/uses.wgsl" %}

{% include "weights/" ~ format ~ ".wgsl" %}

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let own = uses[group.x];
    if !in_slab(own.entry) {
        return;
    }
    for (var quad = lane; quad < params.width_quads; quad += LANES) {
        let octet = unpack(fetch((own.entry - params.first) * params.row_octets + quad / 2u));
        let values = params.scale * select(octet[0], octet[1], quad % 2u == 1u);
        let at = own.row * params.width_quads + quad;
        output[at] = select(values, output[at] + values, params.adds != 0u);
    }
}
