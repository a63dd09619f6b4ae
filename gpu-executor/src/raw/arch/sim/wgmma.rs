//! The tensor cores, for a warpgroup.

use core::cell::RefCell;
use std::boxed::Box;
use std::rc::Rc;

use gpu_executor_sim::instructions::wgmma::{self as sim, Source};
pub use sim::{commit, fence};

use super::{Lanes, per_lane};
use crate::raw::arch::{Multiply, Step};

trait Sealed {}

impl<const N: usize> Sealed for [Lanes<f32>; N] {}

/// A lane's `N / 2` values of an accumulator, for an `N` that is a multiple of 8, up to 256.
#[allow(private_bounds)]
pub trait Registers: Sealed + Copy + AsRef<[Lanes<f32>]> + AsMut<[Lanes<f32>]> + 'static {
    #[doc(hidden)]
    fn zeroed() -> Self;
    #[doc(hidden)]
    fn each_block(f: impl FnMut(usize));
}

impl<const LEN: usize> Registers for [Lanes<f32>; LEN] {
    fn zeroed() -> Self {
        [per_lane(|_| 0.0); LEN]
    }

    fn each_block(f: impl FnMut(usize)) {
        (0..LEN / 4).for_each(f);
    }
}

/// Registers that MMAs in flight may be writing. Each of those holds a reference.
pub struct Sums<R>(Rc<RefCell<Plain<R>>>);

struct Plain<R>(R);

impl<R: Registers> AsMut<[[f32; 32]]> for Plain<R> {
    fn as_mut(&mut self) -> &mut [[f32; 32]] {
        // SAFETY: `Lanes` is a transparent array of 32.
        unsafe { &mut *(core::ptr::from_mut(self.0.as_mut()) as *mut [[f32; 32]]) }
    }
}

impl<R: Registers> Sums<R> {
    pub(crate) fn new(registers: R) -> Self {
        Self(Rc::new(RefCell::new(Plain(registers))))
    }

    pub(crate) fn multiply<M: Multiply>(&mut self, a: u64, b: u64, _: Step) {
        self.start::<M>(Source::Shared(a, M::A_TRANSPOSED), b);
    }

    pub(crate) fn multiply_registers<M: Multiply>(&mut self, a: Lanes<[u32; 4]>, b: u64) {
        self.start::<M>(Source::Registers(Box::new(a.0)), b);
    }

    fn start<M: Multiply>(&mut self, a: Source, b: u64) {
        sim::start(self.0.clone(), M::FORMAT, (a, (b, M::B_TRANSPOSED)), M::IN_QUADRANTS);
    }

    pub(crate) fn with<T>(&mut self, f: impl FnOnce(&mut R) -> T) -> T {
        f(&mut Rc::get_mut(&mut self.0)
            .expect("accumulators were used while an MMA was writing them")
            .get_mut()
            .0)
    }
}

pub fn pin(_: &mut Lanes<[u32; 4]>) {}

pub fn part_schedule<const KIND: u32>() {}

pub fn copy_operand(words: Lanes<[u32; 4]>) -> Lanes<[u32; 4]> {
    words
}

pub fn wait<const PENDING: usize>() {
    sim::wait(PENDING);
}
