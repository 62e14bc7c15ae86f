// The ladder's second rung: product = left × right, through tiles in workgroup memory.
//
// Shapes: left, right and product are all [size, size], and size is a multiple of 16.
// One workgroup: a 16 × 16 square of the product. It walks along the sum a tile at a time. Each
// thread copies one number of either operand, then all of them multiply from the two copies.
// Why it is faster: a number fetched from memory now serves 16 multiply-adds.
// What still holds it back: every multiply-add reads workgroup memory twice. matmul.wgsl, the
// next rung, gives each thread a block of outputs, so that one such read serves several.

const TILE = 16u;

struct Params {
    size: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> right: array<f32>;
@group(0) @binding(3) var<storage, read_write> product: array<f32>;

var<workgroup> left_tile: array<array<f32, TILE>, TILE>;
var<workgroup> right_tile: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) element: vec3u, @builtin(local_invocation_id) own: vec3u) {
    let size = params.size;
    let row = element.y;
    let column = element.x;

    var sum = 0.0;
    for (var start = 0u; start < size; start += TILE) {
        left_tile[own.y][own.x] = left[row * size + start + own.x];
        right_tile[own.y][own.x] = right[(start + own.y) * size + column];
        workgroupBarrier(); // no thread multiplies before both tiles are whole

        for (var inner = 0u; inner < TILE; inner++) {
            sum += left_tile[own.y][inner] * right_tile[inner][own.x];
        }
        workgroupBarrier(); // no thread overwrites a tile that another still reads
    }
    product[row * size + column] = sum;
}
