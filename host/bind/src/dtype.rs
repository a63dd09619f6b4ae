//! The numbers that arrays hold, as DLPack and Python name them.

use dlpark::ffi::{DLDataType, DLDataTypeCode as Code};
use gpu_executor::{F8E4M3, F8E5M2, Scalar, bf16, f16};

/// The type of an array's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dtype(pub(crate) DLDataType);

/// A number that an array can hold.
pub trait Typed: Scalar {
    /// Its type there.
    const DTYPE: Dtype;
}

macro_rules! dtypes {
    ($($type:ty: $code:ident,)*) => {$(
        impl Typed for $type {
            const DTYPE: Dtype = Dtype(DLDataType::scalar(Code::$code, size_of::<Self>() as u8 * 8));
        }
    )*};
}

dtypes! {
    u8: UINT, u16: UINT, u32: UINT, u64: UINT, i8: INT, i16: INT, i32: INT, i64: INT,
    f16: FLOAT, f32: FLOAT, f64: FLOAT, bf16: BFLOAT, F8E4M3: FLOAT8_E4M3FN, F8E5M2: FLOAT8_E5M2,
}

impl Dtype {
    pub(crate) fn bytes(self) -> usize {
        self.0.element_size()
    }
}

impl std::fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let DLDataType { code, bits, lanes } = self.0;
        match (code, lanes) {
            (Code::INT, 1) => write!(formatter, "int{bits}"),
            (Code::UINT, 1) => write!(formatter, "uint{bits}"),
            (Code::FLOAT, 1) => write!(formatter, "float{bits}"),
            (Code::BFLOAT, 1) => write!(formatter, "bfloat{bits}"),
            (Code::COMPLEX, 1) => write!(formatter, "complex{bits}"),
            (Code::BOOL, 1) => formatter.write_str("bool"),
            (Code::FLOAT8_E4M3FN, 1) => formatter.write_str("float8_e4m3fn"),
            (Code::FLOAT8_E5M2, 1) => formatter.write_str("float8_e5m2"),
            _ => write!(formatter, "DLPack's type {} of {lanes} x {bits} bits", code.0),
        }
    }
}
