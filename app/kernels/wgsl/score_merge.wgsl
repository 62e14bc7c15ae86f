// Score, second half: merges a row's chunk summaries into its log-probability, its
// KL(reference ‖ row) and its likeliest tokens. The likeliest also stays on the GPU, in `choices`.
//
// Shapes: summaries [pick, chunk], candidates [pick, chunk, top]
// → scores [pick, 4 + 2 × top]: log-probability, KL, log-odds, the rival's log-probability, then
// each likely token and its log-probability.
// One workgroup: one row, with its lanes sharing the chunks.
// Why it is fast: sums taken under different maxima merge exactly, once each is scaled by
// exp(its maximum − the overall maximum). A dozen numbers a row are all that the host reads.

const LANES = 256u;
const NAN_BITS = 0x7fc00000u;

struct Params {
    chunks: u32,
    top: u32,
    chooser: u32, // the first pick whose likeliest token the next pass may embed
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> summaries: array<Summary>;
@group(0) @binding(2) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(3) var<storage, read_write> scores: array<vec2u>; // the bits of floats
@group(0) @binding(4) var<storage, read_write> choices: array<i32>;

{% include "common/picks.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

{% include "common/summary.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let first = group.x * params.chunks;
    let end = first + params.chunks;
    let results = group.x * (2u + params.top);

    var peaks = vec4f(LOWEST, LOWEST, 0.0, LOWEST); // of the row, its reference, faults, the others
    for (var slot = first + lane.index; slot < end; slot += LANES) {
        let summary = summaries[slot];
        peaks = max(peaks, vec4f(summary.highest, summary.faults, summary.others.x));
    }
    peaks = workgroup_max(lane, peaks);

    var sums = vec4f(); // the row's total, its reference's, the gap, the wanted logit
    var rest = vec2f(); // the other tokens' total, the rival's logit
    for (var slot = first + lane.index; slot < end; slot += LANES) {
        let summary = summaries[slot];
        let scale = exp(summary.highest - peaks.xy);
        sums += vec4f(summary.total * scale, summary.gap * scale.y, summary.wanted);
        rest += vec2f(summary.others.y * exp(summary.others.x - peaks.w), summary.rival);
    }
    sums = workgroup_sum(lane, sums);
    rest = workgroup_sum(lane, rest.xyxy).xy;

    let log_totals = log(sums.xy);
    if lane.index == 0u {
        let logprob = (sums.w - peaks.x) - log_totals.x;
        let kl = sums.z / sums.y + (peaks.x - peaks.y) + (log_totals.x - log_totals.y);
        let bits = bitcast<vec2u>(vec2f(logprob, max(kl, 0.0)));
        scores[results] = select(bits, vec2u(NAN_BITS), peaks.z > 0.0);
        let log_odds = (sums.w - peaks.w) - log(rest.x);
        let rival = select((rest.y - peaks.x) - log_totals.x, 0.0, picks[group.x].rival == NO_RIVAL);
        scores[results + 1u] = bitcast<vec2u>(vec2f(log_odds, rival));
    }

    var previous = BEFORE_ALL;
    for (var rank = 0u; rank < params.top; rank++) {
        var best = AFTER_ALL;
        for (var at = first * params.top + lane.index; at < end * params.top; at += LANES) {
            best = better_after(previous, best, candidates[at]);
        }
        previous = workgroup_best(lane, best);
        if lane.index == 0u {
            let logprob = (previous.logit - peaks.x) - log_totals.x;
            scores[results + 2u + rank] = bitcast<vec2u>(vec2f(previous.token, logprob));
            if rank == 0u && group.x >= params.chooser {
                choices[group.x - params.chooser] = i32(previous.token);
            }
        }
    }
}
