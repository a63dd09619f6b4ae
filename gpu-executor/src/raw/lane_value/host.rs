//! `LaneSafe` as far as stable Rust can check it.

/// What a lane's closure may capture: nothing through which one lane's value could steer the task.
///
/// That rules out cells, atomics, wakers, task handles and [`Lanes`](crate::Lanes). Stable Rust
/// cannot say so, and the host's build asks only for `Sync`. The device's build checks the rest.
///
/// # Safety
///
/// Nothing that a lane does with a shared reference to it may be seen outside that lane.
pub unsafe trait LaneSafe {}

// SAFETY: the simulator runs a task once, and not in each lane, so nothing can steer its lanes apart.
unsafe impl<T: Sync + ?Sized> LaneSafe for T {}
