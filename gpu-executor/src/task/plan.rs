//! What a kernel's types fix at compile time: its warps, its shared memory and its registers.

use core::marker::PhantomData;

use const_panic::{FmtArg, PanicVal};

use crate::raw::arch::{self, Budget, LANES, Resources, copy, pair};
use crate::raw::header;
use crate::task::Place;
use crate::task::shared::Ending;
use crate::{Roles, Shared};

const MAX_SHARED_BYTES: u32 = 227 * 1024;
const REGISTER_FILE: u32 = 65536;

/// What `#[kernel]` says of a kernel, or of one instance of a generic one.
pub trait Instance {
    /// That of its entry point.
    const NAME: &str;
    /// What each lane of a warp role keeps, or 0.
    const WARP_REGISTERS: u32;
    /// Each `#[shared]` parameter, and its bytes.
    const SHARED: &[(&str, u32)];
}

/// What a `#[shared]` parameter takes.
pub const fn shared_bytes<S: Shared>() -> u32 {
    S::SIZE.words + S::SIZE.tiles
}

/// The bytes of a kernel's shared memory, if a block can have them.
pub const fn within_room<K: Instance>(bytes: u32) -> u32 {
    if bytes > MAX_SHARED_BYTES { too_large(K::NAME, bytes, K::SHARED) } else { bytes }
}

/// Fails the build.
const fn too_large(kernel: &str, bytes: u32, parameters: &[(&str, u32)]) -> ! {
    const fn number(bytes: u32) -> PanicVal<'static> {
        PanicVal::from_u32(bytes, FmtArg::DISPLAY)
    }
    let (mut each, mut rest, mut at) = ([[PanicVal::EMPTY; 5]; 12], bytes, 0);
    while at < parameters.len() {
        let (name, bytes) = parameters[at];
        let [before, name] = [PanicVal::write_str("`"), PanicVal::write_str(name)];
        each[at] = [before, name, PanicVal::write_str("` takes "), number(bytes), PanicVal::write_str(", ")];
        (rest, at) = (rest - bytes, at + 1);
    }
    const_panic::concat_panic(&[
        &[
            PanicVal::write_str("the kernel `"),
            PanicVal::write_str(kernel),
            PanicVal::write_str("` needs "),
            number(bytes),
        ],
        &[
            PanicVal::write_str(" bytes, which is more than the 227 KiB of shared memory of a block ("),
            number(MAX_SHARED_BYTES),
        ],
        &[PanicVal::write_str("): ")],
        each.as_flattened(),
        &[PanicVal::write_str("and the executor and alignment "), number(rest)],
        &[PanicVal::write_str(". Use fewer or smaller stages")],
    ])
}

pub struct Plan<K, S, R>(PhantomData<(K, S, R)>);

impl<K: Instance, S: Shared, R: Roles> Plan<K, S, R> {
    /// Registers change hands by warpgroup, so single warps are then padded to whole ones.
    const SINGLE_WARPS: u32 = if K::WARP_REGISTERS == 0 { R::WARPS } else { R::WARPS.next_multiple_of(4) };
    pub const WARPS: u32 = R::WARPGROUPS * 4 + Self::SINGLE_WARPS;
    pub const FIRST: Place = Place {
        words: header::bytes(Self::WARPS),
        tiles: (header::bytes(Self::WARPS) + S::SIZE.words).next_multiple_of(1024),
    };
}

impl<K: Instance, S: Shared, R: Roles> Resources for Plan<K, S, R> {
    const THREADS: u32 = {
        assert!(Self::WARPS >= 1, "a kernel needs a role");
        assert!(Self::WARPS <= 32, "this kernel's roles need more than the 32 warps of a block");
        Self::WARPS * LANES
    };
    const SHARED_BYTES: u32 = within_room::<K>(Self::FIRST.tiles + S::SIZE.tiles);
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
        // A warp that panics in a function which this calls starts over, and then passes this by.
        if (S::PAIRED || S::DROPS) && header::take_finished() {
            S::end(Self::FIRST, Ending::Check);
            if S::DROPS && warp_again() < if R::WARPGROUPS > 0 { 4 } else { 1 } {
                S::end(Self::FIRST, Ending::Discard);
            }
        }
    }

    #[inline(always)]
    fn finish() {
        // Shared memory must outlast every copy, even one whose task has forgotten it.
        copy::leave_stores();
        if warp_again() == 0 {
            S::end(Self::FIRST, Ending::Drain);
        }
    }
}

impl<K: Instance, S: Shared, R: Roles> Plan<K, S, R> {
    const EVEN_SHARE: u32 = REGISTER_FILE / Self::THREADS / 8 * 8;
    /// For each lane of a warpgroup that has no budget of its own, or 0 where all roles keep an even share.
    const WARPGROUP_REGISTERS: u32 = if K::WARP_REGISTERS == 0 && R::BUDGETS.0 == 0 {
        0
    } else {
        assert!(
            R::WARPGROUPS > 0 && Self::EVEN_SHARE < 256,
            "budgets of registers need warpgroup roles, and more than 8 warps in all"
        );
        assert!(
            (R::WARPS > 0) == (K::WARP_REGISTERS > 0),
            "a kernel with budgets of registers has `warp_registers` exactly if it has warp roles"
        );
        assert!(
            R::WARPS == 0
                || (K::WARP_REGISTERS.is_multiple_of(8)
                    && K::WARP_REGISTERS >= 24
                    && K::WARP_REGISTERS < Self::EVEN_SHARE),
            "`warp_registers` must be a multiple of 8, at least 24, and less than an even share"
        );
        let (all, others) = (Self::EVEN_SHARE * Self::WARPS / 4, R::WARPGROUPS - R::BUDGETS.0);
        let taken = K::WARP_REGISTERS * Self::SINGLE_WARPS / 4 + R::BUDGETS.1;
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
pub struct For<P, const WHO: u8>(PhantomData<P>);

pub const WARPS: u8 = 0;
pub const ALL_GROUPS: u8 = 1;
pub const EACH_ROLE: u8 = 2;
pub const NOBODY: u8 = 3;

impl<K: Instance, S: Shared, R: Roles, const WHO: u8> Budget for For<Plan<K, S, R>, WHO> {
    const AT_LAUNCH: u32 = Plan::<K, S, R>::EVEN_SHARE;
    const REGISTERS: u32 = match (WHO, R::BUDGETS.0) {
        (WARPS, _) => K::WARP_REGISTERS,
        (ALL_GROUPS, 0) | (EACH_ROLE, 1..) => Plan::<K, S, R>::WARPGROUP_REGISTERS,
        _ => 0,
    };
}
