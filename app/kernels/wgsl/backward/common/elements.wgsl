// For kernels that give each lane one piece of a matrix, whatever its rows.

const LANES = 64u;

// A grid's side is at most 65,535 workgroups, so a long one is folded.
fn element(id: vec3u, groups: vec3u) -> u32 {
    return id.y * groups.x * LANES + id.x;
}
