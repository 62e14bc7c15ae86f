// RMSNorm and LayerNorm of a row of `input`. LayerNorm also subtracts the mean and adds a shift.

@group(0) @binding(6) var<storage, read> gain: array<vec4f>;
@group(0) @binding(7) var<storage, read> shift: array<vec4f>;

struct Spread {
    mean: f32,
    scale: f32,
}

// The whole workgroup measures the `quads` quads from `start`.
fn measure(lane: Lane, start: u32, quads: u32, centred: bool) -> Spread {
    let count = f32(quads * 4u);
    var mean = 0.0;
    if centred {
        var sums = vec4f();
        for (var quad = lane.index; quad < quads; quad += LANES) {
            sums += input[start + quad];
        }
        mean = dot(workgroup_sum(lane, sums), vec4f(1.0)) / count;
    }
    var squares = vec4f();
    for (var quad = lane.index; quad < quads; quad += LANES) {
        let deviation = input[start + quad] - mean;
        squares += deviation * deviation;
    }
    let variance = dot(workgroup_sum(lane, squares), vec4f(1.0)) / count;
    return Spread(mean, inverseSqrt(variance + params.epsilon));
}

fn normalise(values: vec4f, quad: u32, spread: Spread, centred: bool) -> vec4f {
    let scaled = (values - spread.mean) * spread.scale * gain[quad];
    if centred {
        return scaled + shift[quad];
    }
    return scaled;
}
