//! The public face of `arch`: the same instructions, `unsafe`, with their rules.

/// Each line gives an instruction's signature, and the function of `arch` that it is.
macro_rules! instructions {
    ($($(#[$doc:meta])* fn $name:ident $([$($generics:tt)*])? ($($argument:ident: $type:ty),*) $(-> $result:ty)? = $call:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        ///
        /// The [rules for all instructions](crate::raw#safety) hold, and those of [its module](self#safety).
        #[inline(always)]
        pub unsafe fn $name $(<$($generics)*>)? ($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller's promise.
            #[allow(unused_unsafe)]
            unsafe { $call($($argument),*) }
        }
    )*};
}

pub mod atomic;
pub mod block;
pub mod clock;
pub mod cluster;
pub mod copy;
pub mod global;
pub mod mbarrier;
pub mod mma;
pub mod shared;
pub mod tma;
pub mod warp;
pub mod wgmma;
