// The ladder's first rung: product = left × right, as the definition reads.
//
// Shapes: left, right and product are all [size, size], and size is a multiple of 16.
// One workgroup: a 16 × 16 square of the product. Each thread sums one element on its own.
// Why it is slow: every multiply-add fetches two numbers from memory. Sixteen threads of the
// workgroup need each of those numbers, and only the GPU's cache spares them fetching it again.

struct Params {
    size: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> right: array<f32>;
@group(0) @binding(3) var<storage, read_write> product: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) element: vec3u) {
    let size = params.size;
    let row = element.y;
    let column = element.x; // neighbouring threads read neighbouring numbers of `right`

    var sum = 0.0;
    for (var inner = 0u; inner < size; inner++) {
        sum += left[row * size + inner] * right[inner * size + column];
    }
    product[row * size + column] = sum;
}
