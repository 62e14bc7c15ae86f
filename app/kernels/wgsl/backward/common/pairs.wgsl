// What the three attention kernels share. A workgroup owns 32 positions of one head, as queries or
// as keys, and meets the other kind 32 at a time. Each of its 8 × 8 threads holds 4 × 4 of those
// pairs: a mat4x4f with a column for each other position, and in it a number for each own one.

{% include "common/heads.wgsl" %}

{% include "common/outer.wgsl" %}

struct Params {
    length: u32,          // of a sequence
    saved_sequences: u32, // several copies of a gradient may share one
    window: u32,          // a query reads at most this many positions, its own included
    first_head: u32,
    scale: f32,
    score_share: f32,     // of the gradient of queries and keys: 1, or 1/4 by the relevance rule
    value_share: f32,     // 1, or 1/2
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> d_mixed: array<vec4f>; // forward, this is never read
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

const TILE = 32u;
const STRIDE = 9u; // eight quads, and a gap that puts the next line's in other memory banks
const PARTS = (HEAD_QUADS + 7u) / 8u;   // a thread has one quad of every eight
const SPREAD = vec4u(0u, 8u, 16u, 24u); // a thread's four positions in a tile
const LOWEST = -1e38;                   // stands for −∞, which WGSL cannot spell

var<workgroup> own_slice: array<vec4f, TILE * STRIDE>;   // [position, quad]
var<workgroup> other_slice: array<vec4f, TILE * STRIDE>; // likewise
var<workgroup> traded: array<vec4f, TILE * STRIDE>;      // [other position, thread.y]
var<workgroup> pooled: array<vec4f, 8u * STRIDE>;        // [thread.x, thread.y]

var<private> thread: vec2u;

// One head's vectors in one sequence, a vector for each position.
struct Vectors {
    in_d_mixed: bool, // else in qkv
    start: u32,
}

// `quad` is where the head begins in a row of qkv.
fn in_qkv(sequence: u32, quad: u32) -> Vectors {
    return Vectors(false, sequence % params.saved_sequences * params.length * QKV_QUADS + quad);
}

fn queries_of(sequence: u32, head: u32) -> Vectors {
    return in_qkv(sequence, head * HEAD_QUADS);
}

fn keys_of(sequence: u32, head: u32) -> Vectors {
    return in_qkv(sequence, QUERY_QUADS + head / GROUP * HEAD_QUADS);
}

fn values_of(sequence: u32, head: u32) -> Vectors {
    return in_qkv(sequence, QUERY_QUADS + KEY_QUADS + head / GROUP * HEAD_QUADS);
}

fn d_mixes_of(sequence: u32, head: u32) -> Vectors {
    return Vectors(true, sequence * params.length * QUERY_QUADS + head * HEAD_QUADS);
}

// Past the sequence's end the last position repeats, and the mask leaves it out.
fn inside(positions: vec4u) -> vec4u {
    return min(positions, vec4u(params.length - 1u));
}

// The thread's quad in this part of four vectors, a column each. Past the head's end it is zero.
fn four_of(vectors: Vectors, positions: vec4u, part: u32) -> mat4x4f {
    let quad = part * 8u + thread.x;
    if HEAD_QUADS % 8u != 0u && quad >= HEAD_QUADS {
        return mat4x4f();
    }
    if vectors.in_d_mixed {
        let at = vectors.start + inside(positions) * QUERY_QUADS + quad;
        return mat4x4f(d_mixed[at.x], d_mixed[at.y], d_mixed[at.z], d_mixed[at.w]);
    }
    let at = vectors.start + inside(positions) * QKV_QUADS + quad;
    return mat4x4f(qkv[at.x], qkv[at.y], qkv[at.z], qkv[at.w]);
}

fn add_quad(sums: mat4x4f, quad: u32) -> mat4x4f {
    let own = (thread.y + SPREAD) * STRIDE + quad;
    let other = (thread.x + SPREAD) * STRIDE + quad;
    return add_product(
        sums,
        transpose(mat4x4f(own_slice[own.x], own_slice[own.y], own_slice[own.z], own_slice[own.w])),
        mat4x4f(
            other_slice[other.x], other_slice[other.y], other_slice[other.z], other_slice[other.w],
        ),
    );
}

// The dot products of the thread's pairs. Both tiles pass through workgroup memory, eight quads at
// a time, since each of their numbers is wanted by eight threads.
fn dots(own: Vectors, own_start: u32, other: Vectors, other_start: u32) -> mat4x4f {
    var sums = mat4x4f();
    let at = (thread.y + SPREAD) * STRIDE + thread.x;
    for (var part = 0u; part < PARTS; part++) {
        let owns = four_of(own, own_start + thread.y + SPREAD, part);
        let others = four_of(other, other_start + thread.y + SPREAD, part);
        workgroupBarrier(); // the part before may still be read
        {% for line in range(4) %}
        own_slice[at[{{ line }}]] = owns[{{ line }}];
        other_slice[at[{{ line }}]] = others[{{ line }}];
        {% endfor %}
        workgroupBarrier();
        {% for quad in range([8, head_size // 4] | min) %}
        sums = add_quad(sums, {{ quad }}u);
        {% endfor %}
    }
    return sums;
}

// For each own position, a quad of every part of a vector: a column for each position.
alias Mixes = array<mat4x4f, PARTS>;

// Adds to each own position's mix the other positions' vectors, times the pairs' weights. Indexed
// by a variable, the mixes would have to leave the registers, so loops over them are written out.
fn mix_in(mixes: ptr<function, Mixes>, weights: mat4x4f, other: Vectors, other_start: u32) {
    workgroupBarrier(); // the weights before may still be read
    {% for line in range(4) %}
    traded[(thread.x + SPREAD[{{ line }}]) * STRIDE + thread.y] = weights[{{ line }}];
    {% endfor %}
    workgroupBarrier();
    for (var line = 0u; line < 8u; line += 2u) {
        {% for step in range(2) %}
        {
            let at = (line + {{ step }}u + SPREAD) * STRIDE + thread.y;
            let four = transpose(mat4x4f(traded[at.x], traded[at.y], traded[at.z], traded[at.w]));
            let positions = other_start + line + {{ step }}u + SPREAD;
            {% for part in range((head_size + 31) // 32) %}
            (*mixes)[{{ part }}] =
                add_product((*mixes)[{{ part }}], four_of(other, positions, {{ part }}u), four);
            {% endfor %}
        }
        {% endfor %}
    }
}

// The sum or the maximum over the eight threads that share these own positions.
fn pool(values: vec4f, maximum: bool) -> vec4f {
    workgroupBarrier();
    pooled[thread.x * STRIDE + thread.y] = values;
    workgroupBarrier();
    var folded = pooled[thread.y];
    {% for x in range(1, 8) %}
    {
        let next = pooled[{{ x }}u * STRIDE + thread.y];
        folded = select(folded + next, max(folded, next), maximum);
    }
    {% endfor %}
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
    {% for part in range((head_size + 31) // 32) %}
    write_part((*mixes)[{{ part }}], {{ part }}u * 8u + thread.x, factors, own, start, stride);
    {% endfor %}
}

fn write_part(sums: mat4x4f, quad: u32, factors: vec4f, own: vec4u, start: u32, stride: u32) {
    {% for line in range(4) %}
    if quad < HEAD_QUADS && own[{{ line }}] < params.length {
        output[start + own[{{ line }}] * stride + quad] = sums[{{ line }}] * factors[{{ line }}];
    }
    {% endfor %}
}

// Where one number for each of these queries lies, in a matrix of [row, head].
fn per_query(sequence: u32, head: u32, queries: vec4u) -> vec4u {
    return (sequence * params.length + inside(queries)) * HEADS + head;
}
