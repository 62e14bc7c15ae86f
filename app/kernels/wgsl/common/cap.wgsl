// Soft-capping: CAP × tanh(x / CAP), which Gemma applies to scores and logits. 0 means none.

const CAP = f32({{ cap }});

fn capped(x: vec4f) -> vec4f {
    {% if cap %}
    // A GPU's own tanh may be exact to only 11 bits, and CAP would magnify that.
    let inner = clamp(x * (2.0 / CAP), vec4f(-40.0), vec4f(40.0));
    // A NaN or an infinity stays, so that the pass still reports it.
    let faults = (bitcast<vec4u>(x) & vec4u(0x7f800000u)) == vec4u(0x7f800000u);
    return select(CAP - 2.0 * CAP / (exp(inner) + 1.0), x, faults);
    {% else %}
    return x;
    {% endif %}
}

// The derivative of `capped`, from its result.
fn cap_slope(result: vec4f) -> vec4f {
    {% if cap %}
    return 1.0 - result * result / (CAP * CAP);
    {% else %}
    return vec4f(1.0);
    {% endif %}
}
