// The sum or the maximum of one vec4f from each of LANES lanes, handed to all of them.
// The lanes of a subgroup run in step and can read each other's registers, so only one value
// from each subgroup passes through workgroup memory. Needs the feature `subgroup`.

struct Lane {
    @builtin(local_invocation_index) index: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
    @builtin(subgroup_invocation_id) member: u32,
}

var<workgroup> subgroup_values: array<vec4f, LANES / 4u>; // a subgroup has at least 4 lanes

fn share(lane: Lane, value: vec4f) {
    workgroupBarrier(); // the previous reduction may still be read
    if lane.member == 0u {
        subgroup_values[lane.subgroup] = value;
    }
    workgroupBarrier();
}

fn workgroup_sum(lane: Lane, value: vec4f) -> vec4f {
    share(lane, subgroupAdd(value));
    var sum = subgroup_values[0];
    for (var at = 1u; at < lane.subgroups; at++) {
        sum += subgroup_values[at];
    }
    return sum;
}

fn workgroup_max(lane: Lane, value: vec4f) -> vec4f {
    share(lane, subgroupMax(value));
    var highest = subgroup_values[0];
    for (var at = 1u; at < lane.subgroups; at++) {
        highest = max(highest, subgroup_values[at]);
    }
    return highest;
}
