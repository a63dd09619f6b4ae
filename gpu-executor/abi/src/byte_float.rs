//! Floats of 8 bits, for where the hardware has no instruction for them.

/// e4m3, which has no infinity, or e5m2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteFloat {
    E4M3,
    E5M2,
}

impl ByteFloat {
    /// The bits after the point, the exponent's bias, and the greatest number.
    const fn parts(self) -> (u32, u32, f32) {
        match self {
            Self::E4M3 => (3, 7, 448.0),
            Self::E5M2 => (2, 15, 57344.0),
        }
    }

    /// Rounds to nearest even and saturates, as `cvt.rn.satfinite` does.
    #[inline]
    pub fn round(self, value: f32) -> u32 {
        let ((fraction, bias, most), power) = (self.parts(), |exponent: u32| f32::from_bits(exponent << 23));
        let (magnitude, cut) = (value.abs().min(most), 23 - fraction);
        let code = if magnitude < power(128 - bias) {
            // The last bit of this is worth the least subnormal number, so the sum rounds as wanted.
            let carrier = power(128 - bias + cut);
            (magnitude + carrier).to_bits() - carrier.to_bits()
        } else {
            let bits = magnitude.to_bits() - ((127 - bias) << 23);
            (bits + (1 << (cut - 1)) - 1 + (bits >> cut & 1)) >> cut
        };
        if value.is_nan() { 0x7f } else { code | value.to_bits() >> 31 << 7 }
    }

    #[inline]
    pub fn widen(self, byte: u8) -> f32 {
        let ((fraction, bias, _), code) = (self.parts(), u32::from(byte & 0x7f));
        let magnitude = match (self, code) {
            (Self::E5M2, 0x7c) => f32::INFINITY,
            (Self::E5M2, 0x7d..) | (Self::E4M3, 0x7f) => f32::NAN,
            _ => f32::from_bits(code << (23 - fraction)) * f32::from_bits((254 - bias) << 23),
        };
        f32::from_bits(magnitude.to_bits() | u32::from(byte) >> 7 << 31)
    }
}
