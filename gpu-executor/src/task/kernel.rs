//! The handle by which the host launches a kernel.

use core::any::TypeId;
use core::marker::PhantomData;
use std::string::String;
use std::vec::Vec;

use gpu_executor_abi::parts::Part;
use gpu_executor_abi::probe::Probes;
use gpu_executor_abi::{Parameter, Shape};
use gpu_executor_sim::{Failure, Grid, Options};

use crate::raw::arch::{LANES, Resources};
use crate::task::entry::Launched;
use crate::task::plain::{ThreadShared, Threads};
use crate::task::plan::{Instance, Plan};
use crate::task::shape::Declared;
use crate::{Message, PerThread, Roles, Shared};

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
    /// Whether its blocks run in clusters of two.
    pub paired: bool,
    /// Its PTX, or why the build made none.
    pub ptx: Result<Ptx, &'static str>,
    /// None are live unless the host says so for a launch.
    pub probes: Probes,
    /// How many tensor maps a launch has among its parameters. None, unless it is on another library's stream.
    pub maps: u32,
    /// The integers that stand in shapes, and then the arguments that have one.
    pub shapes: &'static [Declared],
    pub parameters: &'static [Parameter],
    entry: unsafe fn(&[u32]),
    /// Of its mode, and of what the host supplies for its arguments.
    signature: TypeId,
    generics: &'static [(&'static str, Generic)],
    parts: fn() -> Vec<Part>,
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

/// The value of a generic parameter.
#[derive(Clone, Copy, PartialEq)]
#[doc(hidden)]
pub enum Generic {
    Type(TypeId),
    Constant(i128),
}

/// What the host's build knows of a kernel. The two builds compile the same text, but not under the same `cfg`s.
#[doc(hidden)]
pub trait Built: Instance {
    const GENERICS: &[(&str, Generic)];
    const SHAPES: &[Declared];
    const PARAMETERS: &[Parameter];
    /// Its `#[shared]` parameters as one pattern.
    const PATTERN: &str;
    /// Its PTX, or why the build made none. With that come its threads, bytes of shared memory, warps in warpgroups, and
    /// whether it is paired.
    const GPU: Result<(Ptx, [u32; 4]), &str>;
}

/// Fails the host's build unless it would launch the kernel as the GPU's expects.
const fn check_same<B: Built>(host: [u32; 4]) {
    const WHAT: [&str; 4] =
        [" threads", " bytes of shared memory", " warps in warpgroups", " partner blocks"];
    let (Ok((_, gpu)), mut at) = (B::GPU, 0) else { return };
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

const fn agreed<B: Built, R: Resources>() -> [u32; 4] {
    let host = [R::THREADS, R::SHARED_BYTES, R::GROUPED_WARPS, R::PAIRED as u32];
    check_same::<B>(host);
    host
}

impl<P: Message, Mode: 'static> Kernel<P, Mode> {
    /// If it has this signature. `#[kernel]` cannot tell that from the text, in which a name can mean two things.
    #[doc(hidden)]
    pub fn of(image: Image) -> Option<Self> {
        (image.signature == TypeId::of::<(Mode, P::Wire)>()).then_some(Self { image, signature: PhantomData })
    }

    #[doc(hidden)]
    pub fn of_own(image: Image) -> Self {
        Self::of(image)
            .expect("a kernel's signature means other types inside it: do not use names that start with `__`")
    }
}

impl<P, Mode> Kernel<P, Mode> {
    /// The name of its function. That of an instance is followed by its generic arguments, as in `gemm_bf16_256`.
    pub fn name(&self) -> &'static str {
        self.image.name
    }

    /// The value that this instance has for a const parameter. A `bool` is 0 or 1.
    ///
    /// # Panics
    ///
    /// If the kernel has no such parameter, or the value is no `T`.
    #[track_caller]
    pub fn constant<T: TryFrom<i128>>(&self, parameter: &str) -> T {
        let value = match self.generic(parameter) {
            Generic::Constant(value) => value.try_into().ok(),
            Generic::Type(_) => None,
        };
        value.unwrap_or_else(|| {
            panic!("`{parameter}` of `{}` is no `{}`", self.name(), core::any::type_name::<T>())
        })
    }

    /// Whether this instance has `T` for a type parameter.
    ///
    /// # Panics
    ///
    /// If the kernel has no such parameter.
    #[track_caller]
    pub fn has_type<T: 'static>(&self, parameter: &str) -> bool {
        self.generic(parameter) == Generic::Type(TypeId::of::<T>())
    }

    #[track_caller]
    fn generic(&self, parameter: &str) -> Generic {
        let Some(&(_, value)) = self.image.generics.iter().find(|(name, _)| *name == parameter) else {
            panic!("`{}` has no generic parameter `{parameter}`", self.name())
        };
        value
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

impl<P, Mode> Clone for Kernel<P, Mode> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, Mode> Copy for Kernel<P, Mode> {}

impl Image {
    /// # Safety
    ///
    /// `entry` and the PTX of `B` must both call `enter` with `B` and this `body`.
    pub unsafe fn with_roles<B: Built, Mode: 'static, P: Message, S: Shared, R: Roles>(
        entry: unsafe fn(&[u32]),
        _body: impl FnOnce((Mode, P), S) -> R,
    ) -> Self {
        let parts = || {
            let mut parts = Vec::new();
            S::describe(B::PATTERN, Plan::<B, S, R>::FIRST, &mut parts);
            parts
        };
        Self::new::<B, (Mode, P::Wire)>(const { agreed::<B, Plan<B, S, R>>() }, entry, parts)
    }

    /// # Safety
    ///
    /// `entry` and the PTX of `B` must both call `enter_threads` with this `body`.
    pub unsafe fn plain<B: Built, P: Message, S: ThreadShared>(
        entry: unsafe fn(&[u32]),
        _body: impl FnOnce(P, S),
    ) -> Self {
        Self::new::<B, (PerThread, P::Wire)>(const { agreed::<B, Threads<B, S>>() }, entry, Vec::new)
    }

    fn new<B: Built, Signature: 'static>(
        resources: [u32; 4],
        entry: unsafe fn(&[u32]),
        parts: fn() -> Vec<Part>,
    ) -> Self {
        let ([threads, shared_bytes, grouped_warps, paired], probes) = (resources, Probes::default());
        let (name, generics, ptx) = (B::NAME, B::GENERICS, B::GPU.map(|(ptx, _)| ptx));
        Self {
            name,
            threads,
            grouped_warps,
            shared_bytes,
            paired: paired != 0,
            ptx,
            probes,
            maps: 0,
            shapes: B::SHAPES,
            parameters: B::PARAMETERS,
            entry,
            signature: TypeId::of::<Signature>(),
            generics,
            parts,
        }
    }

    pub fn with_maps(self, maps: u32) -> Self {
        Self { maps, ..self }
    }

    /// What its shared memory holds.
    pub fn parts(&self) -> Vec<Part> {
        (self.parts)()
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
        gpu_executor_sim::run(grid, options, &self.parts(), move || unsafe { (self.entry)(&words) })
    }
}
