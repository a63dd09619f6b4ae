//! `LaneSafe` as the device's build checks it.

/// What a lane's closure may capture.
///
/// # Safety
///
/// Nothing that a lane does with a shared reference to it may be seen outside that lane.
#[diagnostic::on_unimplemented(
    message = "a value here cannot be used in a lane's code",
    label = "this holds or captures it",
    note = "cells, atomics, wakers, task handles and `Lanes` would let one lane's value steer the task",
    note = "to use two `Lanes` in one closure, `zip` them"
)]
pub unsafe auto trait LaneSafe {}

impl<T: ?Sized> !LaneSafe for core::cell::UnsafeCell<T> {}
// Wakers, task handles and `Lanes` all hold one of these.
impl<T: ?Sized> !LaneSafe for *const T {}
impl<T: ?Sized> !LaneSafe for *mut T {}
