//! Ordinary Rust, for some of which LLVM knows instructions that only Hopper has.

#![allow(clippy::unnecessary_min_or_max, clippy::manual_clamp)]

use gpu_executor::{DisjointSlice, GpuFloat, bf16, f16, kernel, thread};

/// One result for each idiom.
pub fn of(a: u64, b: u64, c: u64) -> [u64; 16] {
    let fold =
        |values: &[u64]| values.iter().fold(0u64, |digest, value| digest.wrapping_mul(0x9e37_79b9) ^ value);
    macro_rules! integers {
        ($type:ty) => {{
            let [a, b, c] = [a, b, c].map(|bits| bits as $type);
            fold(&[
                a.min(b).max(0) as u64,
                a.max(b).max(0) as u64,
                a.max(0).min(b) as u64,
                a.max(b).max(c) as u64,
                a.min(b).min(c) as u64,
                a.wrapping_add(b).max(c) as u64,
                a.clamp(3, 100) as u64,
                a.abs_diff(b) as u64,
                a.saturating_add(b) as u64,
                a.saturating_sub(b) as u64,
                a.saturating_mul(b) as u64,
                a.wrapping_mul(b).wrapping_add(c) as u64,
                a.checked_div(b).unwrap_or(c) as u64,
                a.checked_rem_euclid(b).unwrap_or(c) as u64,
                a.midpoint(b) as u64,
                a.rotate_left(b as u32) as u64,
                a.swap_bytes() as u64,
                a.reverse_bits() as u64,
                u64::from(a.count_ones() + a.leading_zeros() + b.trailing_zeros()),
                (a.wrapping_shr(b as u32) & c | !a & b) as u64,
                a.cmp(&b) as u64,
                (a as f32).to_bits().into(),
                (a as f64).to_bits(),
            ])
        }};
    }
    macro_rules! lanes {
        ($type:ty, $count:literal) => {{
            let [a, b] = [a, b].map(|bits| {
                core::array::from_fn::<_, $count, _>(|at| (bits >> (at as u32 * <$type>::BITS)) as $type)
            });
            let each = |f: fn($type, $type) -> $type| {
                (0..$count).fold(0, |all: u64, at| all << <$type>::BITS | f(a[at], b[at]) as u64 & 0xffff)
            };
            fold(&[
                each(<$type>::wrapping_add),
                each(<$type>::wrapping_sub),
                each(Ord::min),
                each(Ord::max),
                each(|a, b| a.min(b).max(0)),
            ])
        }};
    }
    macro_rules! floats {
        ($type:ty) => {{
            let [a, b, c] = [a, b, c].map(|bits| (bits as i16) as $type / 16.0 + 0.03125);
            let results = [
                a.min(b).max(0.0),
                a.max(b).max(c),
                a.min(b).min(c),
                a.clamp(0.0, 1.0),
                a.abs().copysign(b),
                -a,
                a / b,
                a * b,
                GpuFloat::mul_add(a, b, c),
                GpuFloat::floor(a),
                GpuFloat::ceil(a),
                GpuFloat::trunc(a),
                GpuFloat::round(a),
                a.signum(),
            ];
            fold(&results.map(|value| value.to_bits().into()))
                ^ fold(&[a as u8 as u64, a as i16 as u64, a as i64 as u64, a.total_cmp(&b) as u64])
        }};
    }
    macro_rules! halves {
        ($type:ty) => {{
            let [a, b] = [a, b].map(|bits| <$type>::from_f32(f32::from(bits as i8) / 4.0 + 0.125));
            fold(
                &[a + b, a - b, a * b, -a, a.max(b), a.min(b).max(<$type>::ZERO)]
                    .map(|value| value.to_bits().into()),
            )
        }};
    }
    let wide = (u128::from(a) * u128::from(b)).wrapping_add(c.into());
    [
        integers!(i8),
        integers!(u8),
        integers!(i16),
        integers!(u16),
        integers!(i32),
        integers!(u32),
        integers!(i64),
        integers!(u64),
        lanes!(i16, 2),
        lanes!(u16, 4),
        lanes!(i8, 4),
        floats!(f32),
        floats!(f64),
        halves!(f16),
        halves!(bf16),
        (wide >> 64) as u64 ^ (wide / u128::from(c | 1)) as u64,
    ]
}

/// Each thread takes three of the `inputs`, and gives a digest of its results.
#[kernel]
pub fn idioms(inputs: &[u64], mut digests: DisjointSlice<u64>) {
    let index = thread::index_1d();
    let first = 3 * index.get();
    if let Some(digest) = digests.get_mut(index) {
        *digest = of(inputs[first], inputs[first + 1], inputs[first + 2])
            .into_iter()
            .fold(0, |all, one| all.rotate_left(5) ^ one);
    }
}
