// Score, first half: boils each chunk of a row's logits down to a summary and its likeliest tokens.
//
// Shapes: logits [pick, window of the vocabulary]
// → summaries [pick, chunk], candidates [pick, chunk, top].
// One workgroup: one chunk of 1,024 logits of one row, and the same chunk of its reference row.
// Why it is fast: steering scores a thousand rows of 150,000 logits. Only one window of those
// exists at a time and none crosses to the host, and even a single row spreads over the whole GPU.

const LANES = 64u;
const CHUNK_QUADS = 256u;

struct Params {
    first_token: u32, // of this window: a whole number of chunks
    tokens: u32,      // in this window
    chunks: u32,      // in the whole vocabulary
    top: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> logits: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> summaries: array<Summary>;
@group(0) @binding(3) var<storage, read_write> candidates: array<Candidate>;

{% include "common/picks.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

{% include "common/summary.wgsl" %}

// Each lane keeps four quads of a row in registers, LANES apart: one in each column.
fn own_quad(chunk: u32, lane: Lane, column: u32) -> u32 {
    return chunk * CHUNK_QUADS + column * LANES + lane.index;
}

fn token_ids(quad: u32) -> vec4u {
    return params.first_token + quad * 4u + vec4u(0u, 1u, 2u, 3u);
}

fn exists(quad: u32) -> vec4<bool> {
    return token_ids(quad) < vec4u(params.first_token + params.tokens);
}

fn read_logits(pick: u32, quad: u32) -> vec4f {
    let quads = (params.tokens + 3u) / 4u;
    return select(vec4f(LOWEST), logits[pick * quads + min(quad, quads - 1u)], exists(quad));
}

// Compilers may assume that x != x never holds, so this looks at the exponent's bits.
fn has_fault(values: vec4f) -> bool {
    return any((bitcast<vec4u>(values) & vec4u(0x7f800000u)) == vec4u(0x7f800000u));
}

fn largest(values: vec4f) -> f32 {
    return max(max(values.x, values.y), max(values.z, values.w));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let pick = picks[group.y];
    let slot = group.y * params.chunks + params.first_token / (CHUNK_QUADS * 4u) + group.x;

    var own = mat4x4f();
    var reference = mat4x4f();
    var peaks = vec4f(LOWEST, LOWEST, 0.0, 0.0); // of the row, of its reference, faults
    for (var column = 0u; column < 4u; column++) {
        own[column] = read_logits(group.y, own_quad(group.x, lane, column));
        reference[column] = read_logits(pick.reference, own_quad(group.x, lane, column));
        let fault = f32(has_fault(own[column]) || has_fault(reference[column]));
        peaks = max(peaks, vec4f(largest(own[column]), largest(reference[column]), fault, 0.0));
    }
    peaks = workgroup_max(lane, peaks);

    var sums = vec4f();
    for (var column = 0u; column < 4u; column++) {
        let is_wanted = token_ids(own_quad(group.x, lane, column)) == vec4u(pick.token);
        let reference_shares = exp(reference[column] - peaks.y);
        sums += vec4f(1.0) * mat4x4f(
            exp(own[column] - peaks.x),
            reference_shares,
            reference_shares * (reference[column] - own[column]),
            select(vec4f(), own[column], is_wanted),
        );
    }
    sums = workgroup_sum(lane, sums);
    if lane.index == 0u {
        summaries[slot] = Summary(peaks.xy, sums.xy, sums.z, sums.w, peaks.z);
    }

    var previous = BEFORE_ALL;
    for (var rank = 0u; rank < params.top; rank++) {
        var best = AFTER_ALL;
        for (var column = 0u; column < 4u; column++) {
            let tokens = vec4f(token_ids(own_quad(group.x, lane, column)));
            for (var at = 0u; at < 4u; at++) {
                best = better_after(previous, best, Candidate(own[column][at], tokens[at]));
            }
        }
        previous = workgroup_best(lane, best);
        if lane.index == 0u {
            candidates[slot * params.top + rank] = previous;
        }
    }
}
