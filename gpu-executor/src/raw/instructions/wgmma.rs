//! `wgmma`: the tensor cores for a warpgroup, which add the product of 64 rows of 32 bytes and N such rows to an accumulator in
//! its registers. Operands of 8 bits lie in shared memory, and are not transposed.
//!
//! A descriptor comes from [`View::descriptors`](crate::memory::View::descriptors).
//!
//! # Safety
//!
//! All four warps call each function together. [`fence`] comes before the first MMA of a group. Until a group has been waited
//! for, its operands must not change, and its accumulator must not be moved, dropped or used but by further MMAs.

pub use crate::raw::arch::wgmma::{Registers, Sums as Accumulator};
use crate::raw::arch::{Lanes, wgmma};
pub use crate::raw::arch::{Multiply, Step};

instructions! {
    /// `wgmma.fence`: orders earlier accesses to registers before the MMAs that follow.
    fn fence() = wgmma::fence;
    /// `wgmma.mma_async`: starts to add `a` times the transpose of `b`, which are descriptors.
    fn multiply[M: Multiply, R: Registers](accumulator: &mut Accumulator<R>, a: u64, b: u64, step: Step) =
        Accumulator::multiply::<M>;
    /// The same with `a` in registers.
    fn multiply_registers[M: Multiply, R: Registers](accumulator: &mut Accumulator<R>, a: Lanes<[u32; 4]>, b: u64) =
        Accumulator::multiply_registers::<M>;
    /// `wgmma.commit_group`: makes the MMAs started since the last call one group.
    fn commit() = wgmma::commit;
    /// `wgmma.wait_group`: waits for all but the last `PENDING` groups.
    fn wait[const PENDING: usize]() = wgmma::wait::<PENDING>;
    /// An accumulator that starts with these values. Its type is an array of `N / 2` `Lanes<f32>`.
    fn accumulator[R: Registers](values: R) -> Accumulator<R> = Accumulator::new;
    /// The values of an accumulator.
    fn values[R: Registers](accumulator: &mut Accumulator<R>) -> R =
        |accumulator: &mut Accumulator<R>| accumulator.with(|values| *values);
}
