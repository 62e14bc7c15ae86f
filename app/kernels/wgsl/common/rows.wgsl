// What the host says about each row of the batch. The rows of a branch are neighbours.

struct Row {
    token: i32,    // −1 − n: the token that the previous pass chose in its branch n
    position: u32,
    cached: u32,   // how many positions its branch reads from the cache
    real: u32,     // 0 marks the rows that pad the batch to whole tiles
    hidden: u32,   // 1: no other row may read its key
    // For a sequence that runs beside others. Its first `cached` positions are its prefix.
    prefix_start: u32,
    shift: u32,    // from a later position to its place in the cache; it may wrap round
    tiled: u32,    // 1: its branch has more rows
}

@group(0) @binding(8) var<storage, read> rows: array<Row>;
