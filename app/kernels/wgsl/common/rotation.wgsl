// How a query or a key gets its position (RoPE), after the norm that some families give each head.
// Dimension i of a head turns with i + TURNED, by an angle from a table: a GPU's own sine is
// coarse at large angles.

const TURNED = {{ rotated // 2 }}u; // how many pairs of a head rotate
const HEAD_NORMS = {{ head_norms }};
const HALF = HEAD_DIM / 2u;

@group(0) @binding(3) var<storage, read> rotations: array<f32>; // [position, cosine or sine, pair]
@group(0) @binding(6) var<storage, read> query_gain: array<f32>;
@group(0) @binding(7) var<storage, read> key_gain: array<f32>;

// The two dimensions of a pair. Those that do not rotate are paired too, only to be carried along.
fn pair_at(pair: u32) -> vec2u {
    return select(vec2u(pair + TURNED, pair + HALF), vec2u(pair, pair + TURNED), pair < TURNED);
}

// `squares` is the sum of squares of the whole head.
fn rotate(raw: vec2f, pair: u32, position: u32, is_key: bool, squares: f32) -> vec2f {
    let at = pair_at(pair);
    var values = raw;
    if HEAD_NORMS {
        let for_query = vec2f(query_gain[at.x], query_gain[at.y]);
        values *= inverseSqrt(squares / f32(HEAD_DIM) + params.epsilon);
        values *= select(for_query, vec2f(key_gain[at.x], key_gain[at.y]), is_key);
    }
    if pair >= TURNED {
        return values;
    }
    let angle = position * 2u * TURNED + at;
    return values * rotations[angle.x] + vec2f(-values.y, values.x) * rotations[angle.y];
}
