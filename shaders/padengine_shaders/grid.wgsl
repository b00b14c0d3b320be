// A dispatch is a two-dimensional grid of workgroups, since one dimension may be too short.

const GROUP = 128u;

struct Invocation {
    @builtin(global_invocation_id) place: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
}

fn number_of(invocation: Invocation) -> u32 {
    return invocation.place.y * invocation.groups.x * GROUP + invocation.place.x;
}
