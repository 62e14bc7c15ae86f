// sums + a × b, as 64 fused multiply-adds. Written with the matrix operators, it would start
// each column from zero and add it afterwards, which costs a quarter more.

fn add_column(sums: vec4f, a: mat4x4f, b: vec4f) -> vec4f {
    return fma(a[3], b.wwww, fma(a[2], b.zzzz, fma(a[1], b.yyyy, fma(a[0], b.xxxx, sums))));
}

fn add_product(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(
        add_column(sums[0], a, b[0]),
        add_column(sums[1], a, b[1]),
        add_column(sums[2], a, b[2]),
        add_column(sums[3], a, b[3]),
    );
}
