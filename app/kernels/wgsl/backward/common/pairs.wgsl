// What the three attention kernels share. A workgroup owns 64 positions of one head, as queries or
// as keys, and meets the other kind 64 at a time. Each of its 8 × 16 threads holds the pairs of 4
// own and 8 other positions. Both products pass through workgroup memory in slices.

{% include "common/cap.wgsl" %}

{% include "common/outer.wgsl" %}

// These kernels are slow to compile. So that models share them, little is compiled in: the cap,
// and `parts`, how many times eight quads it takes to hold a head.
struct Params {
    heads: u32,
    group: u32,           // query heads that share a key head
    head_quads: u32,
    query_quads: u32,     // in a row
    key_quads: u32,
    qkv_quads: u32,
    length: u32,          // of a sequence
    window: u32,          // a query reads at most this many positions, its own included
    first_head: u32,
    scale: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> d_attn_out: array<vec4f>; // forward, this is never read
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

const TILE = 64u;
const FOUR = vec4u(0u, 1u, 2u, 3u);
const LOWEST = -1e38; // stands for −∞, which WGSL cannot spell
// The gaps in these strides put neighbouring threads' writes in different memory banks.
const QUAD_STRIDE = TILE + 2u;
const LINE_STRIDE = 16u + 2u;

// For dot products, these hold a slice of the own and the other vectors: [4 quads, 64 positions].
// For a mix, they hold weights, [16 others, 16 threads], and their vectors, [16 others, 16 quads].
var<workgroup> own_slice: array<vec4f, 16u * LINE_STRIDE>;
var<workgroup> other_slice: array<vec4f, 16u * LINE_STRIDE>;

var<private> thread: u32;
var<private> across: u32; // 0 to 7: the thread's other positions are across, across + 8, …
var<private> down: u32;   // 0 to 15: its own positions are down, down + 16, …

// Indexed by a variable, these would leave the registers, so loops over them are written out.
alias Pairs = array<vec4f, 8>; // for each other position, a number for each own one
alias Mixes = array<mat4x4f, {{ parts }}>; // every eighth quad, for each own position

// Returns the thread's own positions. The square is filled 2 × 2 at a time, as in matmul.wgsl.
fn take_place(index: u32, top: u32) -> vec4u {
    thread = index;
    across = (index & 1u) | ((index >> 1u) & 6u);
    down = ((index >> 1u) & 1u) | ((index >> 3u) & 14u);
    return top + down + 16u * FOUR;
}

// One head's vectors in one sequence, a vector for each position.
struct Vectors {
    in_d_attn_out: bool, // else in qkv
    start: u32,
}

// `quad` is where the head begins in a row of qkv.
fn in_qkv(sequence: u32, quad: u32) -> Vectors {
    let first_row = sequence * params.length;
    return Vectors(false, first_row * params.qkv_quads + quad);
}

fn queries_of(sequence: u32, head: u32) -> Vectors {
    return in_qkv(sequence, head * params.head_quads);
}

fn keys_of(sequence: u32, head: u32) -> Vectors {
    return in_qkv(sequence, params.query_quads + head / params.group * params.head_quads);
}

fn values_of(sequence: u32, head: u32) -> Vectors {
    return Vectors(false, keys_of(sequence, head).start + params.key_quads);
}

fn d_mixes_of(sequence: u32, head: u32) -> Vectors {
    return Vectors(true, sequence * params.length * params.query_quads + head * params.head_quads);
}

// Past the sequence's end the last position repeats, and the mask leaves it out.
fn inside(positions: vec4u) -> vec4u {
    return min(positions, vec4u(params.length - 1u));
}

// One quad of two vectors. Past the head's end it is zero.
fn fetch_two(vectors: Vectors, positions: vec2u, quad: u32) -> mat2x4f {
    if quad >= params.head_quads {
        return mat2x4f();
    }
    let start = vectors.start + quad;
    if vectors.in_d_attn_out {
        let at = start + inside(positions.xyxy) * params.query_quads;
        return mat2x4f(d_attn_out[at.x], d_attn_out[at.y]);
    }
    let at = start + inside(positions.xyxy) * params.qkv_quads;
    return mat2x4f(qkv[at.x], qkv[at.y]);
}

fn from_own(at: vec4u) -> mat4x4f {
    return transpose(mat4x4f(own_slice[at.x], own_slice[at.y], own_slice[at.z], own_slice[at.w]));
}

fn from_other(at: vec4u) -> mat4x4f {
    return mat4x4f(other_slice[at.x], other_slice[at.y], other_slice[at.z], other_slice[at.w]);
}

// The dot products of the thread's pairs. The next slice is on its way while one is multiplied.
fn dots(own: Vectors, own_start: u32, other: Vectors, other_start: u32) -> Pairs {
    var sums = Pairs();
    let copied = thread / 4u + vec2u(0u, 32u);
    var owns = fetch_two(own, own_start + copied, thread % 4u);
    var others = fetch_two(other, other_start + copied, thread % 4u);
    for (var first = 0u; first < params.head_quads; first += 4u) {
        let at = thread % 4u * QUAD_STRIDE + copied;
        workgroupBarrier(); // the slice before may still be read
        own_slice[at.x] = owns[0];
        own_slice[at.y] = owns[1];
        other_slice[at.x] = others[0];
        other_slice[at.y] = others[1];
        workgroupBarrier();
        owns = fetch_two(own, own_start + copied, first + 4u + thread % 4u);
        others = fetch_two(other, other_start + copied, first + 4u + thread % 4u);
        for (var quad = 0u; quad < 4u; quad++) {
            let four = from_own(quad * QUAD_STRIDE + down + 16u * FOUR);
            let start = quad * QUAD_STRIDE + across;
            {% for line in range(8) %}
            sums[{{ line }}] = add_column(sums[{{ line }}], four, other_slice[start + {{ 8 * line }}u]);
            {% endfor %}
        }
    }
    return sums;
}

// Adds to each own position's mix the other positions' vectors, times the pairs' weights.
fn mix_in(mixes: ptr<function, Mixes>, weights: Pairs, other: Vectors, other_start: u32) {
    var left = weights;
    let copied = thread / 16u + vec2u(0u, 8u);
    var next = fetch_two(other, other_start + copied, thread % 16u);
    for (var start = other_start; start < min(other_start + TILE, params.length); start += 16u) {
        {% for part in range((parts + 1) // 2) %}
        workgroupBarrier(); // the slice before may still be read
        own_slice[across * LINE_STRIDE + down] = left[0];
        own_slice[(across + 8u) * LINE_STRIDE + down] = left[1];
        other_slice[thread] = next[0];
        other_slice[thread + 128u] = next[1];
        workgroupBarrier();
        {% if loop.last %}
        next = fetch_two(other, start + 16u + copied, thread % 16u);
        {% else %}
        next = fetch_two(other, start + copied, {{ 16 * (part + 1) }}u + thread % 16u);
        {% endif %}
        for (var line = 0u; line < 16u; line += 4u) {
            let shares = from_own((line + FOUR) * LINE_STRIDE + down);
            let at = (line + FOUR) * 16u + across;
            {% for own in (2 * part, 2 * part + 1) if own < parts %}
            (*mixes)[{{ own }}] =
                add_product((*mixes)[{{ own }}], from_other(at + {{ own % 2 * 8 }}u), shares);
            {% endfor %}
        }
        {% endfor %}
        // The thread had two of these 16 weights. Those that follow move up for the next round.
        left = Pairs(left[2], left[3], left[4], left[5], left[6], left[7], vec4f(), vec4f());
    }
}

// The sum or the maximum over the eight threads that share these own positions.
fn pool(values: vec4f, maximum: bool) -> vec4f {
    workgroupBarrier();
    own_slice[across * LINE_STRIDE + down] = values;
    workgroupBarrier();
    var folded = own_slice[down];
    for (var line = 1u; line < 8u; line++) {
        let next = own_slice[line * LINE_STRIDE + down];
        folded = select(folded + next, max(folded, next), maximum);
    }
    return folded;
}

fn reads(queries: vec4u, keys: vec4u) -> vec4<bool> {
    let in_window = queries < keys + params.window;
    return (keys <= queries) & in_window & (queries < vec4u(params.length));
}

// The first tile of keys that any query of this tile reads.
fn first_keys(query_start: u32) -> u32 {
    return (max(query_start + 1u, params.window) - params.window) / TILE * TILE;
}

// Writes each own position's mix, times its factor. `start` is that of position 0.
fn write_mixes(mixes: ptr<function, Mixes>, factors: vec4f, own: vec4u, start: u32, stride: u32) {
    {% for part in range(parts) %}
    write_part((*mixes)[{{ part }}], {{ part }}u * 8u + across, factors, own, start, stride);
    {% endfor %}
}

fn write_part(sums: mat4x4f, quad: u32, factors: vec4f, own: vec4u, start: u32, stride: u32) {
    {% for line in range(4) %}
    if quad < params.head_quads && own[{{ line }}] < params.length {
        output[start + own[{{ line }}] * stride + quad] = sums[{{ line }}] * factors[{{ line }}];
    }
    {% endfor %}
}

// Where one number for each of these queries lies, in a matrix of [row, head].
fn per_query(sequence: u32, head: u32, queries: vec4u) -> vec4u {
    return (sequence * params.length + inside(queries)) * params.heads + head;
}
