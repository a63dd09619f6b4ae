//! A token's vector takes two rows: its values rounded to `bf16`, and what that has left out.
//!
//! The tensor cores have the rows to spare. With one, thirty layers of rounding put logits off by over 2%.

use gpu_executor::strip::Patch;
use gpu_executor::{Float, Warpgroup, bf16};

pub fn remainder(x: f32) -> f32 {
    x - bf16::narrow(x).widen()
}

/// What to send for values that both rows have.
pub fn split(group: Warpgroup, values: Patch) -> Patch {
    let rows = Patch::places(group).zip(values.lanes());
    Patch::from_lanes(
        group,
        rows.map(|((row, _), [x, y])| if row % 2 == 0 { [x, y] } else { [remainder(x), remainder(y)] }),
    )
}

/// Gives both rows the sum of their products.
pub fn join(sums: Patch) -> Patch {
    sums.zip(sums.swap_rows(), |a, b| a + b)
}
