//! The handle by which the host launches a kernel.

use core::marker::PhantomData;
use std::string::String;
use std::vec::Vec;

use crate::abi::Shape;
use crate::arch::sim::{self, Failure, Grid};
use crate::arch::{LANES, Resources};
use crate::entry::{Launched, Plan};
use crate::{PerThread, Roles, Shared, header};

/// A kernel that takes the arguments `P`, as returned by a `#[kernel]` function on the host.
///
/// `Mode` is its [`Requests`](crate::Requests) if it is resident, and [`PerThread`] if it is plain.
pub struct Kernel<P, Mode = Launched> {
    image: Image,
    signature: PhantomData<fn(P, Mode)>,
}

/// A kernel without its signature.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Image {
    pub name: &'static str,
    /// Zero for a plain kernel, whose launch decides.
    pub threads: u32,
    pub shared_bytes: u32,
    /// Its PTX, or why the build made none.
    pub ptx: Result<Ptx, &'static str>,
    entry: unsafe fn(&[u32]),
}

/// A kernel's PTX, compressed.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Ptx(pub &'static [u8]);

impl Ptx {
    pub fn text(self) -> String {
        let bytes = lz4_flex::decompress_size_prepended(self.0).expect("the build compressed it");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Tells it from that of every other kernel.
    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }
}

impl<P, Mode> Kernel<P, Mode> {
    /// # Safety
    ///
    /// `ptx` and `entry` must both call `enter` with this `body` and `WARP_REGISTERS`.
    #[doc(hidden)]
    pub unsafe fn new<A, S: Shared, R: Roles, const WARP_REGISTERS: u32>(
        name: &'static str,
        ptx: Result<Ptx, &'static str>,
        entry: unsafe fn(&[u32]),
        _body: impl FnOnce(A, S) -> R,
    ) -> Self {
        let threads = Plan::<S, R, WARP_REGISTERS>::THREADS;
        let shared_bytes = Plan::<S, R, WARP_REGISTERS>::SHARED_BYTES;
        Self { image: Image { name, threads, shared_bytes, ptx, entry }, signature: PhantomData }
    }

    #[doc(hidden)]
    pub fn image(&self) -> Image {
        self.image
    }
}

impl<P> Kernel<P, PerThread> {
    /// # Safety
    ///
    /// `ptx` and `entry` must both call `enter_threads` for a `P`.
    #[doc(hidden)]
    pub unsafe fn plain(
        name: &'static str,
        ptx: Result<Ptx, &'static str>,
        entry: unsafe fn(&[u32]),
    ) -> Self {
        Self {
            image: Image { name, threads: 0, shared_bytes: header::bytes(0), ptx, entry },
            signature: PhantomData,
        }
    }
}

impl<P, Mode> Clone for Kernel<P, Mode> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, Mode> Copy for Kernel<P, Mode> {}

impl Image {
    /// The shape of a launch of a kernel with roles.
    pub fn shape(&self, blocks: u32) -> Shape {
        Shape { blocks: [blocks, 1, 1], threads: [self.threads, 1, 1] }
    }

    /// Runs the kernel to its end on this thread.
    ///
    /// # Safety
    ///
    /// `words` must be as `enter` asks.
    pub unsafe fn simulate(
        self,
        words: Vec<u32>,
        shape: Shape,
        resident: u32,
        seed: u64,
    ) -> Result<(), Failure> {
        let grid = Grid {
            shape,
            resident,
            warps: (self.threads / LANES).max(1),
            shared_bytes: self.shared_bytes,
            seed,
        };
        // SAFETY: the caller's promise, and the grid follows the kernel's plan.
        sim::run(grid, move || unsafe { (self.entry)(&words) })
    }
}
