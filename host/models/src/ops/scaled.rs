//! The GEMM of 8-bit floats.

use std::ops::Range;

use gpu_executor::F8E4M3;
use gpu_host::{Buffer, Device, DeviceOp, Window};
use gpu_kernels::gemm::scaled::{BLOCK, Scales, scaled_gemm_instances};

use super::product::{GemmKernel, Operand, Product, Write};
use crate::{Error, Number, Result};

/// A matrix of 8-bit floats, each of which stands for itself times its scale.
#[derive(Clone)]
pub struct Scaled<'a> {
    /// The sum goes along its rows.
    pub values: Window<&'a Buffer<F8E4M3>>,
    /// Their shape says what each covers. See [`scaled_gemm`].
    pub scales: Window<&'a Buffer<f32>>,
}

impl<'a> Scaled<'a> {
    /// From buffers or windows.
    pub fn new(
        values: impl Into<Window<&'a Buffer<F8E4M3>>>,
        scales: impl Into<Window<&'a Buffer<f32>>>,
    ) -> Self {
        Self { values: values.into(), scales: scales.into() }
    }
}

/// `C = A * B^T`, for A of M x K and B of N x K. Each 128 terms are summed in the tensor cores, and those sums in `f32`.
///
/// Each operand has one scale, or a column with one for each row. Or both have one for each block: A's are 1 x 128, so it has
/// M x ⌈K / 128⌉ scales, and B's are 128 x 128, so it has ⌈N / 128⌉ x ⌈K / 128⌉. Workspaces are as for [`gemm`](super::gemm).
pub fn scaled_gemm<'a, T: Number>(
    device: &Device,
    a: Scaled<'a>,
    b: Scaled<'a>,
    c: impl Into<Write<'a, T>>,
) -> Result<DeviceOp<'a, ()>> {
    let (c, block) = (c.into(), BLOCK as usize);
    let ((m, k), (n, depth), (rows, columns)) = (a.values.shape(), b.values.shape(), c.shape());
    if (k, rows, columns) != (depth, m, n) {
        return Err(Error::Shape(format!(
            "{m} x {k} times the transpose of {n} x {depth} does not give {rows} x {columns}"
        )));
    }
    let (shapes, blocks) = (
        [a.scales.shape(), b.scales.shape()],
        [(m, k.div_ceil(block)), (n.div_ceil(block), k.div_ceil(block))],
    );
    let by_blocks = shapes == blocks;
    if !by_blocks && shapes.iter().zip([m, n]).any(|(&shape, rows)| shape != (1, 1) && shape != (rows, 1)) {
        return Err(Error::Shape(format!(
            "the scales of A and B have the shapes {shapes:?}. Each must be (1, 1) or a column for its {m} or {n} rows, or both must be by blocks: {blocks:?}"
        )));
    }
    let operands = [a.values, b.values].map(|window| Operand { window, is_transposed: false });
    let factors = move |[rows, columns]: [Range<usize>; 2], _| {
        let columns = if by_blocks { columns.start / block..columns.end.div_ceil(block) } else { columns };
        let part = |scales: &Window<&'a Buffer<f32>>, rows| match scales.shape() {
            (1, _) => Ok(scales.clone()),
            (_, columns) => scales.window(rows, 0..columns),
        };
        Ok((part(&a.scales, rows)?, part(&b.scales, columns)?))
    };
    let (kind, whole, split): (_, fn() -> _, fn() -> _) = match by_blocks {
        true => ("scaled by blocks", instances::<T, true>, instances::<f32, true>),
        false => ("scaled", instances::<T, false>, instances::<f32, false>),
    };
    Ok(Product { device: device.clone(), operands, c, beta: 0.0, factors, kind, whole, split }.run(None))
}

fn instances<T: Number, const BY_BLOCKS: bool>() -> Vec<GemmKernel<F8E4M3, T, Scales>> {
    let mut instances = scaled_gemm_instances::<T>();
    instances.retain(|kernel| kernel.constant::<u32>("BY_BLOCKS") == u32::from(BY_BLOCKS));
    instances
}
