//! A new kind of stage, its source and a new awaitable, as a user would write them. `docs/raw.md` quotes them.

#![no_std]

pub mod kernels;
pub mod latch;
pub mod line;

// Here the library's own extensions have nothing but its public items.
#[path = "../../../gpu-executor/src/halo.rs"]
pub mod halo;
#[path = "../../../gpu-executor/src/strip/mod.rs"]
pub mod strip;
