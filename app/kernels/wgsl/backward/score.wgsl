// Score: a row's loss or margin, and in place of its logits their gradient. With L the logarithm
// of a sum of exponentials, whose gradient is the softmax:
//   loss = L(all) − target      margin = target − L(all but the target), or target − rival
//
// Shapes: logits [row, vocabulary], in place; targets [row] → values [row].
// One workgroup: one row. Its lanes each sum a share of the vocabulary, and pool the sums.
// Why it is fast: the logits are read twice and written once, and the gradient needs no memory of
// its own. Each lane keeps its highest logit so far, so no reading is spent on finding the maximum.

const LANES = 256u;
const LOWEST = -1e38; // stands for −∞, which WGSL cannot spell
const MARGIN = {{ formula == "margin" }};
const FOUR = vec4u(0u, 1u, 2u, 3u);

struct Params {
    vocabulary: u32,
    first: u32, // the target of the first row
}

struct Target {
    token: u32,
    rival: i32,  // −1: none
    weight: f32, // 0 for a row that only pads the batch
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> targets: array<Target>;
@group(0) @binding(3) var<storage, read_write> logits: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> values: array<f32>;

{% include "common/cap.wgsl" %}

{% include "reduce/" ~ reduce ~ ".wgsl" %}

// Which of a quad's tokens are in the sum.
fn summed(quad: u32, own: Target) -> vec4<bool> {
    let tokens = quad * 4u + FOUR;
    let real = tokens < vec4u(params.vocabulary);
    if MARGIN && own.rival >= 0 {
        return tokens == vec4u(u32(own.rival));
    }
    return real & (vec4<bool>(!MARGIN) | (tokens != vec4u(own.token)));
}

fn largest(four: vec4f) -> f32 {
    return max(max(four.x, four.y), max(four.z, four.w));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let own = targets[params.first + group.x];
    let quads = (params.vocabulary + 3u) / 4u;
    let start = group.x * quads;
    let chosen = capped(logits[start + own.token / 4u])[own.token % 4u];

    var own_highest = LOWEST;
    var sums = vec4f();
    for (var quad = lane.index; quad < quads; quad += LANES) {
        let counts = summed(quad, own);
        let four = select(vec4f(LOWEST), capped(logits[start + quad]), counts);
        let earlier = own_highest;
        own_highest = max(earlier, largest(four));
        sums = sums * exp(earlier - own_highest) + select(vec4f(), exp(four - own_highest), counts);
    }
    let highest = workgroup_max(lane, vec4f(own_highest)).x;
    let total = dot(workgroup_sum(lane, sums * exp(own_highest - highest)), vec4f(1.0));
    let sign = select(1.0, -1.0, MARGIN);
    if lane.index == 0u {
        values[params.first + group.x] = sign * (highest - chosen + log(total));
    }
    storageBarrier(); // every lane has read the target's logit

    for (var quad = lane.index; quad < quads; quad += LANES) {
        let four = capped(logits[start + quad]);
        let chances = select(vec4f(), exp(four - highest) / total, summed(quad, own));
        let is_target = quad * 4u + FOUR == vec4u(own.token);
        logits[start + quad] = sign * own.weight * cap_slope(four) * (chances - vec4f(is_target));
    }
}
