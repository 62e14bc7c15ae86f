// Each activation is f(x) = x × share(x), where the share rises from 0 to 1.

// WGSL does not promise that an overflow gives infinity, so exp stays in range.
fn sigmoid(x: vec4f) -> vec4f {
    return 1.0 / (1.0 + exp(min(-x, vec4f(80.0))));
}

{% if activation == "swiglu" %}
fn share_of(x: vec4f) -> vec4f {
    return sigmoid(x);
}

fn slope_of_share(x: vec4f, share: vec4f) -> vec4f {
    return share * (1.0 - share);
}
{% elif activation == "gelu_exact" %}
// The normal distribution's, by Abramowitz and Stegun's 7.1.26: within 1e-7.
fn share_of(x: vec4f) -> vec4f {
    let t = 1.0 / (1.0 + 0.2316418883 * abs(x));
    let late = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    let tail = 0.5 * t * (0.254829592 + t * (-0.284496736 + t * late)) * exp(-0.5 * x * x);
    return select(1.0 - tail, tail, x < vec4f());
}

fn slope_of_share(x: vec4f, share: vec4f) -> vec4f {
    return 0.3989422804 * exp(-0.5 * x * x);
}
{% else %}
// GPT-2's (1 + tanh(y)) / 2 is the sigmoid of 2y.
fn share_of(x: vec4f) -> vec4f {
    return sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
}

fn slope_of_share(x: vec4f, share: vec4f) -> vec4f {
    return share * (1.0 - share) * 1.5957691216 * (1.0 + 0.134145 * x * x);
}
{% endif %}

const GATED = {{ gated }};

@group(0) @binding(1) var<storage, read> wide: array<vec4f>;

// A quad of gates, then a quad of ups. In a gated matrix they alternate; otherwise the ups are 1.
fn gates_and_ups(quad: u32) -> mat2x4f {
    if GATED {
        let early = wide[2u * quad];
        let late = wide[2u * quad + 1u];
        return mat2x4f(vec4f(early.xz, late.xz), vec4f(early.yw, late.yw));
    }
    return mat2x4f(wide[quad], vec4f(1.0));
}
