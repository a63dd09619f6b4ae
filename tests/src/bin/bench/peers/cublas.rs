//! cuBLAS and cuBLASLt.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use cudarc::cublas::{result as blas, sys as blas_sys};
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t as Attribute;
use cudarc::cublaslt::sys::cudaDataType::{CUDA_R_8F_E4M3, CUDA_R_16BF, CUDA_R_32F};
use cudarc::cublaslt::{result as lt, sys as lt_sys};
use cudarc::driver::{result, sys};

use super::Graph;
use super::layers::{Layer, Layers};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;
/// How many of the algorithms that cuBLASLt suggests are tried.
const ALGORITHMS: usize = 8;

fn ensure_present() -> Result<()> {
    // SAFETY: loading NVIDIA's libraries runs only their own initializers.
    let present = unsafe { blas_sys::is_culib_present() && lt_sys::is_culib_present() };
    ensure!(present, "the peer is cuBLAS: put libcublas and libcublasLt on LD_LIBRARY_PATH");
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Cublas(usize);

impl Cublas {
    /// # Safety
    ///
    /// The stream must outlast it.
    pub unsafe fn new(stream: sys::CUstream) -> Result<Self> {
        ensure_present()?;
        let handle = blas::create_handle()?;
        // SAFETY: the caller's promise.
        unsafe { blas::set_stream(handle, stream.cast()) }?;
        Ok(Self(handle as usize))
    }

    /// Queues `C = A * B^T` in `bf16`, or in true `f32` if elements have four bytes.
    ///
    /// # Safety
    ///
    /// The addresses must be dense matrices of that shape, which last until the stream has finished.
    pub unsafe fn gemm(self, element_bytes: usize, shape: [usize; 3], [a, b, c]: [u64; 3]) -> Result<()> {
        use blas_sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        use blas_sys::cudaDataType_t::{CUDA_R_16BF, CUDA_R_32F};
        let ([m, n, k], alpha, beta) = (shape.map(|side| side as i32), 1.0f32, 0.0f32);
        let kind = if element_bytes == 4 { CUDA_R_32F } else { CUDA_R_16BF };
        // SAFETY: the caller's promise. cuBLAS is column-major, so it computes the transpose of C.
        Ok(unsafe {
            blas::gemm_ex(
                self.0 as _,
                CUBLAS_OP_T,
                CUBLAS_OP_N,
                n,
                m,
                k,
                (&raw const alpha).cast(),
                b as _,
                kind,
                k,
                a as _,
                kind,
                k,
                (&raw const beta).cast(),
                c as _,
                kind,
                n,
                blas_sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                blas_sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?)
    }
}

/// cuBLASLt's `input * weights^T` in `bf16`, for one shape.
pub struct Matmul {
    product: lt_sys::cublasLtMatmulDesc_t,
    /// Of the weights, the input and the output.
    layouts: [lt_sys::cublasLtMatrixLayout_t; 3],
    /// Its first choices, from the best on.
    pub algorithms: Vec<lt_sys::cublasLtMatmulAlgo_t>,
}

// SAFETY: cuBLASLt's objects belong to no thread, and the benchmarks make one call at a time.
unsafe impl Sync for Matmul {}

/// The addresses of the scales of 8-bit operands, and whether each stands for a block. The input's then lie column by column.
#[derive(Clone, Copy)]
pub struct Scales {
    pub input: u64,
    pub weights: u64,
    pub by_blocks: bool,
}

/// Made once, and never freed.
fn handle_and_workspace() -> Result<(lt_sys::cublasLtHandle_t, u64)> {
    static BOTH: OnceLock<(usize, u64)> = OnceLock::new();
    if BOTH.get().is_none() {
        ensure_present()?;
        // SAFETY: the memory is never read from here.
        _ = BOTH.set((lt::create_handle()? as usize, unsafe { result::malloc_sync(WORKSPACE_BYTES) }?));
    }
    BOTH.get().map(|&(handle, workspace)| (handle as _, workspace)).context("there is no handle")
}

impl Matmul {
    /// Of `bf16`, or with `scales` of e4m3, which it sums as exactly as it does by default.
    pub fn new(shape: [usize; 3], scales: Option<Scales>) -> Result<Self> {
        let Some(Scales { input, weights, by_blocks }) = scales else {
            return Self::with(shape, CUDA_R_16BF, |_| Ok(()));
        };
        Self::with(shape, CUDA_R_8F_E4M3, |matmul| {
            // The headers of CUDA 12.4 lack these two attributes, and their values: blocks of 128 x 128, and of 1 x 128.
            let modes = [(31, 5), (32, 4)].into_iter().filter(|_| by_blocks);
            modes.into_iter().try_for_each(|(attribute, mode)| matmul.set::<u32>(attribute, mode))?;
            matmul.set(Attribute::CUBLASLT_MATMUL_DESC_A_SCALE_POINTER as u32, weights)?;
            matmul.set(Attribute::CUBLASLT_MATMUL_DESC_B_SCALE_POINTER as u32, input)
        })
    }

    /// The algorithms are for what `prepare` has set.
    fn with(
        [rows, outputs, inputs]: [usize; 3],
        kind: lt_sys::cudaDataType,
        prepare: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Self> {
        let handle = handle_and_workspace()?.0;
        let layout =
            |kind, rows, columns| lt::create_matrix_layout(kind, columns as u64, rows as u64, columns as i64);
        let layouts @ [weights, input, output] = [
            layout(kind, outputs, inputs)?,
            layout(kind, rows, inputs)?,
            layout(CUDA_R_16BF, rows, outputs)?,
        ];
        let product = lt::create_matmul_desc(lt_sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F)?;
        let mut matmul = Self { product, layouts, algorithms: Vec::new() };
        matmul.set(
            Attribute::CUBLASLT_MATMUL_DESC_TRANSA as u32,
            blas_sys::cublasOperation_t::CUBLAS_OP_T as u32,
        )?;
        prepare(&matmul)?;
        let (preference, bytes, mut count) = (lt::create_matmul_pref()?, WORKSPACE_BYTES, 0);
        let limit = lt_sys::cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        // SAFETY: the handles are live, and the pointers are to locals of the sizes that cuBLASLt expects.
        unsafe {
            lt::set_matmul_pref_attribute(preference, limit, (&raw const bytes).cast(), 8)?;
            let mut found = [std::mem::zeroed::<lt_sys::cublasLtMatmulHeuristicResult_t>(); ALGORITHMS];
            let (most, list) = (ALGORITHMS as i32, found.as_mut_ptr());
            lt_sys::cublasLtMatmulAlgoGetHeuristic(
                handle, product, weights, input, output, output, preference, most, list, &mut count,
            )
            .result()?;
            matmul.algorithms = found[..count as usize].iter().map(|found| found.algo).collect();
        }
        ensure!(count > 0, "cuBLASLt has no algorithm for {rows} x {outputs} x {inputs}");
        Ok(matmul)
    }

    fn set<T>(&self, attribute: u32, value: T) -> Result<()> {
        type Set = unsafe extern "C" fn(lt_sys::cublasLtMatmulDesc_t, u32, *const c_void, usize) -> u32;
        // SAFETY: that is its signature. It reads so many bytes, and refuses a size that is not the attribute's.
        let status = unsafe {
            let set = lt_sys::culib().get::<Set>(b"cublasLtMatmulDescSetAttribute")?;
            set(self.product, attribute, (&raw const value).cast(), size_of::<T>())
        };
        ensure!(status == 0, "cuBLASLt refuses attribute {attribute} with status {status}");
        Ok(())
    }

    fn finish_like(&self, layer: &Layer) -> Result<()> {
        use lt_sys::cublasLtEpilogue_t as Epilogue;
        let epilogue = if layer.has_relu {
            Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS
        } else {
            Epilogue::CUBLASLT_EPILOGUE_BIAS
        };
        self.set(Attribute::CUBLASLT_MATMUL_DESC_EPILOGUE as u32, epilogue as u32)?;
        self.set(Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER as u32, layer.bias)
    }

    /// Queues it, with its algorithm of this rank.
    ///
    /// # Safety
    ///
    /// The stream must be live, and the only one that runs any of these. The addresses must be dense matrices of its shape.
    pub unsafe fn run(
        &self,
        stream: sys::CUstream,
        [input, weights, output]: [u64; 3],
        rank: usize,
    ) -> Result<()> {
        let ((handle, workspace), alpha, beta) = (handle_and_workspace()?, 1.0f32, 0.0f32);
        // SAFETY: the caller's promise.
        Ok(unsafe {
            lt::matmul(
                handle,
                self.product,
                (&raw const alpha).cast(),
                (&raw const beta).cast(),
                weights as _,
                self.layouts[0],
                input as _,
                self.layouts[1],
                null_mut(),
                self.layouts[2],
                output as _,
                self.layouts[2],
                &self.algorithms[rank],
                workspace as _,
                WORKSPACE_BYTES,
                stream.cast(),
            )
        }?)
    }
}

/// A graph of the layers for each of cuBLASLt's first choices, with bias and ReLU fused.
///
/// # Safety
///
/// The stream must be live, and `layers` must be in `bf16` throughout.
pub unsafe fn fused_graphs(stream: sys::CUstream, layers: &Layers) -> Result<Vec<Graph>> {
    let (first, shape) =
        (layers.each().next().context("there are no layers")?, [layers.rows, layers.width, layers.width]);
    let matmul = Matmul::with(shape, CUDA_R_16BF, |matmul| matmul.finish_like(&first))?;
    // SAFETY: the caller's promise.
    let graph = |rank| unsafe {
        Graph::capture(stream, || {
            layers.each().try_for_each(|layer| {
                matmul.finish_like(&layer)?;
                matmul.run(stream, [layer.input, layer.weights, layer.output], rank)
            })
        })
    };
    (0..matmul.algorithms.len()).map(graph).collect()
}
