//! Where a thread of a plain kernel is. A kernel with roles that asks is refused.
//!
//! ```
//! use gpu_executor::{DisjointSlice, thread};
//!
//! // With `#[kernel]` before it, this is a whole kernel.
//! fn add(a: &[f32], b: &[f32], mut c: DisjointSlice<f32>) {
//!     let index = thread::index_1d();
//!     if let Some(sum) = c.get_mut(index) {
//!         *sum = a[index.get()] + b[index.get()];
//!     }
//! }
//! ```
//!
//! A block's threads can share a [`SharedArray`](crate::SharedArray) or [`BlockAtomics`](crate::BlockAtomics), and meet at
//! [`sync_threads`].

use core::marker::PhantomData;

use crate::Message;
use crate::raw::arch::{Coordinate, thread};
use crate::task::group::Acts;

/// A way to number threads: [`Index1D`] or [`Index2D`].
pub trait IndexSpace: Copy + Send + Message + Sealed {}

mod sealed {
    pub trait Sealed {
        const FLAT: bool;
    }
}
use sealed::Sealed;

/// By one number.
#[derive(Clone, Copy, Message)]
pub struct Index1D;

/// By row and column.
#[derive(Clone, Copy, Message)]
pub struct Index2D;

impl IndexSpace for Index1D {}

impl Sealed for Index1D {
    const FLAT: bool = true;
}

impl IndexSpace for Index2D {}

impl Sealed for Index2D {
    const FLAT: bool = false;
}

/// An index that no other thread of the launch has, whatever the launch's shape.
#[derive(Clone, Copy)]
pub struct ThreadIndex<S = Index1D> {
    row: usize,
    column: usize,
    space: PhantomData<(S, *const ())>,
}

impl<S> Acts for ThreadIndex<S> {
    const ACTING_WARPS: u32 = 0;
}

impl<S: IndexSpace> ThreadIndex<S> {
    /// Its place in a dense buffer of this shape, if it is inside.
    #[inline]
    pub(crate) fn among(self, rows: usize, columns: usize) -> Option<usize> {
        let inside =
            if S::FLAT { self.column < rows * columns } else { self.row < rows && self.column < columns };
        inside.then(|| self.row * columns + self.column)
    }
}

impl ThreadIndex {
    /// The number.
    pub fn get(self) -> usize {
        self.column
    }
}

impl ThreadIndex<Index2D> {
    /// Along y, and on through z.
    pub fn row(self) -> usize {
        self.row
    }

    /// Along x.
    pub fn column(self) -> usize {
        self.column
    }
}

/// Numbers the threads block by block. With one axis, that is `block_idx_x * block_dim_x + thread_idx_x`.
#[inline]
#[track_caller]
pub fn index_1d() -> ThreadIndex {
    let threads = block_dim_x() * block_dim_y() * block_dim_z();
    let column = thread::block_number() as usize * threads as usize + thread::number_in_block() as usize;
    ThreadIndex { row: 0, column, space: PhantomData }
}

/// The thread's row and column in the whole grid.
#[inline]
#[track_caller]
pub fn index_2d() -> ThreadIndex<Index2D> {
    thread::only_in_plain_kernels();
    let get = |which, axis| thread::coordinate(which, axis) as usize;
    let along =
        |axis| get(Coordinate::Block, axis) * get(Coordinate::Threads, axis) + get(Coordinate::Thread, axis);
    let height = get(Coordinate::Blocks, 1) * get(Coordinate::Threads, 1);
    ThreadIndex { row: along(2) * height + along(1), column: along(0), space: PhantomData }
}

/// Waits for all threads of the block. What each has written to shared or global memory before, all can read after.
///
/// # Safety
///
/// All must come to this same call. The simulator checks that. On a GPU it panics if a thread has ended instead.
#[inline]
#[track_caller]
#[doc(alias("__syncthreads", "barrier"))]
pub unsafe fn sync_threads() {
    thread::only_in_plain_kernels();
    assert!(thread::sync(), "threads diverge at a barrier: some have ended");
}

macro_rules! coordinates {
    ($($which:ident $what:literal: $($name:ident $axis:literal)*;)*) => {$($(
        #[doc = concat!($what, ", along one axis.")]
        #[inline]
        #[track_caller]
        pub fn $name() -> u32 {
            thread::only_in_plain_kernels();
            thread::coordinate(Coordinate::$which, $axis)
        }
    )*)*};
}

coordinates! {
    Thread "The thread's index in its block": thread_idx_x 0 thread_idx_y 1 thread_idx_z 2;
    Block "The block's index in the grid": block_idx_x 0 block_idx_y 1 block_idx_z 2;
    Threads "The threads of a block": block_dim_x 0 block_dim_y 1 block_dim_z 2;
    Blocks "The blocks of the grid": grid_dim_x 0 grid_dim_y 1 grid_dim_z 2;
}

#[rustfmt::skip]
#[doc(hidden)]
// cuda-oxide spells them as CUDA C++ does.
pub use self::{
    thread_idx_x as threadIdx_x, thread_idx_y as threadIdx_y, thread_idx_z as threadIdx_z,
    block_idx_x as blockIdx_x, block_idx_y as blockIdx_y, block_idx_z as blockIdx_z,
    block_dim_x as blockDim_x, block_dim_y as blockDim_y, block_dim_z as blockDim_z,
    grid_dim_x as gridDim_x, grid_dim_y as gridDim_y, grid_dim_z as gridDim_z,
};
