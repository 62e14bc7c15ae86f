// Count: the last dispatch of every submit. The host reads the count back with the results, and so
// knows that this pass and all before it ran to their end.

@group(0) @binding(0) var<storage, read_write> count: u32;

@compute @workgroup_size(1)
fn main() {
    count += 1u;
}
