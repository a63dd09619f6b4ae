//! The tensor cores for each warp by itself, where 64 rows would be mostly padding.
//!
//! The **fragments** are those of PTX's `mma.m16n8k16`. Of each 8 x 8 block, lane `l` of a warp has the pair in row `l / 4`, from column
//! `l % 4 * 2` on.

use bytemuck::cast;

use crate::raw::arch::{self, Lanes, mma, shared};
use crate::{Float, Packed, View};

impl<T: Float, const ROWS: u32, const COLUMNS: u32> View<'_, T, ROWS, COLUMNS> {
    /// Reads four blocks of 8 x 8 as fragments, or their transposes, in each warp. Lane `l` names row `l % 8` of block `l / 8`: by
    /// a row of the view, and a column that is rounded down to a multiple of 8. Both wrap around.
    #[doc(alias = "ldmatrix")]
    pub fn load_blocks(self, at: Lanes<(u32, u32)>, is_transposed: bool) -> Lanes<[Packed<T>; 4]> {
        const {
            assert!(
                T::BYTES == 2 && COLUMNS.is_multiple_of(8),
                "blocks are of `bf16` or `f16`, in a view with a multiple of 8 columns"
            )
        };
        let addresses = arch::per_lane(|lane| {
            let (row, column) = *at.at(lane);
            self.address(row % ROWS, column % COLUMNS / 8 * 8)
        });
        let words = shared::load_matrices(&addresses, is_transposed);
        arch::per_lane(|lane| cast(*words.at(lane)))
    }
}

impl Lanes<[f32; 4]> {
    /// Adds `a` times the transpose of `b` to these 16 x 8 sums, in each warp. They are an upper and a lower block. `a` has an upper
    /// and a lower block on the left, and then on the right. `b` has a left and a right one.
    #[doc(alias = "mma.sync")]
    #[must_use]
    pub fn mma<T: Float>(mut self, a: Lanes<[Packed<T>; 4]>, b: Lanes<[Packed<T>; 2]>) -> Self {
        const { assert!(T::BYTES == 2, "a warp multiplies `bf16` or `f16`") };
        let (a, b) = (arch::per_lane(|lane| cast(*a.at(lane))), arch::per_lane(|lane| cast(*b.at(lane))));
        mma::multiply(T::FORMAT, &mut self, &a, &b);
        self
    }
}
