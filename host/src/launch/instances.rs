//! Which of a kernel's instances runs: the fastest, if that has been found out, and otherwise the first that fits.

use std::hash::{DefaultHasher, Hash, Hasher};

use gpu_executor::Kernel;

use crate::Result;
use crate::argument::shapes;
use crate::error::invalid;
use crate::runtime::Runtime;
use crate::sync::lock;

/// One [`Kernel`], or several instances of one in a `Vec`, an array or a slice.
pub trait Instances<P, Mode>: Send + Sync {
    #[doc(hidden)]
    fn all(&self) -> &[Kernel<P, Mode>];
}

impl<P, Mode> Instances<P, Mode> for Kernel<P, Mode> {
    fn all(&self) -> &[Self] {
        std::slice::from_ref(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<P, Mode, $($generics)*> Instances<P, Mode> for $type {
            fn all(&self) -> &[Kernel<P, Mode>] {
                self
            }
        }
    )*};
}

lists! {
    [] Vec<Kernel<P, Mode>>;
    [] &Vec<Kernel<P, Mode>>;
    [] &[Kernel<P, Mode>];
    [const N: usize] [Kernel<P, Mode>; N];
}

/// `words` are those of the arguments, and `layouts` the encoder's.
pub(crate) fn pick<P, M>(
    runtime: &Runtime,
    all: &[Kernel<P, M>],
    words: &[u32],
    layouts: u64,
) -> Result<Kernel<P, M>> {
    let [earlier @ .., last] = all else {
        return invalid("the kernel has no instance with these generic arguments");
    };
    if earlier.is_empty() {
        return fits(runtime, last, words).map(|()| *last);
    }
    let fastest = lock(&runtime.fastest).get(&key(all, words, layouts)).copied();
    let remembered = all.iter().filter(|kernel| Some(kernel.image().identity()) == fastest);
    match remembered.chain(earlier).find(|kernel| fits(runtime, kernel, words).is_ok()) {
        Some(kernel) => Ok(*kernel),
        None => fits(runtime, last, words).map(|()| *last),
    }
}

pub(super) fn fits<P, M>(runtime: &Runtime, kernel: &Kernel<P, M>, words: &[u32]) -> Result<()> {
    shapes::check(&kernel.image(), words).and_then(|()| runtime.check_room(&kernel.image()))
}

pub(super) fn key<P, M>(all: &[Kernel<P, M>], words: &[u32], layouts: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    all.iter().for_each(|kernel| kernel.image().identity().hash(&mut hasher));
    all.iter()
        .take(1)
        .flat_map(|first| shapes::integers(&first.image(), words))
        .for_each(|value| value.hash(&mut hasher));
    layouts.hash(&mut hasher);
    hasher.finish()
}
