//! Roles: which warps run which tasks.

use core::marker::PhantomData;
use core::pin::pin;

use crate::raw::arch::{self, Budget};
use crate::raw::probe;
use crate::task::forms::Alone;
use crate::task::group::Span;
use crate::task::member::{Ended, Member};
use crate::task::shared::OneEach;
use crate::task::take::{Private, Shares};
use crate::task::{queue, size};
use crate::{Group, Task, Warp, Warpgroup};

/// Runs every task as a state machine, so that tests can compare the two forms.
const STATE_MACHINES_ONLY: bool = option_env!("GPU_EXECUTOR_STATE_MACHINES").is_some();

/// [`Warp::role`] or [`Warpgroup::role`], for code that is generic over them.
pub fn role<G: Group, W: Work>(work: impl FnOnce(G) -> W + 'static) -> impl Roles {
    Role::<G, _, 1>(move |group, _| Some(work(group)), PhantomData)
}

macro_rules! constructors {
    ($($group:ident $name:literal)*) => {$(
        impl $group {
            #[doc = concat!("A role for one ", $name, ". `work` runs there, and returns the role's tasks.")]
            pub fn role<W: Work>(work: impl FnOnce(Self) -> W + 'static) -> impl Roles {
                role(work)
            }

            #[doc = concat!("The same role for `N` ", $name, "s, each of which takes its own item of `shares`:")]
            /// an array of [`Share`](crate::Share)s, of `Option`s of those or of `u32`s, or a tuple of such arrays.
            pub fn roles<const N: usize, S: Shares<Self>, W: Work>(
                shares: impl OneEach<N, Item = S> + 'static,
                work: impl FnOnce(Self, S::Taken) -> W + Copy + 'static,
            ) -> impl Roles {
                let work = move |group: Self, index| Some(work(group, group.take(shares.pick(index)?)));
                Role::<Self, _, N>(work, PhantomData)
            }
        }
    )*};
}

constructors!(Warp "warp" Warpgroup "warpgroup");

/// What a role runs.
///
/// - One [`Task`] has the role to itself, and pays nothing for `.await`.
/// - A tuple of futures shares it. They take turns from the warp's queue in shared memory.
/// - A [`Worker`](crate::Worker) that serves its pool can stand alone, or in such a tuple.
///
/// Each returns `()`, or `Option<()>` so that `?` can end it when a pipe closes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something that a role can run",
    note = "return a call of a `#[task]` function, or a tuple of futures such as `(first, second)` or `(only,)`"
)]
pub trait Work {
    #[doc(hidden)]
    fn run(self, alone: Alone);
}

impl<T: Task<Output: Ended>> Work for T {
    fn run(self, alone: Alone) {
        if STATE_MACHINES_ONLY {
            (self,).run(alone);
        } else {
            probe::start::<T>(0, 0);
            probe::resume(0);
            Task::run(self, alone);
            probe::finish();
        }
    }
}

/// A kernel's roles: one role, or a tuple of them.
///
/// Warpgroups take the block's first warps and single warps the rest, each in the order written.
pub trait Roles: Cast {
    /// Gives each lane of these warpgroup roles `N` registers: a multiple of 8 from 24 to 256. The other warpgroups
    /// share what is left evenly.
    ///
    /// Warps change their budgets four at a time, so single warps all have one: the kernel's `warp_registers`.
    fn registers<const N: u32>(self) -> impl Roles {
        Budgeted::<Self, N>(self)
    }
}

impl<T: Cast> Roles for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of roles",
    note = "return `Warp::role(..)`, `Warpgroup::role(..)`, or a tuple of them"
)]
pub trait Cast: Sized {
    const WARPS: u32;
    const WARPGROUPS: u32;
    /// How many warpgroups have budgets of their own, and the sum of those.
    const BUDGETS: (u32, u32) = (0, 0);

    /// Runs the role with this index among those of `G`'s kind, if there is one. It first sets its registers to `B`.
    fn run<G: Group, B: Budget>(self, index: u32, _: Private);
}

struct Budgeted<R, const N: u32>(R);

impl<R: Cast, const N: u32> Cast for Budgeted<R, N> {
    const WARPS: u32 = 0;
    const WARPGROUPS: u32 = R::WARPGROUPS;
    const BUDGETS: (u32, u32) = {
        assert!(R::WARPS == 0, "single warps share one budget: set it with `#[kernel(warp_registers = N)]`");
        assert!(R::BUDGETS.0 == 0, "these roles have a budget of registers already");
        assert!(
            N.is_multiple_of(8) && N >= 24 && N <= 256,
            "a budget of registers is a multiple of 8 from 24 to 256"
        );
        (R::WARPGROUPS, R::WARPGROUPS * N)
    };

    #[inline(always)]
    fn run<G: Group, B: Budget>(self, index: u32, private: Private) {
        self.0.run::<G, Own<B, N>>(index, private);
    }
}

struct Own<B, const N: u32>(PhantomData<B>);

impl<B: Budget, const N: u32> Budget for Own<B, N> {
    const AT_LAUNCH: u32 = B::AT_LAUNCH;
    const REGISTERS: u32 = N;
}

const fn count<R: Cast, G: Group>() -> u32 {
    if G::WARPS == 1 { R::WARPS } else { R::WARPGROUPS }
}

/// `N` roles with one copy of their code.
struct Role<G, F, const N: usize>(F, PhantomData<G>);

impl<H: Group, W: Work, F: FnOnce(H, u32) -> Option<W>, const N: usize> Cast for Role<H, F, N> {
    const WARPS: u32 = if H::WARPS == 1 { N as u32 } else { 0 };
    const WARPGROUPS: u32 = if H::WARPS == 4 { N as u32 } else { 0 };

    // LLVM takes the last of many roles to be rare, and would leave it as a call.
    #[inline(always)]
    fn run<G: Group, B: Budget>(self, index: u32, _: Private) {
        if const { G::WARPS == H::WARPS } && index < N as u32 {
            arch::set_registers::<B>();
            if let Some(work) = (self.0)(<H as Span>::handle(Private(())), index) {
                work.run(Alone { warps: H::WARPS });
            }
        }
    }
}

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        impl<$($type: Cast),*> Cast for ($($type,)*) {
            const WARPS: u32 = 0 $(+ $type::WARPS)*;
            const WARPGROUPS: u32 = 0 $(+ $type::WARPGROUPS)*;
            const BUDGETS: (u32, u32) = (0 $(+ $type::BUDGETS.0)*, 0 $(+ $type::BUDGETS.1)*);

            fn run<G: Group, B: Budget>(self, index: u32, _: Private) {
                let first = 0;
                $(
                    let (start, first) = (first, first + count::<$type, G>());
                    if (start..first).contains(&index) {
                        return self.$index.run::<G, B>(index - start, Private(()));
                    }
                )*
            }
        }

        impl<$($type: Member),*> Work for ($($type,)*) {
            fn run(self, alone: Alone) {
                const {
                    assert!(0 $(+ $type::TASKS)* <= 32, "a role has at most 32 tasks, and a worker counts as its slots and one more");
                    size::check(0 $(+ size_of::<$type::Futures>())*);
                }
                let (mut next, mut live, mut urgent) = (0, 0, 0);
                let firsts = ($({
                    live |= 1 << next;
                    urgent |= (u32::from($type::URGENT) * (u32::MAX >> (32 - $type::TASKS))) << next;
                    next += $type::TASKS;
                    next - $type::TASKS
                },)*);
                // Each member's futures are a variable of their own. A worker's are picked at run time,
                // which puts them in local memory, and anything that lay beside them would go there too.
                let parts = ($(self.$index.split(firsts.$index),)*);
                let mut futures = ($(pin!(parts.$index.0),)*);
                let mut states = ($(parts.$index.1,)*);
                queue::run(alone.warps, live, urgent, |round| {
                    $($type::poll(futures.$index.as_mut(), &mut states.$index, round, firsts.$index);)*
                });
            }
        }
    };
}

crate::raw::message::for_tuples!(tuple);
