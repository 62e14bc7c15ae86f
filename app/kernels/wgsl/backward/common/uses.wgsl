// Which row of a table each row of the batch uses, in the order of the table.

struct Use {
    entry: u32,
    row: u32,
}

struct Params {
    width_quads: u32,
    row_octets: u32,
    first: u32, // a large table comes in slabs, and this one holds `count` entries from `first`
    count: u32,
    scale: f32,
    adds: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(4) var<storage, read> uses: array<Use>;

const LANES = 64u;

fn in_slab(entry: u32) -> bool {
    return entry >= params.first && entry < params.first + params.count;
}
