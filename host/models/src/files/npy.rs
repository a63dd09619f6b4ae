//! The header of NumPy's `.npy` files.

use std::io::{self, Read};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use super::format::{Format, Kind};
use super::{Reason, quote};
use crate::limits::{self, DIMENSIONS, NPY_HEADER_BYTES};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const RECORDS: &str = "it holds records with named fields: save a plain array of numbers";

pub struct Header {
    pub format: Format,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
    /// Of the header itself, and of the values after it.
    pub bytes: u64,
    pub data_bytes: u64,
}

impl Header {
    pub fn read(from: &mut impl Read) -> Result<Self, Reason> {
        let bytes = harmless(from)?;
        let header = NpyHeader::from_reader(&bytes[..])
            .map_err(|error| format!("its .npy header is damaged: {}", quote(&error.to_string())))?;
        let DType::Plain(descr) = header.dtype() else { return Err(RECORDS.into()) };
        let (format, shape) = (format(&descr)?, header.shape().iter().map(|&side| side as usize).collect());
        let (is_fortran, data_bytes) =
            (header.order() == Order::Fortran, header.len() * format.bytes() as u64);
        Ok(Self { format, is_fortran, shape, bytes: bytes.len() as u64, data_bytes })
    }

    /// Checks that a file of `len` bytes holds just what this says.
    pub fn check_len(&self, len: u64) -> Result<(), Reason> {
        let (shape, needed, held) = (&self.shape, self.data_bytes, len.saturating_sub(self.bytes));
        if held < needed {
            return Err(format!(
                "it is truncated: its shape {shape:?} takes {needed} bytes, and it has {held}"
            ));
        }
        if held > needed { Err(self.overlong()) } else { Ok(()) }
    }

    pub fn overlong(&self) -> Reason {
        format!("it goes on past its array of {:?}, as when several are saved to one file", self.shape)
    }

    /// How far apart neighbours along each dimension lie in Fortran's order.
    fn strides(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.shape.len()).map(|dimension| self.shape[..dimension].iter().product())
    }

    /// Where Fortran's order has the element with this `index` in C's.
    pub fn fortran_index(&self, mut index: usize) -> usize {
        let place = |(&side, stride): (&usize, usize)| {
            let at = index % side;
            index /= side;
            at * stride
        };
        self.shape.iter().rev().zip(self.strides().rev()).map(place).sum()
    }
}

/// Reads a header's bytes, if `npyz` can be trusted with them. It allocates the length that a file claims, takes exponential
/// time on nested brackets, and multiplies the sides unchecked.
fn harmless(from: &mut impl Read) -> Result<Vec<u8>, Reason> {
    let mut bytes = vec![0; 12];
    from.read_exact(&mut bytes).map_err(truncated)?;
    let start = match bytes.strip_prefix(MAGIC) {
        Some([1, ..]) => 10,
        Some(_) => 12,
        None => return Err("it is not a .npy file".into()),
    };
    let len = bytes[8..start].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    limits::check("its header's size in bytes", len as u64, NPY_HEADER_BYTES)?;
    bytes.resize((start + len).max(12), 0);
    from.read_exact(&mut bytes[12..]).map_err(truncated)?;
    // Python 2 wrote this after some sides.
    bytes[start..].iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');

    let text = String::from_utf8_lossy(&bytes[start..]);
    if text.contains("[(") {
        return Err(RECORDS.into());
    }
    if text.matches(['(', '[', '{']).count() > 3 || text.contains(['x', '+']) {
        return Err(format!("its .npy header is damaged: {}", quote(&text)));
    }
    // The size of a value, and then the sides.
    let numbers: Vec<_> =
        text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    limits::check("its number of dimensions", numbers.len().saturating_sub(1) as u64, DIMENSIONS)?;
    let product =
        numbers.iter().try_fold(1u64, |all, number| all.checked_mul(number.parse::<u64>().ok()?.max(1)));
    product.ok_or_else(|| format!("its shape is more than any file can hold: {}", quote(text.trim())))?;
    Ok(bytes)
}

fn format(descr: &TypeStr) -> Result<Format, Reason> {
    let refuse = |what| Err(format!("it holds {what} (`{descr}`): save it after `.astype(numpy.float32)`"));
    let kind = match (descr.type_char(), descr.size_field() as usize) {
        (TypeChar::Float, 2) => Kind::F16,
        (TypeChar::Float, 4) => Kind::F32,
        (TypeChar::Float, 8) => Kind::F64,
        (TypeChar::Float, 16) => Kind::Long,
        (TypeChar::Int, bytes) => Kind::Signed(bytes),
        (TypeChar::Uint | TypeChar::Bool, bytes) => Kind::Unsigned(bytes),
        (TypeChar::Object, _) => return refuse("pickled Python objects"),
        (TypeChar::Complex, _) => return refuse("complex numbers"),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => return refuse("text"),
        _ => return refuse("values that are no numbers"),
    };
    Ok(Format { kind, is_big_endian: descr.endianness() == Endianness::Big })
}

pub fn truncated(error: io::Error) -> Reason {
    if error.kind() == io::ErrorKind::UnexpectedEof { "it is truncated".into() } else { error.to_string() }
}
