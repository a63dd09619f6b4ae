//! Buffers seen as tensors of up to four dimensions.

use std::ops::{Deref, Range};

use gpu_executor::{Element, Tensor, TensorOutput};
use gpu_executor_abi::{BOX_ROWS, TensorMap};

use crate::argument::{Encode, Encoder};
use crate::buffer::MAX_SIDE;
use crate::error::invalid;
use crate::{Buffer, Result};

const AXES: usize = 4;

/// A strided view of a buffer, borrowed as `B`. Its last axis is always the one whose elements are neighbours.
///
/// Kernels copy it fastest when its first element and all its other strides are multiples of 16 bytes.
///
/// ```
/// # fn example(qkv: &gpu_host::Buffer<gpu_executor::bf16>) -> gpu_host::Result<()> {
/// // From a row for each token, with 8 heads each of queries, keys and values, to batch x heads x length x size.
/// let keys = qkv.tensor([2, 1000, 24, 64])?.transpose(1, 2)?.narrow(1, 8..16)?;
/// assert_eq!(keys.shape(), [2, 8, 1000, 64]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct TensorView<B> {
    buffer: B,
    /// Elements before its first.
    offset: usize,
    /// The first `AXES - rank` have a length of 1.
    shape: [usize; AXES],
    strides: [usize; AXES],
    rank: usize,
}

impl<T: Element> Buffer<T> {
    /// Its elements, row after row, in this shape of one to four dimensions.
    pub fn tensor(&self, shape: impl AsRef<[usize]>) -> Result<TensorView<&Self>> {
        TensorView::new(self, shape.as_ref())
    }

    /// The same to write. Nothing outside the view is touched.
    pub fn tensor_mut(&mut self, shape: impl AsRef<[usize]>) -> Result<TensorView<&mut Self>> {
        TensorView::new(self, shape.as_ref())
    }
}

impl<T: Element, B: Deref<Target = Buffer<T>>> TensorView<B> {
    fn new(buffer: B, lengths: &[usize]) -> Result<Self> {
        let (rank, mut shape) = (lengths.len(), [1; AXES]);
        if !(1..=AXES).contains(&rank) {
            return invalid(format!("a tensor has 1 to {AXES} dimensions, not {rank}"));
        }
        shape[AXES - rank..].copy_from_slice(lengths);
        if lengths.iter().any(|&length| length > MAX_SIDE) {
            return invalid(format!("a tensor of {lengths:?} is too large: a side can be up to {MAX_SIDE}"));
        }
        if lengths.iter().map(|&length| length as u128).product::<u128>() != buffer.len() as u128 {
            return invalid(format!("{} values do not make a tensor of {lengths:?}", buffer.len()));
        }
        let is_padded = buffer.rows() > 1 && buffer.stride != buffer.columns();
        if is_padded && shape[3] != buffer.columns() {
            return invalid(
                "the last axis of a tensor must be as long as its buffer's rows, if those are padded",
            );
        }
        let row = if is_padded { buffer.stride } else { shape[3] };
        // Only those of an empty tensor can be too large, and they are never used.
        let strides = [(row * shape[2]).saturating_mul(shape[1]), row * shape[2], row, 1];
        Ok(Self { buffer, offset: 0, shape, strides, rank })
    }

    /// The elements of `buffer`'s memory that lie `strides` apart along each axis, from its first on. No two may be the same.
    pub fn strided(buffer: B, lengths: &[usize], steps: &[usize]) -> Result<Self> {
        let (rank, mut shape, mut strides) = (lengths.len(), [1; AXES], [1; AXES]);
        if !(1..=AXES).contains(&rank)
            || steps.len() != rank
            || lengths.iter().any(|&length| length > MAX_SIDE)
        {
            return invalid(format!("{lengths:?} and {steps:?} are not the shape and strides of a tensor"));
        }
        shape[AXES - rank..].copy_from_slice(lengths);
        strides[AXES - rank..].copy_from_slice(steps);
        let mut axes = [0, 1, 2, 3].map(|axis| (strides[axis] as u128, shape[axis] as u128));
        axes.sort();
        let extend = |span: u128, &(stride, length): &(u128, u128)| match length {
            0 | 1 => Some(span),
            _ => (stride >= span).then(|| span + stride * (length - 1)),
        };
        let room =
            buffer.rows().checked_sub(1).map_or(0, |last| last * buffer.stride + buffer.columns()) as u128;
        let is_inside = axes.iter().try_fold(1, extend).is_some_and(|span| span <= room);
        if !(shape.contains(&0) || is_inside && (strides[3] == 1 || shape[3] == 1)) {
            return invalid(format!(
                "a tensor's last stride is 1, and its elements are distinct and inside its buffer, unlike those of {lengths:?} \
                 with strides {steps:?}"
            ));
        }
        Ok(Self { buffer, offset: 0, shape, strides, rank })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape[AXES - self.rank..]
    }

    /// Has two axes change places, neither of which is the last. Nothing moves.
    pub fn transpose(mut self, first: usize, second: usize) -> Result<Self> {
        let (first, second) = (self.axis(first)?, self.axis(second)?);
        if first.max(second) == AXES - 1 {
            return invalid("the last axis of a tensor must stay last");
        }
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        Ok(self)
    }

    /// Keeps only a `range` of one axis.
    pub fn narrow(mut self, axis: usize, range: Range<usize>) -> Result<Self> {
        let at = self.axis(axis)?;
        if range.start > range.end || range.end > self.shape[at] {
            return invalid(format!("{range:?} is not inside axis {axis} of a tensor of {:?}", self.shape()));
        }
        (self.offset, self.shape[at]) =
            (self.offset.saturating_add(range.start.saturating_mul(self.strides[at])), range.len());
        Ok(self)
    }

    fn axis(&self, axis: usize) -> Result<usize> {
        if axis >= self.rank {
            return invalid(format!("a tensor of {:?} has no axis {axis}", self.shape()));
        }
        Ok(AXES - self.rank + axis)
    }

    fn put(&self, encoder: &mut Encoder, writes: bool) -> Result<()> {
        let (size, is_empty) = (size_of::<T>(), self.shape.contains(&0));
        // Along an axis of length 1 the stride means nothing, and can be what TMA likes.
        let stride =
            |axis: usize| if self.shape[axis] == 1 || is_empty { 16 / size } else { self.strides[axis] };
        let lines = self.shape[..3].iter().map(|&length| length as u128).product::<u128>();
        if stride(2) > u32::MAX as usize || lines * self.shape[3].div_ceil(64) as u128 > MAX_SIDE as u128 {
            return invalid(format!("a tensor of {:?} is too large to pass to a kernel", self.shape()));
        }
        let (lengths, bytes) =
            (self.shape.map(|length| length as u32), [0, 1, 2].map(|axis| (stride(axis) * size) as u64));
        let map = TensorMap {
            address: self.buffer.address() + if is_empty { 0 } else { (self.offset * size) as u64 },
            stride_bytes: bytes[2],
            rows: lengths[2],
            columns: lengths[3],
            element_bytes: size as u32,
            box_rows: BOX_ROWS,
            planes: Some([(lengths[0], bytes[0]), (lengths[1], bytes[1])]),
        };
        encoder.put_matrix(self.buffer.allocation.access(writes), map, stride(2) as u32)?;
        encoder.put(([lengths[0], lengths[1]], [bytes[0], bytes[1]]));
        Ok(())
    }
}

macro_rules! arguments {
    ($($read:ty, $written:ty;)*) => {$(
        impl<T: Element> Encode<Tensor<T>> for TensorView<$read> {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                self.put(encoder, false)
            }
        }

        impl<T: Element> Encode<TensorOutput<T>> for TensorView<$written> {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                self.put(encoder, true)?;
                // Its ticket and its cut are its own, so that no two tasks can claim one tile.
                encoder.put_new("a `TensorOutput`", 5)
            }
        }
    )*};
}

arguments! {
    &Buffer<T>, &mut Buffer<T>;
    Box<Buffer<T>>, Box<Buffer<T>>;
}
