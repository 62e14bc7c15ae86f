// Rotate and store: gives queries and keys their position (RoPE), in place, and appends keys and
// values to the cache when the batch extends the base sequence. Qwen3 first norms each head.
//
// Shapes: qkv [row, head, head size]; rotations [position, cosine or sine, TURNED];
// cache [position, key or value head, head size].
// One workgroup: one head of one row. A lane turns the pair (i, i + TURNED) by its angle.
// Dimensions that do not rotate are paired too, only to be normed and stored.
// Why it is fast: each number is read and written once, and angles come from a table. The table
// is also more exact than a GPU's own sine, which is coarse at large angles.

const LANES = 32u;
const TURNED = {{ rotated // 2 }}u; // how many pairs of a head rotate
const HEAD_NORMS = {{ head_norms }};

{% include "common/heads.wgsl" %}

{% include "common/rows.wgsl" %}

const HALF = HEAD_SIZE / 2u;

struct Params {
    store: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> qkv: array<f32>;
@group(0) @binding(2) var<storage, read_write> cache: array<f32>;
@group(0) @binding(3) var<storage, read> rotations: array<f32>;
@group(0) @binding(4) var<storage, read> query_gain: array<f32>;
@group(0) @binding(5) var<storage, read> key_gain: array<f32>;

{% include "reduce/" ~ reduce ~ ".wgsl" %}

fn gain(head: u32, at: u32) -> f32 {
    return select(key_gain[at], query_gain[at], head < HEADS);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let head = group.x;
    let row = rows[group.y];
    let start = group.y * QKV_QUADS * 4u + head * HEAD_SIZE;
    let is_value = head >= HEADS + KEY_HEADS;

    var scale = 1.0;
    if HEAD_NORMS {
        var squares = 0.0;
        for (var at = lane.index; at < HALF; at += LANES) {
            let pair = vec2f(qkv[start + at], qkv[start + at + HALF]);
            squares += dot(pair, pair);
        }
        let mean_square = workgroup_sum(lane, vec4f(squares)).x / f32(HEAD_SIZE);
        scale = inverseSqrt(mean_square + params.epsilon);
    }

    for (var at = lane.index; at < HALF; at += LANES) {
        let turns = at < TURNED;
        let place = select(vec2u(at + TURNED, at + HALF), vec2u(at, at + TURNED), turns);
        var pair = vec2f(qkv[start + place.x], qkv[start + place.y]);
        if HEAD_NORMS && !is_value {
            pair *= scale * vec2f(gain(head, place.x), gain(head, place.y));
        }
        if turns && !is_value {
            let cosine = rotations[row.position * 2u * TURNED + place.x];
            let sine = rotations[row.position * 2u * TURNED + place.y];
            pair = pair * cosine + vec2f(-pair.y, pair.x) * sine;
        }
        qkv[start + place.x] = pair.x;
        qkv[start + place.y] = pair.y;
        if params.store != 0u && head >= HEADS && row.real != 0u {
            let slot = row.position * CACHE_QUADS * 4u + (head - HEADS) * HEAD_SIZE;
            cache[slot + place.x] = pair.x;
            cache[slot + place.y] = pair.y;
        }
    }
}
