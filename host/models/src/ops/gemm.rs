//! GEMM, MatVec, and bias and activation.

use std::ops::Range;

use gpu_executor::strip::PATCH_SIDE;
use gpu_host::{AutoGrid, Device, DeviceOp};
use gpu_kernels::gemm::{Scale, gemm_instances};
use gpu_kernels::matvec::dots::{AT_ONCE, dots_instances};
use gpu_kernels::{Activation, bias, matvec};

use super::product::{Operand, Product, Read, Write};
use crate::instances::{best, only};
use crate::planner::{Pass, even_share};
use crate::{Error, Number, Result};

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

/// `C = alpha * A * B + beta * C`, with sums in `f32`. The same call on the same GPU gives the same bits.
///
/// It may take a [workspace](Device::workspace): up to 256 MiB for each operand whose rows are not aligned to 16 bytes, and up to
/// 32 MiB where blocks share a long sum.
pub fn gemm<'a, T: Number>(
    device: &Device,
    a: impl Into<Read<'a, T>>,
    b: impl Into<Read<'a, T>>,
    c: impl Into<Write<'a, T>>,
    options @ Gemm { alpha, beta, transpose_a, transpose_b }: Gemm,
) -> Result<DeviceOp<'a, ()>> {
    let product = product(device, (a.into(), b.into(), c.into()), options)?;
    let (m, n) = product.c.shape();
    let [a, b] = &product.operands;
    let (matrix, vector) = if m == 1 { (b, a) } else { (a, b) };
    // Each element is read once, so to repack it would take longer than the product.
    if m.min(n) == 1 && !a.is_transposed && !b.is_transposed && matrix.window.alignment() < 16 {
        let inputs = (matrix.window.clone(), vector.window.clone(), product.c);
        return Ok(dots(device, inputs, Scale { alpha, beta }));
    }
    // Without TMA, strips stream a matrix faster than tiles do.
    if device.is_portable()
        && (transpose_a, transpose_b) == (false, true)
        && m.min(n) <= PATCH_SIDE as usize
        && let Some(kernel) = best(device.shared_bytes(), matvec::matvec_instances::<T>())
    {
        let [a, b] = product.operands.map(|operand| operand.window);
        let (matrix, vectors) = if m <= n { (b, a) } else { (a, b) };
        let inputs = (matrix, vectors, product.c, Scale { alpha, beta }, m > n);
        return Ok(device.launch(kernel, patch_blocks(device, m.max(n)), inputs).map(drop));
    }
    Ok(product.run(None))
}

/// For tests and benchmarks: one of the ways that [`gemm`] chooses from, if there are more than `number`.
#[doc(hidden)]
pub fn gemm_candidate<'a, T: Number>(
    device: &Device,
    matrices: (Read<'a, T>, Read<'a, T>, Write<'a, T>),
    options: Gemm,
    number: usize,
) -> Result<Option<(Pass, DeviceOp<'a, ()>)>> {
    let product = product(device, matrices, options)?;
    Ok(product.passes().into_iter().nth(number).map(|pass| (pass.clone(), product.run(Some(pass)))))
}

type Factors = dyn Fn([Range<usize>; 2], f32) -> gpu_host::Result<Scale> + Send + Sync;

fn product<'a, T: Number>(
    device: &Device,
    (a, b, c): (Read<'a, T>, Read<'a, T>, Write<'a, T>),
    Gemm { alpha, beta, transpose_a, transpose_b }: Gemm,
) -> Result<Product<'a, T, T, Scale, Box<Factors>>> {
    let operands = [
        Operand { window: a, is_transposed: transpose_a },
        Operand { window: b, is_transposed: !transpose_b },
    ];
    let ([(m, k), (n, depth)], (rows, columns)) = (operands.each_ref().map(Operand::shape), c.shape());
    if (k, rows, columns) != (depth, m, n) {
        return Err(Error::Shape(format!("{m} x {k} times {depth} x {n} does not give {rows} x {columns}")));
    }
    let (factors, kind) = (Box::new(move |_, beta| Ok(Scale { alpha, beta })), "plain");
    Ok(Product {
        device: device.clone(),
        operands,
        c,
        beta,
        factors,
        kind,
        whole: gemm_instances,
        split: gemm_instances,
    })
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
    let scale = Scale { alpha: 1.0, beta: 0.0 };
    Ok(match best(device.shared_bytes(), matvec::matvec_instances::<T>()).filter(|_| a.alignment() >= 16) {
        Some(kernel) => device.launch(kernel, patch_blocks(device, rows), (a, x, y, scale, true)).map(drop),
        None => dots(device, (a, x, y), scale),
    })
}

fn dots<'a, T: Number>(
    device: &Device,
    (a, x, y): (Read<'a, T>, Read<'a, T>, Write<'a, T>),
    scale: Scale,
) -> DeviceOp<'a, ()> {
    // A row gets more lanes only if they have work, and then only if that does not crowd the GPU.
    let (rows, columns) = a.shape();
    let is_crowded = rows > 16 * device.processors() as usize;
    let each = if columns <= 16 * AT_ONCE {
        16
    } else if columns <= 64 * AT_ONCE || is_crowded {
        4
    } else {
        1
    };
    let mut instances = dots_instances::<T>();
    instances.retain(|kernel| kernel.constant::<u32>("ROWS") == each);
    device.launch(instances[0], AutoGrid, (a, x, y, scale)).map(drop)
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
