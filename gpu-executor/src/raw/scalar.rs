//! The numbers that buffers and slices hold.

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};

use crate::{LaneValue, Plain};

/// A number that a buffer or a slice can hold: an integer of up to 64 bits, a float, or two that are [`Packed`](crate::Packed).
pub trait Scalar: LaneValue + bytemuck::Pod + Plain + Sealed {
    #[doc(hidden)]
    fn to_raw(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        u64::from_le_bytes(bytes)
    }

    #[doc(hidden)]
    fn from_raw(bits: u64) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }
}

pub trait Sealed {}

macro_rules! scalars {
    ($($type:ty)*) => {$(
        impl Scalar for $type {}

        impl Sealed for $type {}
    )*};
}

scalars!(u8 i8 u16 i16 u32 i32 u64 i64 F8E4M3 F8E5M2 f16 bf16 f32 f64);
