//! The limit on a role's futures.
//!
//! They live in each lane's registers or local memory, and the driver reserves local memory for every
//! thread that the GPU can hold: two gigabytes at this limit, on an H100.

const LIMIT: usize = 8192;

/// Fails the build, with the size, if futures of `bytes` are too large.
///
/// Only the device's build knows: in the simulator a value for each lane takes 32 times the room.
pub const fn check(bytes: usize) {
    if cfg!(target_arch = "nvptx64") && bytes > LIMIT {
        const_panic::concat_panic!(
            "the tasks of one role take ",
            bytes,
            " bytes in each lane, and the limit is ",
            LIMIT,
            ": keep less across awaits, or give the worker fewer slots"
        );
    }
}
