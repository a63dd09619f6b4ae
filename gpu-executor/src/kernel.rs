//! The handle by which the host launches a kernel.

use core::marker::PhantomData;
use std::string::String;
use std::vec::Vec;

use crate::abi::probe::Probes;
use crate::abi::{Part, Shape};
use crate::arch::sim::{self, Failure, Grid, Options};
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
    /// How many of its warps are in warpgroups, which come first.
    pub grouped_warps: u32,
    pub shared_bytes: u32,
    /// Whether its blocks run in pairs.
    pub paired: bool,
    /// Its PTX, or why the build made none.
    pub ptx: Result<Ptx, &'static str>,
    /// None are live unless the host says so for a launch.
    pub probes: Probes,
    entry: unsafe fn(&[u32]),
    /// Its `#[shared]` parameters as one pattern, and what makes parts of that.
    shared: (&'static str, fn(&str) -> Vec<Part>),
}

/// A kernel's PTX, compressed.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Ptx(pub &'static [u8]);

impl Ptx {
    pub fn text(self) -> String {
        let bytes = miniz_oxide::inflate::decompress_to_vec(self.0).expect("the build compressed it");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// What the GPU's build made of a kernel. The two builds compile the same text, but not under the same `cfg`s.
#[doc(hidden)]
pub trait GpuBuild {
    const NAME: &str;
    /// Its threads, bytes of shared memory, warps in warpgroups, and whether it is paired. `None` if there is no GPU code.
    const RESOURCES: Option<[u32; 4]>;
}

/// Fails the host's build unless it would launch the kernel as the GPU's expects.
const fn check_same<B: GpuBuild>(host: [u32; 4]) {
    const WHAT: [&str; 4] =
        [" threads", " bytes of shared memory", " warps in warpgroups", " partner blocks"];
    let (Some(gpu), mut at) = (B::RESOURCES, 0) else { return };
    while at < WHAT.len() {
        if host[at] != gpu[at] {
            const_panic::concat_panic!(
                "the kernel `", display: B::NAME, "` has ", host[at], display: WHAT[at], " in the host's build, and ",
                gpu[at], " in the GPU's: its roles and `#[shared]` parameters must not depend on a `cfg`"
            );
        }
        at += 1;
    }
}

const fn agreed<B: GpuBuild, R: Resources>() -> [u32; 4] {
    let host = [R::THREADS, R::SHARED_BYTES, R::GROUPED_WARPS, R::PAIRED as u32];
    check_same::<B>(host);
    host
}

impl<P, Mode> Kernel<P, Mode> {
    /// # Safety
    ///
    /// `ptx` and `entry` must both call `enter` with this `body` and `WARP_REGISTERS`.
    #[doc(hidden)]
    pub unsafe fn new<B: GpuBuild, A, S: Shared, R: Roles, const WARP_REGISTERS: u32>(
        pattern: &'static str,
        ptx: Result<Ptx, &'static str>,
        entry: unsafe fn(&[u32]),
        _body: impl FnOnce(A, S) -> R,
    ) -> Self {
        let [threads, shared_bytes, grouped_warps, paired] =
            const { agreed::<B, Plan<S, R, WARP_REGISTERS>>() };
        let parts = |pattern: &str| {
            let mut parts = Vec::new();
            S::describe(pattern, Plan::<S, R, WARP_REGISTERS>::FIRST, &mut parts);
            parts
        };
        let image = Image {
            threads,
            grouped_warps,
            shared_bytes,
            paired: paired != 0,
            shared: (pattern, parts),
            ..Image::plain(B::NAME, ptx, entry)
        };
        Self { image, signature: PhantomData }
    }

    /// The name of its function.
    pub fn name(&self) -> &'static str {
        self.image.name
    }

    /// The shared memory that each of its blocks needs.
    pub fn shared_bytes(&self) -> u32 {
        self.image.shared_bytes
    }

    /// Why the build made no GPU code for it, and how to mend that. It then runs on the simulator alone.
    pub fn lack_of_code(&self) -> Option<&'static str> {
        self.image.ptx.err()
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
    pub unsafe fn plain<B: GpuBuild>(ptx: Result<Ptx, &'static str>, entry: unsafe fn(&[u32])) -> Self {
        const { check_same::<B>([0, header::bytes(0), 0, 0]) };
        Self { image: Image::plain(B::NAME, ptx, entry), signature: PhantomData }
    }
}

impl<P, Mode> Clone for Kernel<P, Mode> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, Mode> Copy for Kernel<P, Mode> {}

impl Image {
    fn plain(name: &'static str, ptx: Result<Ptx, &'static str>, entry: unsafe fn(&[u32])) -> Self {
        let (shared_bytes, probes) = (header::bytes(0), Probes::default());
        Self {
            name,
            threads: 0,
            grouped_warps: 0,
            shared_bytes,
            paired: false,
            ptx,
            probes,
            entry,
            shared: ("", |_| Vec::new()),
        }
    }

    /// What its shared memory holds.
    pub fn parts(&self) -> Vec<Part> {
        (self.shared.1)(self.shared.0)
    }

    /// Tells it from every other kernel.
    pub fn identity(&self) -> (usize, usize, usize) {
        (self.ptx.map_or(0, |ptx| ptx.0.as_ptr().addr()), self.entry as usize, self.name.as_ptr().addr())
    }

    /// The shape of a launch of a kernel with roles.
    pub fn shape(&self, blocks: u32) -> Shape {
        Shape { blocks: [blocks, 1, 1], threads: [self.threads, 1, 1] }
    }

    /// Runs the kernel to its end on this thread.
    ///
    /// # Safety
    ///
    /// `words` must be as `enter` asks.
    pub unsafe fn simulate(self, words: Vec<u32>, shape: Shape, options: Options) -> Result<(), Failure> {
        let grid = Grid {
            shape,
            warps: (self.threads / LANES).max(1),
            has_roles: self.threads > 0,
            paired: self.paired && !options.portable,
            shared_bytes: self.shared_bytes,
            control: u64::from(words[1]) << 32 | u64::from(words[0]),
            probes: self.probes,
        };
        // SAFETY: the caller's promise, and the grid follows the kernel's plan.
        sim::run(grid, options, &self.parts(), move || unsafe { (self.entry)(&words) })
    }
}
