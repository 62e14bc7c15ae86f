// What the host says about each row of the batch. The rows of a branch are neighbours.

struct Row {
    token: i32,    // −1: the token that the previous pass chose
    position: u32,
    cached: u32,   // how many positions its branch reads from the cache
    real: u32,     // 0 marks the rows that pad the batch to whole tiles
    hidden: u32,   // 1: no other row may read its key
}

@group(0) @binding(8) var<storage, read> rows: array<Row>;
