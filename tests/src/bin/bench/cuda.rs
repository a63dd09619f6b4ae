//! The driver calls that only benchmarks make: timing events, and cuBLAS as a peer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::cublas::{result as blas, sys as blas_sys};
use cudarc::driver::{CudaContext, result, sys};
use gpu_executor::bf16;
use gpu_host::{Buffer, Stream};

const BURST: u32 = 10;

/// The GPU's name, and its driver's version.
pub fn identity() -> Result<(String, String)> {
    let smi = std::process::Command::new("nvidia-smi")
        .args(["--query-gpu=driver_version", "--format=csv,noheader"])
        .output();
    let driver =
        smi.ok().and_then(|output| Some(String::from_utf8(output.stdout).ok()?.lines().next()?.to_string()));
    Ok((CudaContext::new(0)?.name()?, driver.unwrap_or_else(|| "unknown".into())))
}

fn raw(stream: &Stream) -> Result<sys::CUstream> {
    Ok(stream.cuda_stream().context("benchmarks need a GPU")? as sys::CUstream)
}

/// Seconds for each of ten launches after a rest. A longer run would measure the power limit.
pub async fn burst(stream: &Stream, mut launch: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let event = || result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
    let (stream, start, end) = (raw(stream)?, event()?, event()?);
    std::thread::sleep(Duration::from_millis(30));
    launch().await?;
    // SAFETY: the event is new, and the stream is borrowed.
    unsafe { result::event::record(start, stream) }?;
    for _ in 0..BURST {
        launch().await?;
    }
    // SAFETY: as above, and neither event is used after it is destroyed.
    unsafe {
        result::event::record(end, stream)?;
        result::event::synchronize(end)?;
        let milliseconds = result::event::elapsed(start, end)?;
        result::event::destroy(start)?;
        result::event::destroy(end)?;
        Ok(f64::from(milliseconds) / 1e3 / f64::from(BURST))
    }
}

/// cuBLAS, on the stream of our kernels.
pub struct Cublas(blas_sys::cublasHandle_t, Stream);

impl Cublas {
    pub fn new(stream: &Stream) -> Result<Self> {
        // SAFETY: loading NVIDIA's library runs only its own initializers.
        let present = unsafe { blas_sys::is_culib_present() };
        ensure!(present, "the peer is cuBLAS: put libcublas on LD_LIBRARY_PATH");
        let cublas = Self(blas::create_handle()?, stream.clone());
        // SAFETY: both handles are live.
        unsafe { blas::set_stream(cublas.0, raw(stream)?.cast()) }?;
        Ok(cublas)
    }

    /// Queues `C = A * B^T`.
    ///
    /// # Safety
    ///
    /// The buffers must be dense, of shapes that fit, and left alone until [`finish`](Self::finish).
    pub unsafe fn gemm(&self, a: &Buffer<bf16>, b: &Buffer<bf16>, c: &mut Buffer<bf16>) -> Result<()> {
        use blas_sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        let (m, n, k) = (a.rows() as i32, b.rows() as i32, a.columns() as i32);
        let (kind, alpha, beta) = (blas_sys::cudaDataType_t::CUDA_R_16BF, 1.0f32, 0.0f32);
        // SAFETY: the caller's promise. cuBLAS is column-major, so it computes the transpose of C.
        Ok(unsafe {
            blas::gemm_ex(
                self.0,
                CUBLAS_OP_T,
                CUBLAS_OP_N,
                n,
                m,
                k,
                (&raw const alpha).cast(),
                b.address() as _,
                kind,
                k,
                a.address() as _,
                kind,
                k,
                (&raw const beta).cast(),
                c.address() as _,
                kind,
                n,
                blas_sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                blas_sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?)
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { result::stream::synchronize(raw(&self.1)?) }?)
    }
}
