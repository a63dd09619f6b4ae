//! Runs Rust futures inside a CUDA kernel.
//!
//! A **kernel** gives **roles** to its warps and warpgroups, and each role runs one **task** or several.
//! Tasks hand **stages** of shared memory to each other through **pipes**. A task's control flow is the
//! same in every lane: what differs by lane lives in [`Lanes`] and in register tiles.
//!
//! ```
//! use gpu_executor::{Matrix, Sender, Tile, TileOrder, Warp, task};
//!
//! #[task]
//! async fn load(warp: Warp, x: Matrix<f32>, order: TileOrder, mut pipe: Sender<Tile<f32, 64, 64>, Warp>) {
//!     for tile in order.walk(warp) {
//!         let Some(slot) = pipe.reserve().await else { return };
//!         slot.fill(x.tile(tile.row, tile.column));
//!     }
//! }
//! ```
//!
//! Tasks also spawn **jobs** on the **workers** of a [`Pool`], wait through [`sync`] and [`time`], and combine
//! their waits through [`future`]. A **plain** kernel has no tasks, and runs once for each [`thread`].
//!
//! This page lists what most kernels need. The rest is listed under its layer: [`tile`], [`pipe`], [`memory`], [`task`](mod@task) and
//! [`raw`], of which each uses only those after it. Their types can be imported from here too, but for the extension points' helpers.
//!
//! Built for the host, the same code runs on a simulator. `gpu-host` launches it on either.

#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(
        allow_internal_unstable,
        asm_experimental_arch,
        auto_traits,
        core_float_math,
        link_llvm_intrinsics,
        negative_impls
    ),
    allow(internal_features)
)]

extern crate self as gpu_executor;
#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod abi;
pub mod cuda_std;
mod halo;
pub mod memory;
pub mod pipe;
pub mod raw;
pub mod strip;
pub mod sync;
pub mod task;
pub mod tile;

pub use float8::{F8E4M3, F8E5M2};
pub use gpu_executor_macros::{Message, Plain, kernel, task};
pub use half::{bf16, f16};
pub use halo::Halo;
pub use heapless;
#[doc(hidden)]
pub use memory::{
    Atomic, AtomicInteger, BlockAtomics, BlockScope, Claimed, ClaimedTile, ColumnMajor, Contiguous, Counter,
    Counters, Cut, DeviceScope, DisjointTiles, EitherOrder, Exchange, ExchangeTile, GlobalTile, Indexed,
    Items, List, Order, OutputTile, Pairing, Published, RowMajor, Run, Scope, SharedScope, TensorOutput,
    TensorTile, ThreadTile, TileIndex, Totals, Uncut, View,
};
#[doc(inline)]
pub use memory::{
    Atomics, ByRows, ByTiles, DisjointSlice, Matrix, Output, OutputTiles, Piece, Region, SharedArray, Slice,
    Staging, Tensor, Tile, TileOrder,
};
#[doc(hidden)]
pub use pipe::{
    AnyStage, Contents, Gathered, Paired, Picked, PickedTile, Row, Side, Slot, Source, Turn, Turns, Value,
};
#[doc(inline)]
pub use pipe::{Pipe, Receiver, Sender, Stage};
#[doc(inline)]
pub use raw::{Element, Float, Lanes, Message, Plain};
#[doc(hidden)]
pub use raw::{Factor, Fields, LaneSafe, LaneValue, Number, Packed, Scalar, unroll};
#[cfg(not(target_arch = "nvptx64"))]
#[doc(inline)]
pub use task::Kernel;
#[doc(hidden)]
pub use task::{
    Aborted, Answer, Backlog, Caller, Full, Job, JoinHandle, Payload, PerThread, Reply, Request, Serve,
    Shared, SpawnerShare, Team, Urgent, Work, Worker, float::GpuFloat, urgent,
};
#[doc(inline)]
pub use task::{
    Group, Pool, Requests, Roles, Share, Spawner, Task, Warp, Warpgroup, float, fmt, future, thread, time,
    yield_now,
};
#[doc(inline)]
pub use tile::{Accumulator, DenseTile, RegisterTile};
#[doc(hidden)]
pub use tile::{
    Columns, Deferred, Fragment, InFlight, Operand, Parcel, Product, RowValues, TwoInFlight, Width,
};
