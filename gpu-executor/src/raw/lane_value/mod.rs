//! What a lane may hold, and what its code may capture.

#[cfg(target_arch = "nvptx64")]
mod gpu;
#[cfg(not(target_arch = "nvptx64"))]
mod host;

#[cfg(target_arch = "nvptx64")]
pub use gpu::LaneSafe;
#[cfg(not(target_arch = "nvptx64"))]
pub use host::LaneSafe;

/// What a lane may hold.
pub trait LaneValue: Copy + LaneSafe + Sync + 'static {}

impl<T: Copy + LaneSafe + Sync + 'static> LaneValue for T {}
