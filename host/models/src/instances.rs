//! Which instances of a kernel suit the `room` that a block has in shared memory.

use gpu_executor::Kernel;

/// The shared memory of a block on a GeForce card, which is the least from Ampere on.
const COMPACT_BYTES: u32 = 99 << 10;

/// Those that fit, in their order. The compact ones are slower, and count only where no other does.
///
/// Where none fits it is the smallest, whose launch then says what it lacks.
pub fn fitting<P, Mode>(room: u32, mut instances: Vec<Kernel<P, Mode>>) -> Vec<Kernel<P, Mode>> {
    let smallest = instances.iter().map(Kernel::shared_bytes).min().unwrap_or(0);
    instances.retain(|kernel| kernel.shared_bytes() <= room.max(smallest));
    if instances.iter().any(|kernel| kernel.shared_bytes() > COMPACT_BYTES) {
        instances.retain(|kernel| kernel.shared_bytes() > COMPACT_BYTES);
    }
    instances
}

/// The first of those, if there is any instance.
pub fn best<P, Mode>(room: u32, instances: Vec<Kernel<P, Mode>>) -> Option<Kernel<P, Mode>> {
    fitting(room, instances).first().copied()
}

/// The same for a kernel that every type has.
pub fn only<P, Mode>(room: u32, instances: Vec<Kernel<P, Mode>>) -> Kernel<P, Mode> {
    best(room, instances).expect("the kernel has an instance for this type")
}
