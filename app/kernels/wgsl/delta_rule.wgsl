// Delta rule: a Gated DeltaNet layer, from the convolution to each head's output. A branch starts
// from the nearest saved state, catches up on the base's cached inputs, and then reads its own rows.
//
// Shapes: qkv [row, channel], rates [row, 2, head] → output [row, head, value size]. The base's
// are cached in inputs [position, channel + 2 × head] and states [saved state, head, key size, value
// size]. For the host, kept [row, queries + keys + 3 × head].
// One workgroup: one head of one branch, with a lane for each column of the state. It is launched
// for every row, and only that of a branch's first row stays.
// Why it is fast: the state never leaves the registers, and neither does the convolution's window.
// Lanes share only the query and the key, and the next row is on its way while this one is read.

const HEADS = {{ heads }}u;
const KEY_HEADS = {{ kv_heads }}u;
const KEY_DIM = {{ head_dim }}u;
const VALUE_DIM = {{ value_dim }}u;
const LANES = max(KEY_DIM, VALUE_DIM);
const KEY_WIDTH = KEY_HEADS * KEY_DIM;
const CHANNELS = 2u * KEY_WIDTH + HEADS * VALUE_DIM;
const STRIDE = CHANNELS + 2u * HEADS;
const FOUR = vec4u(0u, 1u, 2u, 3u);

struct Params {
    store: u32, // the only branch extends the base sequence
    slots: u32, // each branch extends a sequence of its own
    saved_every: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<f32>;
@group(0) @binding(2) var<storage, read> rates: array<f32>;
@group(0) @binding(3) var<storage, read> filters: array<f32>; // [tap, channel], then [2, head]
@group(0) @binding(4) var<storage, read_write> output: array<f32>;
@group(0) @binding(5) var<storage, read_write> inputs: array<f32>;
// Each head's states follow HEADS numbers: the position at which its first state stands.
@group(0) @binding(6) var<storage, read_write> states: array<f32>;
@group(0) @binding(7) var<storage, read_write> kept: array<f32>;

{% include "common/rows.wgsl" %}

var<workgroup> vectors: array<vec3f, LANES>; // a column of the query, the key and the value

// Indexed by a variable, this would leave the registers, so loops over it are written out.
var<private> state: array<vec4f, KEY_DIM / 4u>;
var<private> channel: vec3u; // the lane's own, of the query, the key and the value

struct Input {
    qkv: vec3f,
    rates: vec2f,
}

// Where the cache holds a position of this row's sequence.
fn place_of(row: Row, position: u32) -> u32 {
    return position + select(row.shift, row.prefix_start, position < row.cached);
}

// Two sequences whose places adjoin are told apart by the second's first position.
fn starts_branch(row: u32) -> bool {
    let before = rows[max(row, 1u) - 1u];
    let own = rows[row];
    return own.position == own.cached || own.position + own.shift != before.position + before.shift + 1u;
}

fn from_cache(place: u32, head: u32) -> Input {
    let at = place * STRIDE + channel;
    let rate = place * STRIDE + CHANNELS + head;
    return Input(
        vec3f(inputs[at.x], inputs[at.y], inputs[at.z]), vec2f(inputs[rate], inputs[rate + HEADS]),
    );
}

fn from_batch(row: u32, head: u32) -> Input {
    let at = row * CHANNELS + channel;
    let rate = row * 2u * HEADS + head;
    return Input(vec3f(qkv[at.x], qkv[at.y], qkv[at.z]), vec2f(rates[rate], rates[rate + HEADS]));
}

fn tap(number: u32) -> vec3f {
    let at = number * CHANNELS + channel;
    return vec3f(filters[at.x], filters[at.y], filters[at.z]);
}

fn state_at(saved: u32, head: u32, lane: u32) -> vec4u {
    let column = min(lane, VALUE_DIM - 1u);
    return HEADS + ((saved * HEADS + head) * KEY_DIM + FOUR) * VALUE_DIM + column;
}

fn load_state(first: vec4u) {
    var at = first;
    {% for quad in range(head_dim // 4) %}
    state[{{ quad }}] = vec4f(states[at.x], states[at.y], states[at.z], states[at.w]);
    at += 4u * VALUE_DIM;
    {% endfor %}
}

fn save_state(first: vec4u) {
    var at = first;
    {% for quad in range(head_dim // 4) %}
    save_quad(at, state[{{ quad }}]);
    at += 4u * VALUE_DIM;
    {% endfor %}
}

fn save_quad(at: vec4u, values: vec4f) {
    states[at.x] = values.x;
    states[at.y] = values.y;
    states[at.z] = values.z;
    states[at.w] = values.w;
}

// Four columns each of the query, the key and the value.
fn quads(quad: u32) -> mat3x4f {
    let at = 4u * quad;
    return transpose(mat4x3f(vectors[at], vectors[at + 1u], vectors[at + 2u], vectors[at + 3u]));
}

// log(1 + eˣ). A GPU's logarithm is coarse near 1, where a slow decay would add its error up.
fn softplus(x: f32) -> f32 {
    let small = exp(-abs(x));
    let series = small * (1.0 - small * (0.5 - small * (1.0 / 3.0 - small / 4.0)));
    return max(x, 0.0) + select(log(1.0 + small), series, small < 0.03);
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u, // x: head, y: row
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let head = group.x;
    let top = rows[group.y];
    if !starts_branch(group.y) {
        return;
    }
    let is_base = params.store != 0u && top.real != 0u;
    let stores = is_base || (params.slots != 0u && top.real != 0u);
    let query_at = head / (HEADS / KEY_HEADS) * KEY_DIM + min(lane, KEY_DIM - 1u);
    let value_at = 2u * KEY_WIDTH + head * VALUE_DIM + min(lane, VALUE_DIM - 1u);
    channel = vec3u(query_at, KEY_WIDTH + query_at, value_at);
    let taps = mat4x3f(tap(0u), tap(1u), tap(2u), tap(3u));
    let decay = vec2f(filters[4u * CHANNELS + head], filters[4u * CHANNELS + HEADS + head]);

    let every = params.saved_every;
    var position = top.position / every * every;
    var saved = (top.prefix_start + position) / every;
    if top.position > top.cached {
        position = top.position;
        saved = (position + top.shift + every - 1u) / every;
    } else if params.slots == 0u && u32(states[head]) == top.position {
        position = top.position;
        saved = 0u;
    }
    if position > 0u {
        load_state(state_at(saved, head, lane));
    }
    var window = mat3x3f(); // the three inputs before this one
    for (var earlier = max(position, 3u) - 3u; earlier < position; earlier++) {
        window = mat3x3f(window[1], window[2], from_cache(place_of(top, earlier), head).qkv);
    }

    var next = from_batch(group.y, head);
    if position < top.position {
        next = from_cache(place_of(top, position), head);
    }
    for (var goes_on = true; goes_on; position++) {
        let input = next;
        let is_own = position >= top.position;
        let row = group.y + max(position, top.position) - top.position;
        let following = min(row + u32(is_own), groups.y - 1u);
        goes_on = !is_own || (following > row && !starts_branch(following));
        if position + 1u < top.position {
            next = from_cache(place_of(top, position + 1u), head);
        } else {
            next = from_batch(following, head);
        }
        let counts = !(is_own && rows[row].hidden != 0u);

        let sum = taps[0] * window[0] + taps[1] * window[1] + taps[2] * window[2]
            + taps[3] * input.qkv;
        let own = sum / (1.0 + exp(min(-sum, vec3f(80.0))));
        window = mat3x3f(window[1], window[2], select(vec3f(), input.qkv, counts));
        workgroupBarrier(); // the row before may still be read
        vectors[lane] = select(vec3f(), own, vec3u(lane) < vec3u(KEY_DIM, KEY_DIM, VALUE_DIM));
        workgroupBarrier();

        // Every lane sums the squares for itself, which costs less than two more barriers.
        var squares = mat3x4f();
        var products = mat3x4f(); // state · query, state · key, query · key
        {% for quad in range([head_dim, value_dim] | max // 4) %}
        {
            let four = quads({{ quad }}u);
            squares += mat3x4f(four[0] * four[0], four[1] * four[1], four[2] * four[2]);
            {% if quad < head_dim // 4 %}
            products += mat3x4f(state[{{ quad }}] * four[0], state[{{ quad }}] * four[1], four[0] * four[1]);
            {% endif %}
        }
        {% endfor %}
        let sizes = vec4f(1.0) * squares;
        let unit = inverseSqrt((sizes.xy + 1e-6) * vec2f(f32(KEY_DIM), 1.0));
        let dots = vec4f(1.0) * products * vec3f(unit, unit.x * unit.y);
        let strength = 1.0 / (1.0 + exp(min(-input.rates.x, 80.0)));
        let log_decay = decay.x * softplus(input.rates.y + decay.y);
        let fade = exp(log_decay);
        let change = (own.z - fade * dots.y) * strength;
        if is_own && lane < VALUE_DIM {
            output[(row * HEADS + head) * VALUE_DIM + lane] = fade * dots.x + change * dots.z;
        }
        let update = select(vec2f(1.0, 0.0), vec2f(fade, change * unit.y), counts);
        {% for quad in range(head_dim // 4) %}
        state[{{ quad }}] = state[{{ quad }}] * update.x + quads({{ quad }}u)[1] * update.y;
        {% endfor %}

        let place = position + top.shift;
        let is_first_of_group = head % (HEADS / KEY_HEADS) == 0u && lane < KEY_DIM;
        if stores && is_own {
            let at = place * STRIDE;
            if is_first_of_group {
                inputs[at + channel.x] = input.qkv.x;
                inputs[at + channel.y] = input.qkv.y;
            }
            if lane == 0u {
                inputs[at + CHANNELS + head] = input.rates.x;
                inputs[at + CHANNELS + HEADS + head] = input.rates.y;
            }
            if lane < VALUE_DIM {
                inputs[at + channel.z] = input.qkv.z;
                if (place + 1u) % every == 0u || (!is_base && !goes_on) {
                    save_state(state_at(place / every + 1u, head, lane));
                }
            }
        }
        if is_base && is_own {
            let at = row * (2u * KEY_WIDTH + 3u * HEADS);
            if is_first_of_group {
                kept[at + channel.x] = own.x * unit.x;
                kept[at + channel.y] = own.y * unit.y;
            }
            if lane == 0u {
                kept[at + 2u * KEY_WIDTH + head] = log_decay;
                kept[at + 2u * KEY_WIDTH + HEADS + head] = strength;
                kept[at + 2u * KEY_WIDTH + 2u * HEADS + head] = sqrt(sizes.z);
            }
        }
    }
    if is_base && lane < VALUE_DIM {
        save_state(state_at(0u, head, lane));
    }
    storageBarrier(); // every lane has read where the first state stood
    if is_base && lane == 0u {
        states[head] = f32(position);
    }
}
