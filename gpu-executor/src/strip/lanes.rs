//! The instructions that need nothing but lanes that are together.
//!
//! Here they are: each function of `strip` is called by a warp or a warpgroup, as its handle proves, or a value that cannot
//! leave its task. Each closure is ours, or is `LaneSafe`.

use gpu_executor::raw::{Format, Lane, Lanes, block, mma, warp};

macro_rules! together {
    ($(fn $name:ident $(<$generic:ident>)? ($($argument:ident: $type:ty),*) $(-> $result:ty)? = $call:path;)*) => {$(
        #[inline(always)]
        pub fn $name $(<$generic>)? ($($argument: $type),*) $(-> $result)? {
            // SAFETY: see the top of this file.
            unsafe { $call($($argument),*) }
        }
    )*};
}

together! {
    fn per_lane<T>(f: impl FnMut(Lane) -> T) -> Lanes<T> = warp::per_lane;
    fn each_lane<T>(f: impl FnMut(Lane) -> T) -> Lanes<T> = warp::each_lane;
    fn warp() -> u32 = warp::index;
    fn uniform(value: u32) -> u32 = warp::uniform;
    fn agreed(value: bool) -> bool = warp::agreed;
    fn ballot(values: Lanes<bool>) -> u32 = warp::ballot;
    fn sync_warpgroup() = block::sync_warpgroup;
    fn all_warps(value: bool) -> bool = block::all_warps;
    fn multiply(format: Format, sums: &mut Lanes<[f32; 4]>, a: &Lanes<[u32; 4]>, b: &Lanes<[u32; 2]>) = mma::multiply;
}
