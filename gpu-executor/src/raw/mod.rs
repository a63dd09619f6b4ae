//! One `unsafe` function for each instruction. On a GPU it is that instruction, and on the simulator it has race checks.
//!
//! With these you can add a kind of stage ([`Contents`](crate::pipe::Contents)), something that fills one
//! ([`Source`](crate::pipe::Source)), or something to await ([`Condition`](crate::task::Condition)).
//!
//! # Safety
//!
//! Each function is called in one of two ways.
//!
//! - **By a warp**, which is the default. All 32 lanes call it together, with the same arguments apart from those of type
//!   [`Lanes`]. It has its effect once. A task's own code is such code, but a closure that runs for each lane is not,
//!   and neither is a plain kernel.
//! - **By a lane**, inside [`warp::per_lane`] or [`warp::each_lane`]. A warp may call such a function too, and all its lanes
//!   then do the same.
//!
//! A task's control flow must stay the same in all its lanes. So whatever lanes may read differently goes through
//! [`warp::uniform`] or [`warp::agreed`] before anything branches on it, or safe code sees it.
//!
//! Shared memory is named by an **offset** from the start of the kernel's, which comes from a [`Place`](crate::task::Place).
//! Global memory is named by an **address**, which comes from an argument of the kernel. Each access must be aligned to its
//! size, lie in memory that the caller may use, and not race with another.
//!
//! On GPUs before Hopper, instructions that they lack are rewritten. See [`block::is_portable`].

pub(crate) mod arch;
mod collections;
pub(crate) mod element;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod form;
pub(crate) mod header;
mod instructions;
mod lane_value;
pub(crate) mod message;
mod number;
mod packed;
pub(crate) mod probe;
mod scalar;
mod unroll;
mod view;
mod words;

pub use arch::{Format, LANES, Lane, Lanes};
pub use element::{Element, Factor, Float};
pub use instructions::{
    atomic, block, clock, cluster, copy, global, mbarrier, mma, shared, tma, warp, wgmma,
};
pub use lane_value::{LaneSafe, LaneValue};
pub use message::{Fields, Message, Plain};
pub use number::Number;
pub use packed::Packed;
pub use scalar::Scalar;
pub use unroll::unroll;
pub use view::{RawMatrix, RawSlice, RawTile};
pub use words::Words;
