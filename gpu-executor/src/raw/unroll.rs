//! Arrays that stay in registers.

/// [`core::array::from_fn`] for 1 to 32 items, with no loop.
///
/// LLVM unrolls a loop only where its body is short. An array that a loop indexes lives in local memory, which is slow.
#[inline(always)]
pub fn unroll<T: Copy, const N: usize>(mut f: impl FnMut(usize) -> T) -> [T; N] {
    // With none, `Lanes::from_fn` would give lanes to code that has no task's handle.
    const { assert!(N >= 1 && N <= 32, "`unroll` makes 1 to 32 items") };
    if cfg!(not(target_arch = "nvptx64")) {
        return core::array::from_fn(f);
    }
    let mut items = [f(0); N];
    seq_macro::seq!(INDEX in 1..32 {
        if const { INDEX < N } {
            items[INDEX % N] = f(INDEX);
        }
    });
    items
}
