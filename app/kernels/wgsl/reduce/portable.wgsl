// The sum or the maximum of one vec4f from each of LANES lanes, handed to all of them.
// Eight lanes each fold an eighth of the values, then every lane folds those eight: two barriers,
// where a binary tree would take up to eight.

struct Lane {
    @builtin(local_invocation_index) index: u32,
}

var<workgroup> lane_values: array<vec4f, LANES>;
var<workgroup> eighths: array<vec4f, 8>;

fn fold(a: vec4f, b: vec4f, maximum: bool) -> vec4f {
    return select(a + b, max(a, b), maximum);
}

fn workgroup_fold(lane: Lane, value: vec4f, maximum: bool) -> vec4f {
    lane_values[lane.index] = value;
    workgroupBarrier();
    if lane.index < 8u {
        var folded = value;
        for (var at = 8u; at < LANES; at += 8u) {
            folded = fold(folded, lane_values[at + lane.index], maximum);
        }
        eighths[lane.index] = folded;
    }
    workgroupBarrier();
    var folded = eighths[0];
    for (var at = 1u; at < 8u; at++) {
        folded = fold(folded, eighths[at], maximum);
    }
    return folded;
}

fn workgroup_sum(lane: Lane, value: vec4f) -> vec4f {
    return workgroup_fold(lane, value, false);
}

fn workgroup_max(lane: Lane, value: vec4f) -> vec4f {
    return workgroup_fold(lane, value, true);
}
