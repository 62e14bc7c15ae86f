// Look up, backward: each entry of a table gets the gradients of all the rows that used it.
//
// Shapes: d [row, width] → output [entry, width], laid out as float32 weights are.
// One workgroup: 64 quads of one use. The first use of an entry sums them all, and the rest return.
// Why it is fast: the host sorted the uses, so an entry's are neighbours and one workgroup owns its
// sum. That needs no atomics, and gives the same bits every time.

{% include "backward/common/uses.wgsl" %}

@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(5) var<storage, read> d: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: use, y: part of the width
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let entry = uses[group.x].entry;
    let quad = group.y * LANES + lane;
    let is_first = group.x == 0u || uses[group.x - 1u].entry != entry;
    if !is_first || !in_slab(entry) || quad >= params.width_quads {
        return;
    }
    var sums = vec4f();
    for (var at = group.x; at < groups.x && uses[at].entry == entry; at++) {
        sums += d[uses[at].row * params.width_quads + quad];
    }
    output[(entry - params.first) * params.row_octets * 2u + quad] += params.scale * sums;
}
