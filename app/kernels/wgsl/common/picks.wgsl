// What the host says about each row that is scored.

struct Pick {
    row: u32,       // in the residual stream
    token: u32,     // whose log-probability is wanted
    reference: u32, // the pick that its KL is measured from: itself, if there is none
    rival: u32,     // a second token whose log-probability is wanted, or NO_RIVAL
}

const NO_RIVAL = 0xffffffffu;

@group(0) @binding(8) var<storage, read> picks: array<Pick>;
