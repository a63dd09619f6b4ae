//! A kernel's start and end.

use core::marker::PhantomData;

use crate::abi::Launch;
use crate::arch::{self, Budget, LANES, Resources, copy, pair};
use crate::group::Private;
use crate::probe::{self, Kind};
use crate::shared::{Ending, Place};
use crate::{Message, Roles, Shared, Warp, Warpgroup, header, message};

const MAX_SHARED_BYTES: u32 = 227 * 1024;
const REGISTER_FILE: u32 = 65536;

/// A kernel's parameters as the driver passes them: a [`Launch`], then the arguments.
#[repr(C)]
pub struct Parameters<const WORDS: usize>(pub [u32; WORDS]);

/// The second type parameter of a kernel that is launched, and not resident.
#[derive(Message)]
pub struct Launched;

pub struct Plan<S, R, const WARP_REGISTERS: u32>(PhantomData<(S, R)>);

impl<S: Shared, R: Roles, const WARP_REGISTERS: u32> Plan<S, R, WARP_REGISTERS> {
    /// Registers change hands by warpgroup, so single warps are then padded to whole ones.
    const SINGLE_WARPS: u32 = if WARP_REGISTERS == 0 { R::WARPS } else { R::WARPS.next_multiple_of(4) };
    const WARPS: u32 = R::WARPGROUPS * 4 + Self::SINGLE_WARPS;
    pub const FIRST: Place = Place {
        words: header::bytes(Self::WARPS),
        tiles: (header::bytes(Self::WARPS) + S::SIZE.words).next_multiple_of(1024),
    };
}

impl<S: Shared, R: Roles, const WARP_REGISTERS: u32> Resources for Plan<S, R, WARP_REGISTERS> {
    const THREADS: u32 = {
        assert!(Self::WARPS >= 1, "a kernel needs a role");
        assert!(Self::WARPS <= 32, "this kernel's roles need more than the 32 warps of a block");
        Self::WARPS * LANES
    };
    const SHARED_BYTES: u32 = {
        let bytes = Self::FIRST.tiles + S::SIZE.tiles;
        assert!(
            bytes <= MAX_SHARED_BYTES,
            "this kernel needs more than the 227 KiB of shared memory of a block: use fewer or smaller stages"
        );
        bytes
    };
    const GROUPED_WARPS: u32 = R::WARPGROUPS * 4;
    const PAIRED: bool = S::PAIRED;

    #[inline(always)]
    fn end() {
        // Its lanes' copies, which no barrier may count yet.
        copy::wait_units();
        S::end(Self::FIRST, Ending::Tell);
        if S::PAIRED {
            pair::sync()
        } else {
            arch::sync_block()
        }
        // A warp that panics in here starts over, and then passes this by.
        if (S::PAIRED || S::DROPS) && header::take_finished() {
            S::end(Self::FIRST, Ending::Check);
            if S::DROPS && warp_again() < if R::WARPGROUPS > 0 { 4 } else { 1 } {
                S::end(Self::FIRST, Ending::Discard);
            }
        }
        // Shared memory must outlast every copy, even one whose task has forgotten it.
        copy::leave_stores();
        if warp_again() == 0 {
            S::end(Self::FIRST, Ending::Drain);
        }
    }
}

impl<S: Shared, R: Roles, const WARP_REGISTERS: u32> Plan<S, R, WARP_REGISTERS> {
    const EVEN_SHARE: u32 = REGISTER_FILE / Self::THREADS / 8 * 8;
    /// For each lane of a warpgroup that has no budget of its own, or 0 where all roles keep an even share.
    const WARPGROUP_REGISTERS: u32 = if WARP_REGISTERS == 0 && R::BUDGETS.0 == 0 {
        0
    } else {
        assert!(
            R::WARPGROUPS > 0 && Self::EVEN_SHARE < 256,
            "budgets of registers need warpgroup roles, and more than 8 warps in all"
        );
        assert!(
            (R::WARPS > 0) == (WARP_REGISTERS > 0),
            "a kernel with budgets of registers has `warp_registers` exactly if it has warp roles"
        );
        assert!(
            R::WARPS == 0
                || (WARP_REGISTERS.is_multiple_of(8)
                    && WARP_REGISTERS >= 24
                    && WARP_REGISTERS < Self::EVEN_SHARE),
            "`warp_registers` must be a multiple of 8, at least 24, and less than an even share"
        );
        let (all, others) = (Self::EVEN_SHARE * Self::WARPS / 4, R::WARPGROUPS - R::BUDGETS.0);
        let taken = WARP_REGISTERS * Self::SINGLE_WARPS / 4 + R::BUDGETS.1;
        assert!(taken + 24 * others <= all, "the budgets of registers add up to more than the block has");
        match (all - taken).checked_div(others) {
            Some(share @ ..256) => share / 8 * 8,
            _ => 256,
        }
    };
}

/// This warp's index, which would otherwise take a register all through each role.
#[inline(always)]
fn warp_again() -> u32 {
    arch::uniform(arch::opaque(arch::warp()))
}

/// The budget that some warps set: the single ones, all warpgroups at once, or each role of a warpgroup for itself.
struct For<P, const WHO: u8>(PhantomData<P>);

const WARPS: u8 = 0;
const ALL_GROUPS: u8 = 1;
const EACH_ROLE: u8 = 2;
const NOBODY: u8 = 3;

impl<S: Shared, R: Roles, const WARP_REGISTERS: u32, const WHO: u8> Budget
    for For<Plan<S, R, WARP_REGISTERS>, WHO>
{
    const AT_LAUNCH: u32 = Plan::<S, R, WARP_REGISTERS>::EVEN_SHARE;
    const REGISTERS: u32 = match (WHO, R::BUDGETS.0) {
        (WARPS, _) => WARP_REGISTERS,
        (ALL_GROUPS, 0) | (EACH_ROLE, 1..) => Plan::<S, R, WARP_REGISTERS>::WARPGROUP_REGISTERS,
        _ => 0,
    };
}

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
pub unsafe fn enter<P: Message, S: Shared, R: Roles, const WARP_REGISTERS: u32>(
    words: &[u32],
    body: impl FnOnce(P, S) -> R,
) {
    arch::declare::<Plan<S, R, WARP_REGISTERS>>();
    // SAFETY: the caller's promise.
    let (launch, arguments) = unsafe { parameters::<P>(words) };
    // The other warps would go on with half of the block set up.
    arch::protect::<true>();
    header::init(launch, R::WARPGROUPS * 4);

    let warp = arch::uniform(arch::warp());
    let place = Plan::<S, R, WARP_REGISTERS>::FIRST;
    if warp == 0 {
        S::init(place);
        // The copy engine must see the barriers.
        copy::fence_shared();
    }
    if warp == Plan::<S, R, WARP_REGISTERS>::WARPS - 1 {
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
        arch::set_registers::<For<Plan<S, R, WARP_REGISTERS>, ALL_GROUPS>>();
        roles.run::<Warpgroup, For<Plan<S, R, WARP_REGISTERS>, EACH_ROLE>>(warp / 4, Private(()));
    } else {
        arch::set_registers::<For<Plan<S, R, WARP_REGISTERS>, WARPS>>();
        roles.run::<Warp, For<Plan<S, R, WARP_REGISTERS>, NOBODY>>(warp - R::WARPGROUPS * 4, Private(()));
    }

    probe::role(Kind::End, 0);
    arch::protect_to_end();
    if S::PAIRED || S::DROPS {
        header::finish_role();
    }
    arch::end::<Plan<S, R, WARP_REGISTERS>>();
}
