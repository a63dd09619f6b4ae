//! A shared array as a stage.

use crate::memory::array::Writing;
use crate::memory::{Items, SharedArray};
use crate::pipe::Filling;
use crate::task::{Place, Size};
use crate::{Contents, Group, Plain, Source};

// SAFETY: through a shared borrow it only reads its own bytes.
unsafe impl<T: Plain, const N: u32, G: Group> Contents for SharedArray<T, N, G> {
    const SIZE: Size = Self::ROOM;
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self::new(place)
    }
}

// SAFETY: the lanes write every element, and start no copy.
unsafe impl<T: Plain, const N: u32, G: Group, I: Items<T, N, G>> Source<SharedArray<T, N, G>, G> for I {
    fn fill_stage(self, array: &SharedArray<T, N, G>, _: &mut Filling) {
        self.write(Writing(array));
    }
}
