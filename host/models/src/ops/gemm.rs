//! GEMM, MatVec, and bias and activation.

use gpu_executor::strip::PATCH_SIDE;
use gpu_executor::{ColumnMajor, Kernel, Matrix, Output, Pairing, RowMajor};
use gpu_host::{Buffer, Device, DeviceOp, Window};
use gpu_kernels::gemm::{Scale, gemm_instances};
use gpu_kernels::{Activation, bias, matvec};

use crate::instances::{best, fitting, only};
use crate::tiling::{Tiling, even_share};
use crate::{Error, Number, Result};

type Read<'a, T> = Window<&'a Buffer<T>>;
type Write<'a, T> = Window<&'a mut Buffer<T>>;

/// The options of [`gemm`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Gemm {
    /// The factor of the product.
    pub alpha: f32,
    /// The factor of what C held. If it is zero, C is not read.
    pub beta: f32,
    /// Whether to use the transpose of A.
    pub transpose_a: bool,
    /// Whether to use the transpose of B.
    pub transpose_b: bool,
}

impl Gemm {
    /// `C = A * B`.
    pub const fn new() -> Self {
        Self { alpha: 1.0, beta: 0.0, transpose_a: false, transpose_b: false }
    }

    /// With these factors of the product, and of what C held.
    #[must_use]
    pub const fn scale(self, alpha: f32, beta: f32) -> Self {
        Self { alpha, beta, ..self }
    }

    /// With the transpose of A, of B, or of both.
    #[must_use]
    pub const fn transpose(self, transpose_a: bool, transpose_b: bool) -> Self {
        Self { transpose_a, transpose_b, ..self }
    }
}

impl Default for Gemm {
    fn default() -> Self {
        Self::new()
    }
}

/// `C = alpha * A * B + beta * C`, with sums in `f32`.
pub fn gemm<'a, T: Number>(
    device: &Device,
    a: impl Into<Read<'a, T>>,
    b: impl Into<Read<'a, T>>,
    c: impl Into<Write<'a, T>>,
    options @ Gemm { alpha, beta, transpose_a, transpose_b }: Gemm,
) -> Result<DeviceOp<'a, ()>> {
    let (a, b, c) = (a.into(), b.into(), c.into());
    let used = |(rows, columns), transpose| if transpose { (columns, rows) } else { (rows, columns) };
    let ((m, k), (depth, n)) = (used(a.shape(), transpose_a), used(b.shape(), transpose_b));
    if k != depth || c.shape() != (m, n) {
        let (rows, columns) = c.shape();
        return Err(Error::Shape(format!("{m} x {k} times {depth} x {n} does not give {rows} x {columns}")));
    }
    let scale = Scale { alpha, beta };
    if !transpose_a
        && transpose_b
        && m.min(n) <= PATCH_SIDE as usize
        && let Some(kernel) = best(device.shared_bytes(), matvec::matvec_instances::<T>())
    {
        let (matrix, vectors, blocks) =
            if m <= n { (b, a, patch_blocks(device, n)) } else { (a, b, patch_blocks(device, m)) };
        return Ok(device.launch(kernel, blocks, (matrix, vectors, c, scale, m > n)).map(drop));
    }
    let Tiling { kernel, pairing, blocks, .. } =
        plan((device.shared_bytes(), device.processors()), options, [m, n, k]);
    Ok(device.launch(kernel, blocks, (a, b, c, scale, pairing)).map(drop))
}

type GemmKernel<T> = Kernel<(Matrix<T>, Matrix<T>, Output<T>, Scale, Pairing)>;

/// For a GPU with so much `room` in a block's shared memory, and so many SMs.
fn plan<T: Number>(
    (room, processors): (u32, u32),
    options: Gemm,
    shape: [usize; 3],
) -> Tiling<GemmKernel<T>> {
    let mut instances = gemm_instances::<T>();
    instances.retain(|kernel| {
        kernel.has_type::<ColumnMajor>("A") == options.transpose_a
            && kernel.has_type::<RowMajor>("B") == options.transpose_b
    });
    let tile = |kernel: &GemmKernel<T>| ["M", "N", "K"].map(|side| kernel.constant(side));
    Tiling::choose(&fitting(room, instances), tile, &[shape], processors)
}

/// `y = A * x`, where x is one row and y is one column.
pub fn matvec<'a, T: Number>(
    device: &Device,
    a: impl Into<Read<'a, T>>,
    x: impl Into<Read<'a, T>>,
    y: impl Into<Write<'a, T>>,
) -> Result<DeviceOp<'a, ()>> {
    let (a, x, y) = (a.into(), x.into(), y.into());
    let (rows, columns) = a.shape();
    if x.shape() != (1, columns) || y.shape() != (rows, 1) {
        return Err(Error::Shape(format!(
            "a {rows} x {columns} matrix takes x of (1, {columns}) and gives y of ({rows}, 1), not {:?} and {:?}",
            x.shape(),
            y.shape()
        )));
    }
    if let Some(kernel) = best(device.shared_bytes(), matvec::matvec_instances::<T>()) {
        let scale = Scale { alpha: 1.0, beta: 0.0 };
        return Ok(device.launch(kernel, patch_blocks(device, rows), (a, x, y, scale, true)).map(drop));
    }
    let kernel = only(device.shared_bytes(), matvec::exact::exact_matvec_instances::<T>());
    Ok(device.launch(kernel, blocks(device, (rows, 1), (matvec::exact::TILE_ROWS, 1)), (a, x, y)).map(drop))
}

/// `Y = activation(X + bias)`, where the bias is one row, or has no rows.
pub fn bias_activation<'a, T: Number>(
    device: &Device,
    x: impl Into<Read<'a, T>>,
    bias: impl Into<Read<'a, f32>>,
    activation: Activation,
    y: impl Into<Write<'a, T>>,
) -> Result<DeviceOp<'a, ()>> {
    let (x, bias, y) = (x.into(), bias.into(), y.into());
    let shape @ (_, columns) = x.shape();
    if y.shape() != shape || (bias.shape() != (1, columns) && bias.shape().0 != 0) {
        return Err(Error::Shape(format!(
            "X of {shape:?} takes a bias of (1, {columns}) and gives Y of the same shape, not {:?} and {:?}",
            bias.shape(),
            y.shape()
        )));
    }
    Ok(device
        .launch(
            only(device.shared_bytes(), bias::bias_instances::<T>()),
            blocks(device, shape, (bias::TILE_ROWS, bias::TILE_COLUMNS)),
            (x, bias, activation, y),
        )
        .map(drop))
}

fn blocks(device: &Device, (rows, columns): (usize, usize), tile: (u32, u32)) -> u32 {
    even_share(
        rows.div_ceil(tile.0 as usize) * columns.div_ceil(tile.1 as usize),
        device.processors() as usize,
    )
}

fn patch_blocks(device: &Device, outputs: usize) -> u32 {
    blocks(device, (outputs, 1), (PATCH_SIDE, 1))
}

#[cfg(test)]
mod tests {
    use gpu_executor::Pairing;
    use half::bf16;

    use super::*;

    #[test]
    fn the_tile_is_the_largest_that_fills_the_gpu() {
        for (shape, tile, pairing, blocks) in [
            ([8192, 8192, 8192], [128, 256], Pairing::Stacked, 128),
            ([1024, 2048, 4096], [128, 128], Pairing::Stacked, 128),
            ([128, 8192, 8192], [64, 128], Pairing::Stacked, 128),
            ([40, 8192, 8192], [64, 64], Pairing::Abreast, 128),
            ([20, 20, 20], [64, 64], Pairing::Stacked, 2),
        ] {
            let tiling = plan::<bf16>((227 << 10, 132), Gemm::new().transpose(false, true), shape);
            assert_eq!(
                (&tiling.tile[..2], tiling.pairing, tiling.blocks),
                (&tile[..], pairing, blocks),
                "{shape:?}"
            );
            let compact = plan::<bf16>((99 << 10, 132), Gemm::new().transpose(false, true), shape);
            assert_eq!(compact.kernel.name(), "gemm_bf16_RowMajor_RowMajor_128_128_64_2_2");
        }
    }
}
