//! Picks a kernel by element type.

use gpu_executor::{Float, Kernel, List, Matrix, Output, Payload, Requests, Share, bf16, f16};

use crate::gemm::{self, Scale};
use crate::mlp::{self, Batch, Layer};
use crate::{Activation, bias, matvec};

type Gemm<T> = Kernel<(Matrix<T>, Matrix<T>, Output<T>, Scale)>;
type MatVec<T> = Kernel<(Matrix<T>, Matrix<T>, Output<T>)>;
type Bias<T> = Kernel<(Matrix<T>, Matrix<f32>, Activation, Output<T>)>;
type NarrowMlp<T> = Kernel<(List<Layer<T>>,), Share<Requests<Matrix<T>, Payload<f32>>>>;
type Mlp<T> = Kernel<(List<Layer<T>>,), Share<Requests<Batch<T>, ()>>>;

/// An element type for which this crate has kernels.
pub trait Dtype: Float {
    /// Columns of C in a block's tile of [`gemm`](Self::gemm).
    const GEMM_TILE_COLUMNS: u32;
    /// Outputs of a layer in a block's tile of [`mlp`](Self::mlp).
    const MLP_TILE_COLUMNS: u32;

    /// See [`mod@gemm`].
    fn gemm(transpose_a: bool, transpose_b: bool) -> Gemm<Self>;
    /// See [`mod@matvec`].
    fn matvec() -> MatVec<Self>;
    /// See [`mod@bias`].
    fn bias() -> Bias<Self>;
    /// See [`mod@mlp`].
    fn mlp() -> Mlp<Self>;
    /// The resident MLP for layers of up to [`mlp::narrow::WIDTH`].
    fn narrow_mlp() -> NarrowMlp<Self>;
}

macro_rules! dtypes {
    ($($type:ty, $size:literal: $nn:ident $nt:ident $tn:ident $tt:ident $matvec:ident $bias:ident $mlp:ident $narrow:ident;)*) => {$(
        impl Dtype for $type {
            const GEMM_TILE_COLUMNS: u32 = gemm::TILE_COLUMNS[$size];
            const MLP_TILE_COLUMNS: u32 = mlp::TILE_COLUMNS[$size];

            fn gemm(transpose_a: bool, transpose_b: bool) -> Gemm<Self> {
                match (transpose_a, transpose_b) {
                    (false, false) => gemm::$nn(),
                    (false, true) => gemm::$nt(),
                    (true, false) => gemm::$tn(),
                    (true, true) => gemm::$tt(),
                }
            }

            fn matvec() -> MatVec<Self> {
                matvec::$matvec()
            }

            fn bias() -> Bias<Self> {
                bias::$bias()
            }

            fn mlp() -> Mlp<Self> {
                mlp::$mlp()
            }

            fn narrow_mlp() -> NarrowMlp<Self> {
                mlp::narrow::$narrow()
            }
        }
    )*};
}

dtypes! {
    bf16, 0: gemm_bf16_nn gemm_bf16_nt gemm_bf16_tn gemm_bf16_tt matvec_bf16 bias_bf16 mlp_bf16 narrow_bf16;
    f16, 0: gemm_f16_nn gemm_f16_nt gemm_f16_tn gemm_f16_tt matvec_f16 bias_f16 mlp_f16 narrow_f16;
    f32, 1: gemm_f32_nn gemm_f32_nt gemm_f32_tn gemm_f32_tt matvec_f32 bias_f32 mlp_f32 narrow_f32;
}
