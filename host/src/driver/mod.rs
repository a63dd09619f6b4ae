//! What the runtime needs of a device, from the CUDA driver or from the simulator.

mod control;
pub mod cuda;
mod memory;
pub mod settings;
pub mod sim;

pub use control::{Control, Controls};
pub use memory::{Heap, Memory};
pub use settings::Simulator;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use gpu_executor::abi::Image;
use gpu_executor_abi::{Shape, TensorMap};
use gpu_executor_sim::Lent;

use crate::report::Inspect;
use crate::{Error, Result};

/// The size of a tensor map.
pub const MAP_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device,
    /// Host memory, which the device reaches at the same address.
    Mapped,
}

/// What a GPU's driver says of it. A simulated one has an H100's figures for each SM, but no cache.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Speeds {
    /// An SM's cycles in a second, at its highest clock.
    pub clock: f64,
    /// The bytes that its memory can move in a second.
    pub bandwidth: f64,
    /// The size of L2.
    pub cache_bytes: usize,
}

/// The commands that a stream took while it was capturing, in the driver's own form.
pub type Recording = Arc<dyn Any + Send + Sync>;

/// A time that a stream is to note, in the driver's own form.
pub type Stamp = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each launch an allocation")]
pub enum Command {
    /// Sets `count` elements of `size` bytes, which is 1, 2, 4 or 8, to the low bytes of `bits`.
    Fill {
        address: u64,
        count: usize,
        size: usize,
        bits: u64,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: usize,
    },
    /// The kernel must have been loaded. The first time, this may block until no kernel is running.
    Launch(Launch),
    Replay(Recording),
    /// Notes the time, once all that came before has ended.
    Stamp(Stamp),
    /// Writes 64 bits of mapped memory, once all that came before has ended well and can be seen.
    Signal {
        address: u64,
        value: u64,
    },
}

#[derive(Clone)]
pub struct Launch {
    pub image: Image,
    pub shape: Shape,
    /// Its parameters, which start with those of `control`.
    pub words: Vec<u32>,
    /// The tensor maps that go with them, as many as `image` says.
    pub maps: Vec<Option<TensorMap>>,
    pub control: Arc<dyn Abort>,
    /// Whether its blocks wait for each other. The driver then refuses a grid that cannot all run at once.
    pub is_cooperative: bool,
    /// On the simulator, all the memory that it may use.
    pub lent: Option<Arc<Lent>>,
}

/// A launch's control record, as a driver sees it.
pub trait Abort: Send + Sync {
    fn abort_level(&self) -> u32;

    /// Raises that, and fails the launch with `error` unless it has failed already.
    fn abort(&self, level: u32, error: &Error);
}

/// Runs commands one after another. Different streams run side by side.
pub trait RawStream: Any + Send + Sync {
    /// # Safety
    ///
    /// The memory that the command names must last until a later signal, and nobody else may use it in a
    /// conflicting way until then. A launch's words must be the kernel's parameters.
    unsafe fn enqueue(&self, command: Command) -> Result<()>;

    /// Has later commands wait for all that another stream of this driver has been given.
    fn follow(&self, other: &dyn RawStream) -> Result<()>;

    /// Why it has stopped for good, if it has. It then touches no memory, and gives no signal.
    fn failure(&self) -> Option<Error>;

    /// Records commands from now on, and does not run them.
    fn begin_capture(&self) -> Result<()>;

    /// May block until no kernel is running.
    fn end_capture(&self) -> Result<Recording>;

    /// Its `CUstream`.
    fn handle(&self) -> Option<usize>;
}

pub trait Driver: Any + Send + Sync {
    /// How many blocks are sure to run at once, each on an SM of its own.
    fn processors(&self) -> u32;

    /// One more than the greatest number that an SM can have.
    fn processor_numbers(&self) -> u32;

    /// Whether kernels run with the instructions of sm_80.
    fn is_portable(&self) -> bool;

    /// Whether it has the real unit, which the simulator does not.
    fn has_tma(&self) -> bool {
        false
    }

    /// The most shared memory that a block can have.
    fn shared_bytes(&self) -> u32;

    fn speeds(&self) -> Speeds;

    /// How many blocks of a kernel with roles, which has been loaded, one SM runs at once.
    fn occupancy(&self, image: &Image) -> Result<u32>;

    fn stream(&self) -> Result<Box<dyn RawStream>>;

    fn stamp(&self) -> Result<Stamp>;

    /// The time from one stamp to a later one. A stream must have passed both.
    fn between(&self, start: &Stamp, end: &Stamp) -> Result<Duration>;

    /// Allocates at least one byte, aligned to 128, which every stream can use at once.
    fn allocate(&self, bytes: usize, place: Place) -> Result<u64>;

    /// Freeing mapped memory blocks until no kernel is running.
    ///
    /// # Safety
    ///
    /// This must be an allocation that nothing will touch again.
    unsafe fn free(&self, address: u64, bytes: usize, place: Place);

    /// Sets bytes to zero, and waits until they are.
    ///
    /// # Safety
    ///
    /// They must be device memory that nothing else uses meanwhile.
    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()>;

    /// The bytes of device memory that could still be allocated.
    fn free_bytes(&self) -> Result<u64>;

    /// Hands freed device memory back to the system.
    fn release_unused(&self) -> Result<()>;

    /// Writes a tensor map, and waits until it is there.
    ///
    /// # Safety
    ///
    /// `to` must be `MAP_BYTES` of device memory that nothing uses yet.
    unsafe fn write_map(&self, to: u64, map: TensorMap) -> Result<()>;

    /// Compiles a kernel, which can take seconds, and blocks until no kernel is running.
    fn load(&self, image: &Image) -> Result<()>;

    /// Makes the device current on this thread, as other libraries expect it to be. While the result is kept, the calls
    /// that they make here are legal beside a capture.
    fn enter(&self) -> Result<Box<dyn Any>>;

    /// Ends every kernel by a trap, if there is room to run one. That ruins the context.
    fn trap(&self);

    /// What `Probes::tables` is for a launch with a deadline. The first time, this may block until no kernel is running.
    fn tables(&self) -> Result<u64>;

    fn inspect(&self) -> &dyn Inspect;
}

/// Tells each form in which a kernel is compiled from every other.
pub type Variant = ((usize, usize, usize), bool, bool, u32);

pub fn variant(image: &Image) -> Variant {
    (image.identity(), image.probes.tables != 0, image.probes.log != 0, image.maps)
}

/// One of a driver's own objects, as what it is.
fn own<T: 'static>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("streams and recordings stay with their device")
}
