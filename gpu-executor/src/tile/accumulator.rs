//! Sums of products of shared tiles.

use core::marker::PhantomData;

use gpu_executor_macros::task;

use super::issue::{self, Reading};
use super::layout::RegistersOf;
use super::{Columns, Operand, RegisterTile, Width, exact, quadrants};
use crate::raw::arch::wgmma::{self, Sums};
use crate::raw::arch::{self, Format};
use crate::task::forms;
use crate::{Factor, Float, Order, Staging, Task, View, Warpgroup};

/// An MMA's accumulator: a 64 x `N` sum of products of `T`, kept in `f32`, or for `i8` in `i32`. `N` is a multiple of 8, up to 256.
///
/// The tensor cores work in the background, so the accumulator keeps the stages `H` that they are
/// reading, and lets them go when it can. Dropping it waits for them.
#[doc(alias("wgmma", "MMA"))]
pub struct Accumulator<T, const N: u32, H, const STAGED: bool = false>
where
    Columns<N>: Width,
{
    // Dropped first.
    reading: Reading<H>,
    sums: Sums<RegistersOf<N>>,
    kind: PhantomData<T>,
}

impl<T: Factor, const N: u32, H> Accumulator<T, N, H>
where
    Columns<N>: Width,
{
    /// A sum of nothing.
    pub fn new(group: Warpgroup) -> Self {
        Self::zeros(group)
    }

    /// One that starts from these `sums`.
    pub fn onto(sums: RegisterTile<N, T::Wide>) -> Self {
        const { assert!(T::BYTES < 4, "only the tensor cores add onto a register tile") };
        Self { reading: Reading::new(None), sums: Sums::new(sums.into_sums()), kind: PhantomData }
    }

    /// [`mma`](Self::mma) with `a` in registers, so that the result of one product can go on into the next.
    pub fn mma_registers<const K: u32, B: Order>(
        &mut self,
        a: Operand<T, K>,
        stages: H,
        b: impl for<'a> FnOnce(&'a H) -> View<'a, T, N, K, B>,
    ) -> impl Task<Output = ()>
    where
        T: Float,
        Columns<K>: Width,
    {
        issue::registers(a, b(&stages))(&mut self.sums, false);
        self.keep(stages);
        settled()
    }

    /// Waits for the last multiply, and gives the sums.
    pub fn finish(self) -> RegisterTile<N, T::Wide> {
        RegisterTile::of_sums(self.into_sums())
    }
}

impl<T: Float, const N: u32, Both, Own> Accumulator<T, N, (Both, Own)>
where
    Columns<N>: Width,
{
    /// Two [`mma`](Self::mma)s that share a stage: one with `both` and `first`, and one with `both` and what `second` gives. `operands` is told
    /// which it is for. That suits operands whose stages differ in depth.
    ///
    /// If `second` gives `None` so does this, and only the first has been added. Cancelling it may leave that so too.
    #[task]
    pub async fn mma_twice<const K: u32>(
        &mut self,
        (both, first): (Both, Own),
        second: impl Task<Output = Option<Own>>,
        operands: impl for<'a> Fn(&'a Both, &'a Own, u32) -> (View<'a, T, 64, K>, View<'a, T, N, K>),
    ) -> Option<()> {
        const { assert!(T::BYTES == 2 && K.is_multiple_of(16), "it sums over a multiple of 16 `bf16` or `f16`") };
        let (a, b) = operands(&both, &first, 0);
        issue::shared::<_, T, N, K, _, _, false>(a, b)(&mut self.sums, false);
        wgmma::wait::<1>();
        let (both, own) = self.reading.0.insert((both, first));
        settled().await;
        let second = second.await?;
        let (a, b) = operands(both, &second, 1);
        issue::shared::<_, T, N, K, _, _, false>(a, b)(&mut self.sums, false);
        wgmma::wait::<1>();
        *own = second;
        settled().await;
        Some(())
    }
}

impl<T: Factor, const N: u32, H> Accumulator<T, N, H, true>
where
    Columns<N>: Width,
{
    /// A sum of nothing, which needs a [`Staging`] to [finish](Self::finish_staged).
    ///
    /// On the portable path its MMAs load little over half as much from shared memory, and the warps swap sums at the
    /// end. That pays for a long sum. On Hopper, and unless `T` has 16 bits and `N` is a multiple of 64,
    /// it is the same as [`new`](Self::new).
    pub fn staged(group: Warpgroup) -> Self {
        Self::zeros(group)
    }

    /// Waits for the last multiply, and gives the sums.
    pub fn finish_staged<const BOXES: u32>(self, staging: &mut Staging<BOXES>) -> RegisterTile<N, T::Wide> {
        let mut sums = self.into_sums();
        if const { quadrants::suit::<T>(N) } && arch::is_portable() {
            // Lanes do the stores there, so none is under way in the background.
            quadrants::gather(&mut sums, staging.address);
        }
        RegisterTile::of_sums(sums)
    }
}

impl<T: Factor, const N: u32, H, const STAGED: bool> Accumulator<T, N, H, STAGED>
where
    Columns<N>: Width,
{
    fn zeros(group: Warpgroup) -> Self {
        Self {
            reading: Reading::new(None),
            sums: Sums::new(RegisterTile::<N>::zeros(group).0),
            kind: PhantomData,
        }
    }

    /// Adds `a` times the transpose of `b`, where `operands` picks both out of `stages`.
    ///
    /// All but `f32` go to the tensor cores, and `stages` are kept until the next call has started: the
    /// pipe needs two at least. `f32` is multiplied exactly, by the lanes.
    ///
    /// The call starts the MMA, and the await never suspends. In place it does nothing. In a state
    /// machine it waits, since registers must not move to memory while they are being written.
    pub fn mma<const K: u32, A: Order, B: Order>(
        &mut self,
        stages: H,
        operands: impl for<'a> FnOnce(&'a H) -> (View<'a, T, 64, K, A>, View<'a, T, N, K, B>),
    ) -> impl Task<Output = ()> {
        const { issue::check_depth::<T, K>() };
        let (a, b) = operands(&stages);
        if const { matches!(T::FORMAT, Format::F32) } {
            if self.reading.0.is_some() {
                self.reading = Reading::new(None);
            }
            self.sums.with(|sums| exact::multiply(sums, a, b));
        } else {
            issue::shared::<_, T, N, K, A, B, STAGED>(a, b)(&mut self.sums, false);
            self.keep(stages);
        }
        settled()
    }

    fn keep(&mut self, stages: H) {
        wgmma::wait::<1>();
        self.reading.0 = Some(stages);
        if arch::is_portable() {
            // The MMA has ended. A pipe of two stages would otherwise load nothing during the next.
            self.reading = Reading::new(None);
        }
    }

    fn into_sums(mut self) -> RegistersOf<N> {
        drop(self.reading);
        let mut sums = self.sums.with(|sums| *sums);
        if const { matches!(T::FORMAT, Format::F32) } {
            exact::gather(&mut sums);
        }
        sums
    }
}

/// In a state machine, waits for the MMAs.
fn settled() -> impl Task<Output = ()> {
    forms::at_once(|in_place| {
        if !in_place {
            wgmma::wait::<0>();
        }
    })
}
