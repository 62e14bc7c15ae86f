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

// Each lane keeps four quads of a row in registers, LANES apart: one in each column. They stay
// there only while no variable indexes them, so the four are always written out.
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

fn read_columns(pick: u32, chunk: u32, lane: Lane) -> mat4x4f {
    return mat4x4f(
        read_logits(pick, own_quad(chunk, lane, 0u)),
        read_logits(pick, own_quad(chunk, lane, 1u)),
        read_logits(pick, own_quad(chunk, lane, 2u)),
        read_logits(pick, own_quad(chunk, lane, 3u)),
    );
}

// Compilers may assume that x != x never holds, so this looks at the exponent's bits.
fn faults(values: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(values) & vec4u(0x7f800000u)) == vec4u(0x7f800000u);
}

fn has_fault(values: mat4x4f) -> bool {
    return any(faults(values[0]) | faults(values[1]) | faults(values[2]) | faults(values[3]));
}

fn largest(values: mat4x4f) -> f32 {
    let four = max(max(values[0], values[1]), max(values[2], values[3]));
    return max(max(four.x, four.y), max(four.z, four.w));
}

// A quad's part of the summary: both totals, the gap, and the wanted logit.
fn sum_quad(own: vec4f, reference: vec4f, quad: u32, peaks: vec4f, pick: Pick) -> vec4f {
    let reference_shares = exp(reference - peaks.y);
    return vec4f(1.0) * mat4x4f(
        exp(own - peaks.x),
        reference_shares,
        reference_shares * (reference - own),
        select(vec4f(), own, token_ids(quad) == vec4u(pick.token)),
    );
}

fn without(four: vec4f, quad: u32, token: u32) -> vec4f {
    return select(four, vec4f(LOWEST), token_ids(quad) == vec4u(token));
}

// A quad's part of the rest of the summary: the other tokens' total, and the rival's logit.
fn sum_others(own: vec4f, others: vec4f, quad: u32, peaks: vec4f, pick: Pick) -> vec2f {
    let rival = select(vec4f(), own, token_ids(quad) == vec4u(pick.rival));
    return vec4f(1.0) * mat2x4f(exp(others - peaks.w), rival);
}

fn better_of_quad(previous: Candidate, so_far: Candidate, four: vec4f, quad: u32) -> Candidate {
    let tokens = vec4f(token_ids(quad));
    var best = better_after(previous, so_far, Candidate(four.x, tokens.x));
    best = better_after(previous, best, Candidate(four.y, tokens.y));
    best = better_after(previous, best, Candidate(four.z, tokens.z));
    return better_after(previous, best, Candidate(four.w, tokens.w));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let pick = picks[group.y];
    let slot = group.y * params.chunks + params.first_token / (CHUNK_QUADS * 4u) + group.x;

    let own = read_columns(group.y, group.x, lane);
    let reference = read_columns(pick.reference, group.x, lane);
    let fault = f32(has_fault(own) || has_fault(reference));
    let quads = own_quad(group.x, lane, 0u) + LANES * vec4u(0u, 1u, 2u, 3u);
    let others = mat4x4f(
        without(own[0], quads.x, pick.token), without(own[1], quads.y, pick.token),
        without(own[2], quads.z, pick.token), without(own[3], quads.w, pick.token),
    );
    var peaks = vec4f(largest(own), largest(reference), fault, largest(others));
    peaks = workgroup_max(lane, peaks);

    var sums = sum_quad(own[0], reference[0], quads.x, peaks, pick)
        + sum_quad(own[1], reference[1], quads.y, peaks, pick)
        + sum_quad(own[2], reference[2], quads.z, peaks, pick)
        + sum_quad(own[3], reference[3], quads.w, peaks, pick);
    sums = workgroup_sum(lane, sums);
    var rest = sum_others(own[0], others[0], quads.x, peaks, pick)
        + sum_others(own[1], others[1], quads.y, peaks, pick)
        + sum_others(own[2], others[2], quads.z, peaks, pick)
        + sum_others(own[3], others[3], quads.w, peaks, pick);
    rest = workgroup_sum(lane, rest.xyxy).xy;
    if lane.index == 0u {
        let others = vec2f(peaks.w, rest.x);
        summaries[slot] = Summary(peaks.xy, sums.xy, others, sums.z, sums.w, rest.y, peaks.z);
    }

    var previous = BEFORE_ALL;
    for (var rank = 0u; rank < params.top; rank++) {
        var best = AFTER_ALL;
        best = better_of_quad(previous, best, own[0], quads.x);
        best = better_of_quad(previous, best, own[1], quads.y);
        best = better_of_quad(previous, best, own[2], quads.z);
        best = better_of_quad(previous, best, own[3], quads.w);
        previous = workgroup_best(lane, best);
        if lane.index == 0u {
            candidates[slot * params.top + rank] = previous;
        }
    }
}
