//! A kernel's start and end.

use crate::raw::arch::{self, copy, pair};
use crate::raw::header::{self, Launch};
use crate::raw::message;
use crate::raw::probe::{self, Kind};
use crate::task::plan::{ALL_GROUPS, EACH_ROLE, For, Instance, NOBODY, Plan, WARPS};
use crate::task::take::Private;
use crate::{Message, Roles, Shared, Warp, Warpgroup};

/// A kernel's parameters as the driver passes them: a [`Launch`], then the arguments.
#[repr(C)]
pub struct Parameters<const WORDS: usize>(pub [u32; WORDS]);

/// The second type parameter of a kernel that is launched, and not resident.
#[derive(Message)]
pub struct Launched;

/// A kernel's launch and arguments.
///
/// # Safety
///
/// `words` must be a `Launch` and then an encoded `P`.
#[inline(always)]
pub unsafe fn parameters<P: Message>(words: &[u32]) -> (Launch, P) {
    // SAFETY: the caller's promise.
    unsafe { message::read(|index| words.get(index as usize).map_or(0, |word| *word)) }
}

/// What every warp of a kernel runs.
///
/// # Safety
///
/// `words` must be a `Launch` and then an encoded `P`, and the memory that they
/// name must last until the kernel ends. The block must have the threads and shared memory of its plan.
#[inline(always)]
pub unsafe fn enter<K: Instance, P: Message, S: Shared, R: Roles>(
    words: &[u32],
    body: impl FnOnce(P, S) -> R,
) {
    arch::declare::<Plan<K, S, R>>();
    // SAFETY: the caller's promise.
    let (launch, arguments) = unsafe { parameters::<P>(words) };
    // The other warps would go on with half of the block set up.
    arch::protect::<true>();
    header::init(launch, R::WARPGROUPS * 4);
    if S::PAIRED || S::DROPS {
        header::take_finished();
    }

    let warp = arch::uniform(arch::warp());
    let place = Plan::<K, S, R>::FIRST;
    if warp == 0 {
        S::init(place);
        // TMA must see the barriers.
        copy::fence_shared();
    }
    if warp == Plan::<K, S, R>::WARPS - 1 {
        // SAFETY: the whole warp is here.
        unsafe { arguments.arrive(false) };
    }
    if S::PAIRED {
        pair::start()
    } else {
        arch::sync_block()
    }
    arch::protect::<false>();
    // Up to here it has read only what the host wrote.
    arch::follow_earlier();

    let roles = body(arguments, S::at(place));
    header::leave_body();
    if warp < R::WARPGROUPS * 4 {
        arch::set_registers::<For<Plan<K, S, R>, ALL_GROUPS>>();
        roles.run::<Warpgroup, For<Plan<K, S, R>, EACH_ROLE>>(warp / 4, Private(()));
    } else {
        arch::set_registers::<For<Plan<K, S, R>, WARPS>>();
        roles.run::<Warp, For<Plan<K, S, R>, NOBODY>>(warp - R::WARPGROUPS * 4, Private(()));
    }

    probe::role(Kind::End, 0);
    arch::protect_to_end();
    if S::PAIRED || S::DROPS {
        header::finish_role();
    }
    arch::end::<Plan<K, S, R>>();
}
