//! Kinds of stage.

use crate::task::{Place, Size};

/// What a stage can hold: a [`Tile`](crate::Tile), [`Gathered`](crate::Gathered), [`Halo`](crate::Halo), [`Row`](crate::Row),
/// [`Strip`](crate::strip::Strip), [`Parcel`](crate::Parcel), [`SharedArray`](crate::SharedArray), [`AnyStage`](crate::AnyStage) or
/// [`Value`](crate::Value), a tuple of these, or any of that [`Paired`](crate::Paired).
///
/// # Safety
///
/// It must keep to the [`SIZE`](Self::SIZE) bytes at its place, and only a [`Source`](crate::Source) may write there. A
/// receiver's stage lends it, so nothing that reads there may outlive that borrow: it cannot be `Copy` or `Clone`.
#[diagnostic::on_unimplemented(
    message = "a stage cannot hold `{Self}`",
    note = "use `Tile`, `Halo`, `Row`, `Strip`, `Value` or a tuple"
)]
pub unsafe trait Contents: 'static {
    /// What one stage takes of shared memory.
    const SIZE: Size;
    /// Whether several receivers may each have it.
    const COPY: bool;
    #[doc(hidden)]
    const PAIRED: bool = false;
    /// Whether lanes may have copied to it with no proxy fence for the tensor cores, which each receiver must then supply.
    const UNFENCED: bool = false;
    /// Whether it holds a value with a destructor.
    const DROPS: bool = false;

    /// The handle to the stage at this place.
    fn at(place: Place) -> Self;

    /// Drops such values.
    ///
    /// # Safety
    ///
    /// It must be filled, and nobody may take its values before or after. All warps of the task must call it.
    unsafe fn discard(&self) {}
}

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        // SAFETY: each part keeps to its own place.
        unsafe impl<$($type: Contents),*> Contents for ($($type,)*) {
            const SIZE: Size = Size::ZERO $(.plus($type::SIZE))*;
            const COPY: bool = true $(&& $type::COPY)*;
            const PAIRED: bool = false $(|| $type::PAIRED)*;
            const UNFENCED: bool = false $(|| $type::UNFENCED)*;
            const DROPS: bool = false $(|| $type::DROPS)*;

            fn at(mut place: Place) -> Self {
                ($($type::at(place.advance($type::SIZE)),)*)
            }

            unsafe fn discard(&self) {
                // SAFETY: the caller's promise.
                unsafe { $(self.$index.discard();)* }
            }
        }
    };
}

crate::raw::message::for_tuples!(tuple);
