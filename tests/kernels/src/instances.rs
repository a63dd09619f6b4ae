//! Generic kernels.

use gpu_executor::{DisjointSlice, Scalar, kernel, thread};

/// A parameter may have the name of a constant that its list uses.
pub const STEP: i32 = 7;

/// Writes `STEP` times each index, negated if `FLIPS`.
#[kernel(T = [i32, i64], STEP = [-2, STEP], FLIPS = false)]
#[kernel(T = i64, STEP = 1 + 2, FLIPS = true)]
pub fn ramp<T: Scalar + From<i32>, const STEP: i32, const FLIPS: bool>(mut out: DisjointSlice<T>) {
    let index = thread::index_1d();
    let value = index.get() as i32 * STEP;
    if let Some(slot) = out.get_mut(index) {
        *slot = T::from(if FLIPS { -value } else { value });
    }
}

#[cfg(not(target_arch = "nvptx64"))]
type T = u8;

macro_rules! output {
    () => { DisjointSlice<T> };
}

/// Its signature hides that it has the parameter, so the list of its instances is for the `T` above.
#[kernel(T = u64)]
pub fn disguised<T: Scalar>(_: output!()) {}

/// Each value that names an earlier parameter follows that one.
#[kernel(T = [i32, i64], U = T, N = [2, 3], M = N)]
pub fn alike<T: Scalar, U: Scalar, const N: u32, const M: u32>(_: DisjointSlice<T>, _: U) {}
