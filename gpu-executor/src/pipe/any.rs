//! Stages that hold one thing now, and another later.

use core::marker::PhantomData;

use super::{Contents, Filling, Slot, Source, Stage};
use crate::task::{Place, Size};
use crate::{Element, Group, Order, Tile};

/// Room for a stage of up to `BYTES`, whose kind the two ends agree on each time: a union.
///
/// The phases of a fused kernel can so share one ring, and its loader can run ahead from one into the next. A stage that is
/// [cast](Stage::cast) to another kind than it was [filled](Slot::fill_as) with has the same bytes, and anything in the rest.
#[doc(alias = "union")]
pub struct AnyStage<const BYTES: u32>(Place, PhantomData<*const ()>);

/// Contents that an [`AnyStage`] can hold: a [`Tile`], a [`Strip`](crate::strip::Strip), or a pair of these.
///
/// # Safety
///
/// Reading it must be sound whatever its bytes hold. It must not be paired or unfenced, nor have a destructor.
pub unsafe trait AnyBits: Contents {}

// SAFETY: it holds only numbers.
unsafe impl<T: Element, const ROWS: u32, const COLUMNS: u32, O: Order> AnyBits for Tile<T, ROWS, COLUMNS, O> {}

// SAFETY: it holds only its parts.
unsafe impl<A: AnyBits, B: AnyBits> AnyBits for (A, B) {}

// SAFETY: it gives out only contents that fit, and those only through a slot or a stage.
unsafe impl<const BYTES: u32> Contents for AnyStage<BYTES> {
    const SIZE: Size = Size::tiles(BYTES).plus(Size::words(16));
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self(place, PhantomData)
    }
}

impl<const BYTES: u32> AnyStage<BYTES> {
    fn contents<S: AnyBits>(&self) -> S {
        const {
            assert!(
                S::COPY && S::SIZE.tiles <= Self::SIZE.tiles && S::SIZE.words <= Self::SIZE.words,
                "these contents do not fit the `AnyStage`"
            )
        };
        S::at(self.0)
    }
}

struct As<S, F>(F, PhantomData<S>);

// SAFETY: the source keeps to contents that fit, and whatever it leaves can be read.
unsafe impl<const BYTES: u32, S: AnyBits, G, F: Source<S, G>> Source<AnyStage<BYTES>, G> for As<S, F> {
    fn fill_stage(self, stage: &AnyStage<BYTES>, filling: &mut Filling) {
        self.0.fill_stage(&stage.contents(), filling);
    }
}

impl<const BYTES: u32, G: Group> Slot<'_, AnyStage<BYTES>, G> {
    /// [Fills](Self::fill) it as a stage of `S`.
    pub fn fill_as<S: AnyBits>(self, source: impl Source<S, G>) {
        self.fill(As::<S, _>(source, PhantomData));
    }
}

impl<const BYTES: u32> Stage<AnyStage<BYTES>> {
    /// The same stage, as one of `S`.
    pub fn cast<S: AnyBits>(self) -> Stage<S> {
        let contents = self.contents();
        self.holding(contents)
    }
}
