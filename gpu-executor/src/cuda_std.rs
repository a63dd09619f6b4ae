//! The names of Rust-CUDA's `cuda_std`, so that a simple kernel ports by its imports alone.
//!
//! Such a kernel is an `unsafe fn` that writes through a `*mut T`, for which the host passes a `&mut Buffer<T>`.
//! The function that gives the kernel on the host is then `unsafe` too, and its caller answers for every launch.

pub use crate::{GpuFloat, kernel};

/// What `use cuda_std::prelude::*` brings.
pub mod prelude {
    pub use super::{GpuFloat, kernel, thread};
}

/// Where a thread is, in plain numbers.
pub mod thread {
    pub use crate::thread::{
        block_dim_x, block_dim_y, block_dim_z, block_idx_x, block_idx_y, block_idx_z, grid_dim_x, grid_dim_y,
        grid_dim_z, sync_threads, thread_idx_x, thread_idx_y, thread_idx_z,
    };

    /// A number for each of three axes, or of two.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[allow(missing_docs)]
    pub struct Axes<Z = u32> {
        pub x: u32,
        pub y: u32,
        pub z: Z,
    }

    macro_rules! triples {
        ($($name:ident $what:literal $x:ident $y:ident $z:ident;)*) => {$(
            #[doc = $what]
            #[inline]
            pub fn $name() -> Axes {
                Axes { x: $x(), y: $y(), z: $z() }
            }
        )*};
    }

    triples! {
        thread_idx "The thread's index in its block." thread_idx_x thread_idx_y thread_idx_z;
        block_idx "The block's index in the grid." block_idx_x block_idx_y block_idx_z;
        block_dim "The threads of a block." block_dim_x block_dim_y block_dim_z;
        grid_dim "The blocks of the grid." grid_dim_x grid_dim_y grid_dim_z;
        index_3d "The thread's index in the grid." index_1d along_y along_z;
    }

    /// A number that no other thread has, in a launch of fewer than 2^32 threads.
    #[inline]
    pub fn index() -> u32 {
        crate::thread::index_1d().get() as u32
    }

    /// The thread's index in the grid, along x.
    #[inline]
    pub fn index_1d() -> u32 {
        block_idx_x() * block_dim_x() + thread_idx_x()
    }

    /// The thread's index in the grid, along x and y.
    #[inline]
    pub fn index_2d() -> Axes<()> {
        Axes { x: index_1d(), y: along_y(), z: () }
    }

    /// Whether this is the first thread of the first block.
    #[inline]
    pub fn first() -> bool {
        crate::thread::index_1d().get() == 0
    }

    /// The lanes of a warp.
    pub fn warp_size() -> u32 {
        crate::raw::LANES
    }

    fn along_y() -> u32 {
        block_idx_y() * block_dim_y() + thread_idx_y()
    }

    fn along_z() -> u32 {
        block_idx_z() * block_dim_z() + thread_idx_z()
    }
}
