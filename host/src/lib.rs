//! Runs `gpu-executor` kernels from async Rust, on a GPU or on the simulator.
//!
//! There are two ways to run one. [`Device::launch`] gives a lazy [`DeviceOp`], which composes with others and
//! runs on a stream. [`Device::resident`] keeps it on the GPU, to be called like a service with no launch on
//! the way. Both work under any async runtime, and with none.
//!
//! The runtime, not a future, owns whatever the GPU may still touch. So dropping or forgetting any future
//! here is safe and never waits for the device, and later work on the same buffers waits its turn.

// Each of these uses only those before it: error, sync, report, driver, runtime, device, op, buffer, argument, launch,
// resident, debug.

/// Calls a macro for each size of tuple, with three type names and an index for each field.
macro_rules! each_tuple {
    ($apply:ident) => {
        each_tuple!($apply [] A0 B0 C0 0 A1 B1 C1 1 A2 B2 C2 2 A3 B3 C3 3 A4 B4 C4 4 A5 B5 C5 5 A6 B6 C6 6
            A7 B7 C7 7 A8 B8 C8 8 A9 B9 C9 9 A10 B10 C10 10 A11 B11 C11 11);
    };
    ($apply:ident [$($done:tt)*]) => {};
    ($apply:ident [$($done:tt)*] $a:ident $b:ident $c:ident $index:tt $($rest:tt)*) => {
        $apply!($($done)* $a $b $c $index);
        each_tuple!($apply [$($done)* $a $b $c $index] $($rest)*);
    };
}

mod argument;
mod buffer;
mod debug;
mod device;
mod driver;
mod error;
mod launch;
mod op;
mod report;
mod resident;
mod runtime;
mod sync;

#[doc(hidden)]
pub use argument::{AnyArgument, Dynamic, Signature};
pub use argument::{
    Argument, BacklogBuffer, CountersBuffer, ExchangeBuffer, ListBuffer, Partition, RelayBuffer, Rows,
    TensorView, Window,
};
pub use buffer::{Buffer, Layout, Numeric, Real};
pub use debug::{SeedFailure, Trace, Tracing, for_each_seed};
pub use device::{Backend, Device};
pub use driver::{Simulator, Speeds};
pub use error::{Cause, Error, Hang, HungTask, Panic, Result};
pub use launch::{AutoGrid, Context, Grid, Input, Inputs, Instances, LaunchConfig, Launchable, PerTile};
pub use op::{
    DeviceFuture, DeviceOp, Graph, Policy, Sequence, SharedOp, Stream, Zip, is_issued, sequence, value,
};
pub use report::Timeline;
pub use resident::{DevicePool, Lease, Replies, Resident, Serving, Statistics};
