//! [`OutputPatches`] as a method of an [`Output`].

use crate::strip::OutputPatches;
use crate::{Float, Output, Share};

impl<T: Float> Output<T> {
    /// See [`OutputPatches::deal`].
    #[track_caller]
    pub fn deal_patches(self, transposed: bool) -> Share<OutputPatches<T>> {
        OutputPatches::deal(self, transposed)
    }
}
