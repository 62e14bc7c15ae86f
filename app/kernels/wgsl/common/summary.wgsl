// What the two scoring kernels share. A chunk is a stretch of the vocabulary, and its summary is
// all that log-probabilities and KL need to know of its logits.

struct Summary {
    highest: vec2f, // logit: of the row, of its reference
    total: vec2f,   // Σ exp(logit − highest): of the row, of its reference
    others: vec2f,  // the highest and the total, without the wanted token: 1 − p comes from these
    gap: f32,       // Σ exp(reference − its highest) × (reference − logit)
    wanted: f32,    // the wanted token's logit, or 0 if that is in another chunk
    rival: f32,     // likewise
    faults: f32,    // above 0 if any logit is a NaN or infinite
}

struct Candidate {
    logit: f32,
    token: f32, // exact up to 2²⁴, and a float can go through `workgroup_max`
}

const LOWEST = -3e38; // stands for −∞, which WGSL cannot spell
const BEFORE_ALL = Candidate(-LOWEST, 0.0);
const AFTER_ALL = Candidate(LOWEST, 0.0);

// Likelier first; of equals, the lower token.
fn precedes(a: Candidate, b: Candidate) -> bool {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

// Ranking keeps no list: the next candidate is the best of those that follow the previous one.
fn better_after(previous: Candidate, best: Candidate, other: Candidate) -> Candidate {
    if precedes(previous, other) && precedes(other, best) {
        return other;
    }
    return best;
}

fn workgroup_best(lane: Lane, own: Candidate) -> Candidate {
    let logit = workgroup_max(lane, vec4f(own.logit)).x;
    let token = -workgroup_max(lane, vec4f(select(LOWEST, -own.token, own.logit == logit))).x;
    return Candidate(logit, token);
}
