//! The same instructions on the simulator. Only those that take [`Lanes`], or a type's constants, need anything here.

mod lanes;
pub mod shared;
#[cfg(test)]
mod tests;
pub mod wgmma;

pub use gpu_executor_sim::instructions::block::*;
pub use gpu_executor_sim::instructions::{array, atomic, clock, copy, float, global, mbarrier, pair, thread};
pub use gpu_executor_sim::panic_with;
pub use gpu_executor_sim::probe::{depth, note_caller, probe, protect, protect_to_end, stay_joined};
pub use lanes::*;

use super::{Budget, Resources};

pub mod mma {
    use super::Lanes;

    #[inline]
    pub fn multiply(
        format: gpu_executor_abi::Format,
        sums: &mut Lanes<[f32; 4]>,
        a: &Lanes<[u32; 4]>,
        b: &Lanes<[u32; 2]>,
    ) {
        gpu_executor_sim::instructions::mma::multiply(format, &mut sums.0, &a.0, &b.0);
    }
}

pub fn end<R: Resources>() {
    R::end();
    R::finish();
}

pub fn declare<R: Resources>() {
    leave_through(end::<R>);
}

/// Only checks the budget, as naming it does.
pub fn set_registers<B: Budget>() {
    let _ = B::REGISTERS;
}
