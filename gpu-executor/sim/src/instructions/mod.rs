//! The twin of each PTX instruction. What differs by lane comes as an array of 32.

pub mod array;
pub mod atomic;
pub mod block;
pub mod clock;
pub mod copy;
pub mod float;
pub mod global;
pub mod mbarrier;
pub mod mma;
pub mod pair;
pub mod shared;
pub mod thread;
pub mod wgmma;
