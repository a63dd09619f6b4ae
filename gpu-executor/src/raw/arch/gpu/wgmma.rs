//! The tensor cores: a warpgroup multiplies 64 rows of 32 bytes by N such rows, from shared memory into registers. A first
//! operand of 16 bits can be in registers too.

use core::marker::PhantomData;

use seq_macro::seq;

use super::{Lanes, per_lane};
use crate::raw::arch::{Format, Multiply, Step, for_widths};

/// A lane's `N / 2` values of an accumulator, for an `N` that is a multiple of 8, up to 256.
#[allow(private_bounds)]
pub trait Registers: Sealed + Copy + AsRef<[Lanes<f32>]> + AsMut<[Lanes<f32>]> + 'static {
    #[doc(hidden)]
    fn zeroed() -> Self;
    /// Calls `f` with each index below `N / 8`. Unrolled: a variable index would put the sums in memory.
    #[doc(hidden)]
    fn each_block(f: impl FnMut(usize));
    #[doc(hidden)]
    fn multiply<M: Multiply>(&mut self, a: u64, b: u64, step: Step);
    #[doc(hidden)]
    fn multiply_registers<M: Multiply>(&mut self, a: [u32; 4], b: u64);
    #[doc(hidden)]
    fn pin(&mut self);
}

trait Sealed {}

impl<const N: usize> Sealed for [Lanes<f32>; N] {}

macro_rules! registers {
    ($($columns:literal $len:literal $blocks:literal $_:literal;)*) => {$(
        impl Registers for [Lanes<f32>; $len] {
            #[inline]
            fn zeroed() -> Self {
                seq!(I in 0..$len { [#(per_lane(|_| 0.0),)*] })
            }

            #[inline(always)]
            fn each_block(mut f: impl FnMut(usize)) {
                seq!(I in 0..$blocks { f(I); });
            }

            #[inline(always)]
            fn multiply<M: Multiply>(&mut self, a: u64, b: u64, step: Step) {
                match M::FORMAT {
                    Format::F16 => multiply!(self, a, b, step, $columns, $len, "k16.f32.f16.f16", halves),
                    Format::E4M3 => multiply!(self, a, b, step, $columns, $len, "k32.f32.e4m3.e4m3", ", 1, 1"),
                    Format::E5M2 => multiply!(self, a, b, step, $columns, $len, "k32.f32.e5m2.e5m2", ", 1, 1"),
                    Format::I8 => multiply!(self, a, b, step, $columns, $len, "k32.s32.s8.s8", ""),
                    _ => multiply!(self, a, b, step, $columns, $len, "k16.f32.bf16.bf16", halves),
                };
            }

            #[inline(always)]
            fn multiply_registers<M: Multiply>(&mut self, a: [u32; 4], b: u64) {
                match M::FORMAT {
                    Format::F16 => multiply!(self, [a], b, $columns, $len, "k16.f32.f16.f16"),
                    _ => multiply!(self, [a], b, $columns, $len, "k16.f32.bf16.bf16"),
                };
            }

            #[inline(always)]
            fn pin(&mut self) {
                seq!(I in 0..$len { ptx!(concat!("//", #(" {}",)*) #(, inout(reg32) self[I].0)*) });
            }
        }
    )*};
}

macro_rules! multiply {
    ($sums:ident, $a:ident, $b:ident, $step:ident, $columns:literal, $len:literal, $kind:literal, halves) => {
        multiply!(@ $sums, $columns, $len, $kind, ["{}, {}, {}, 1, 1, {}, {}; // gpu-executor-step {} {} {} {}"],
            in(reg64) $a, in(reg64) $b, const !M::IS_FIRST as u32,
            const M::A_TRANSPOSED as u32, const M::B_TRANSPOSED as u32, const M::IN_QUADRANTS as u32,
            in(reg32) $step.index, in(reg64) $step.first[0], in(reg64) $step.first[1])
    };
    ($sums:ident, $a:ident, $b:ident, $step:ident, $columns:literal, $len:literal, $kind:literal, $signs:literal) => {
        multiply!(@ $sums, $columns, $len, $kind, ["{}, {}, {}", $signs, "; // gpu-executor-step 0 {} {} {}"],
            in(reg64) $a, in(reg64) $b, const !M::IS_FIRST as u32,
            in(reg32) $step.index, in(reg64) $step.first[0], in(reg64) $step.first[1])
    };
    ($sums:ident, [$a:ident], $b:ident, $($shape:literal),*) => {
        multiply!(@ $sums, $($shape),*, ["{{{}, {}, {}, {}}}, {}, {}, 1, 1, {};"],
            in(reg32) $a[0], in(reg32) $a[1], in(reg32) $a[2], in(reg32) $a[3], in(reg64) $b,
            const !M::IS_FIRST as u32, const M::B_TRANSPOSED as u32)
    };
    (@ $sums:ident, $columns:literal, $len:literal, $kind:literal, [$($rest:literal),*], $($operands:tt)*) => {
        seq!(I in 1..$len {
            ptx!(
                concat!("wgmma.mma_async.sync.aligned.m64n", $columns, $kind, " {{{}", #(", {}",)* "}}, ", $($rest),*),
                inout(reg32) $sums[0].0, #(inout(reg32) $sums[I].0,)* $($operands)*
            )
        })
    };
}

for_widths!(registers);

/// Registers that multiplies in flight may be writing.
pub struct Sums<R>(R, PhantomData<*const ()>);

impl<R: Registers> Sums<R> {
    #[inline]
    pub(crate) fn new(mut registers: R) -> Self {
        // Keeps the writes that made these values ahead of the first `fence`.
        registers.pin();
        Self(registers, PhantomData)
    }

    /// Starts to add the product of the operands that two descriptors name.
    #[inline(always)]
    pub(crate) fn multiply<M: Multiply>(&mut self, a: u64, b: u64, step: Step) {
        self.0.multiply::<M>(a, b, step);
    }

    /// The same with `a` in registers, as 16 columns of a register tile lie there.
    #[inline(always)]
    pub(crate) fn multiply_registers<M: Multiply>(&mut self, a: Lanes<[u32; 4]>, b: u64) {
        self.0.multiply_registers::<M>(a.0, b);
    }

    /// Gives access to the sums. The caller has waited for all MMAs into them.
    #[inline(always)]
    pub(crate) fn with<T>(&mut self, f: impl FnOnce(&mut R) -> T) -> T {
        // Keeps the reads behind that wait.
        self.0.pin();
        f(&mut self.0)
    }
}

/// Keeps the writes that made an operand ahead of the next `fence`.
#[inline(always)]
pub fn pin(words: &mut Lanes<[u32; 4]>) {
    let [a, b, c, d] = &mut words.0;
    ptx!("// {} {} {} {}", inout(reg32) * a, inout(reg32) * b, inout(reg32) * c, inout(reg32) * d);
}

#[inline]
pub fn fence() {
    ptx!("wgmma.fence.sync.aligned;");
}

/// Makes the MMAs started since the last call one batch.
#[inline]
pub fn commit() {
    ptx!("wgmma.commit_group.sync.aligned;");
}

/// Keeps ptxas from moving a later MMA or [`wait`] ahead of earlier work. It schedules each run of instructions between
/// branches by itself, and this is a branch that is never taken. It drops the second of two of one `KIND`.
#[inline]
pub fn part_schedule<const KIND: u32>() {
    ptx!("{{ .reg .pred p; setp.eq.u32 p, {}, {}; @p trap; }}", in(reg32) super::blocks(), const u32::MAX - KIND);
}

/// The same words in other registers, which ptxas cannot make the same ones.
#[inline]
pub fn copy_operand(words: Lanes<[u32; 4]>) -> Lanes<[u32; 4]> {
    let all: u32 = pure!(reg32, "{{ .reg .pred p; setp.ne.u32 p, {}, 0xffffffff; selp.b32 {out}, -1, 0, p; }}",
        in(reg32) super::blocks());
    let mut copy = per_lane(|_| words.0.map(|word| word & all));
    pin(&mut copy);
    copy
}

/// Waits for all but the last `PENDING` batches.
#[inline]
pub fn wait<const PENDING: usize>() {
    ptx!("wgmma.wait_group.sync.aligned {};", const PENDING);
}
