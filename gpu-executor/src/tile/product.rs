//! Single products, which run while their task does something else.
//!
//! The tensor cores finish products in order, and a task can wait for all but its last so many. So the earlier of two
//! can be awaited alone, if it is certain which that is. [`InFlight::then`] makes it so, by starting the later itself.

use core::marker::PhantomData;

use super::issue::{self, Issue, Reading};
use super::layout::RegistersOf;
use super::layout::Sizes;
use super::{Columns, Operand, RegisterTile, Width};
use crate::raw::arch::wgmma::{self, Registers, Sums};
use crate::task::forms;
use crate::{Factor, Float, Number, Order, Task, View, Warpgroup};

/// An asynchronous MMA: a 64 x `N` product on the tensor cores that has not started. Its result is of `S`. It keeps the stages `H` that it is to read.
///
/// An operand that serves many products, such as the queries of attention, is among them as a `&Stage`. For a long
/// sum of products, an [`Accumulator`](crate::Accumulator) is simpler.
#[must_use = "nothing is multiplied until it is started"]
#[doc(alias("wgmma", "MMA"))]
pub struct Product<const N: u32, H, I, S = f32>
where
    Columns<N>: Width,
{
    sums: Option<RegistersOf<N>>,
    stages: H,
    issue: I,
    /// As [`Reading`] is.
    invariant: PhantomData<fn(H) -> (H, S)>,
}

impl<const N: u32, H> Product<N, H, ()>
where
    Columns<N>: Width,
{
    /// `a` times the transpose of `b`, where `operands` picks both out of `stages`.
    pub fn of<T: Factor, const K: u32, A: Order, B: Order>(
        _: Warpgroup,
        stages: H,
        operands: impl for<'a> FnOnce(&'a H) -> (View<'a, T, 64, K, A>, View<'a, T, N, K, B>),
    ) -> Product<N, H, impl Issue<RegistersOf<N>>, T::Wide> {
        const { assert!(T::BYTES < 4, "a `Product` is for the tensor cores: an `Accumulator` takes `f32`") };
        const { issue::check_depth::<T, K>() };
        let (a, b) = operands(&stages);
        Product {
            sums: None,
            issue: issue::shared::<_, T, N, K, A, B, false>(a, b),
            stages,
            invariant: PhantomData,
        }
    }

    /// The same with `a` in registers.
    pub fn of_registers<T: Float, const K: u32, B: Order>(
        a: Operand<T, K>,
        stages: H,
        b: impl for<'a> FnOnce(&'a H) -> View<'a, T, N, K, B>,
    ) -> Product<N, H, impl Issue<RegistersOf<N>>>
    where
        Columns<K>: Width,
    {
        // In a loop, ptxas would have the next operand made in the registers that this product is still reading, and
        // then wait after every multiply.
        let a = Operand(<Columns<K>>::words(|step| wgmma::copy_operand(a.0.as_ref()[step])), a.1);
        Product { sums: None, issue: issue::registers(a, b(&stages)), stages, invariant: PhantomData }
    }
}

impl<const N: u32, H, I: Issue<RegistersOf<N>>, S: Number> Product<N, H, I, S>
where
    Columns<N>: Width,
{
    /// Has it added to `sums`.
    pub fn onto(self, sums: RegisterTile<N, S>) -> Self {
        Self { sums: Some(sums.into_sums()), ..self }
    }

    /// Starts it. The await never suspends.
    ///
    /// In a state machine it also waits for the result, since registers must not move to memory while they are being
    /// written. So products overlap other work only in a task that has its warpgroup to itself.
    pub fn start(self) -> impl Task<Output = InFlight<N, H, S>> {
        forms::at_once(|in_place| self.issue(in_place))
    }

    #[inline]
    fn issue(self, in_place: bool) -> InFlight<N, H, S> {
        let mut sums = Sums::new(self.sums.unwrap_or_else(Registers::zeroed));
        (self.issue)(&mut sums, self.sums.is_none());
        if !in_place {
            wgmma::wait::<0>();
        }
        InFlight { reading: Reading::new(Some(self.stages)), sums, kind: PhantomData }
    }
}

/// A [`Product`] that the tensor cores are working on. Dropping it waits for them.
#[must_use = "dropping it waits for the result, and throws that away"]
pub struct InFlight<const N: u32, H, S = f32>
where
    Columns<N>: Width,
{
    // Dropped first.
    reading: Reading<H>,
    sums: Sums<RegistersOf<N>>,
    kind: PhantomData<S>,
}

impl<const N: u32, H, S: Number> InFlight<N, H, S>
where
    Columns<N>: Width,
{
    /// Waits for every product that this task has started, lets this one's stages go, and gives its result.
    pub fn finish(mut self) -> RegisterTile<N, S> {
        wgmma::part_schedule::<0>();
        drop(self.reading);
        RegisterTile::of_sums(self.sums.with(|sums| *sums))
    }

    /// [Starts](Product::start) another behind it.
    pub fn then<const M: u32, J>(
        self,
        next: Product<M, J, impl Issue<RegistersOf<M>>, S>,
    ) -> impl Task<Output = TwoInFlight<N, H, M, J, S>>
    where
        Columns<M>: Width,
    {
        forms::at_once(|in_place| TwoInFlight(self, next.issue(in_place)))
    }
}

/// Two products [in flight](InFlight), one behind the other.
#[must_use = "dropping it waits for the results, and throws those away"]
pub struct TwoInFlight<const N: u32, H, const M: u32, J, S = f32>(InFlight<N, H, S>, InFlight<M, J, S>)
where
    Columns<N>: Width,
    Columns<M>: Width;

impl<const N: u32, H, const M: u32, J, S: Number> TwoInFlight<N, H, M, J, S>
where
    Columns<N>: Width,
    Columns<M>: Width,
{
    /// Waits for the first, lets its stages go, and gives its result. The second goes on.
    pub fn finish_first(self) -> (RegisterTile<N, S>, InFlight<M, J, S>) {
        let Self(InFlight { mut reading, mut sums, .. }, second) = self;
        wgmma::wait::<1>();
        let stages = reading.0.take();
        core::mem::forget(reading);
        drop(stages);
        (RegisterTile::of_sums(sums.with(|sums| *sums)), second)
    }
}
