//! Our attention as a custom op of candle's. `cargo run --features cuda` has it on candle's stream, and `cargo run` on the simulator.

use candle_core::{CpuStorage, CustomOp3, DType, Error, Layout, Result, Shape, Tensor};
use gpu_host::{Backend, Buffer, Device};
use gpu_models::ops::{Attention, attention};
use half::bf16;

/// Causal, of contiguous `bf16` that is batch x heads x length x head size.
struct CausalAttention;

/// `inputs` are the addresses of three storages, with their layouts.
///
/// # Safety
///
/// `output` must have room for as many values as the first. All must be on `device`, and be used and freed in `stream`'s order.
unsafe fn launch(
    device: &Device,
    stream: usize,
    inputs: [(u64, &Layout); 3],
    output: u64,
) -> anyhow::Result<()> {
    let view = |address: u64, layout: &Layout| -> anyhow::Result<Buffer<bf16>> {
        let (batch, heads, length, size) = layout.shape().dims4()?;
        anyhow::ensure!(layout.is_contiguous(), "attention takes contiguous tensors");
        // SAFETY: the caller's promise.
        Ok(unsafe { device.view(address, (batch * heads * length, size), size, ()) }?)
    };
    let [q, k, v] = inputs.map(|(address, layout)| view(address + 2 * layout.start_offset() as u64, layout));
    let ((q, k, v), mut output) = ((q?, k?, v?), view(output, inputs[0].1)?);
    let [q_shape, k_shape, v_shape] = inputs.map(|(_, layout)| layout.dims());
    let tensors = [q.tensor(q_shape)?, k.tensor(k_shape)?, v.tensor(v_shape)?];
    let operation = attention(device, tensors, output.tensor_mut(q_shape)?, Attention::new().causal(true))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { device.issue(stream, operation) }?)
}

impl CustomOp3 for CausalAttention {
    fn name(&self) -> &'static str {
        "causal-attention"
    }

    fn cpu_fwd(
        &self,
        q: &CpuStorage,
        q_layout: &Layout,
        k: &CpuStorage,
        k_layout: &Layout,
        v: &CpuStorage,
        v_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let address = |storage: &CpuStorage| storage.as_slice::<bf16>().map(|values| values.as_ptr() as u64);
        let inputs = [(address(q)?, q_layout), (address(k)?, k_layout), (address(v)?, v_layout)];
        let device = Device::open(Backend::Sim).map_err(Error::wrap)?;
        let mut output = vec![bf16::ZERO; q_layout.shape().elem_count()];
        // SAFETY: all are borrowed for the call, which on the simulator waits for the kernel.
        unsafe { launch(&device, 0, inputs, output.as_mut_ptr() as u64) }.map_err(Error::msg)?;
        Ok((CpuStorage::BF16(output), q_layout.shape().clone()))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        q: &candle_core::CudaStorage,
        q_layout: &Layout,
        k: &candle_core::CudaStorage,
        k_layout: &Layout,
        v: &candle_core::CudaStorage,
        v_layout: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        use candle_core::cuda::cudarc::driver::{DevicePtr, DevicePtrMut};

        let stream = q.device.cuda_stream();
        let device = Device::gpu(stream.context().ordinal() as u32).map_err(Error::wrap)?;
        // SAFETY: the kernel writes all of it.
        let mut output = unsafe { q.device.alloc::<bf16>(q_layout.shape().elem_count()) }?;
        {
            // Each guard notes the use behind our launch.
            let (q, _q) = q.as_cuda_slice::<bf16>()?.device_ptr(&stream);
            let (k, _k) = k.as_cuda_slice::<bf16>()?.device_ptr(&stream);
            let (v, _v) = v.as_cuda_slice::<bf16>()?.device_ptr(&stream);
            let (output, _output) = output.device_ptr_mut(&stream);
            let inputs = [(q, q_layout), (k, k_layout), (v, v_layout)];
            // SAFETY: candle uses and frees them on this stream, which is of the GPU's primary context.
            unsafe { launch(&device, stream.cu_stream() as usize, inputs, output) }.map_err(Error::msg)?;
        }
        Ok((candle_core::CudaStorage::wrap_cuda_slice(output, q.device.clone()), q_layout.shape().clone()))
    }
}

/// The same by candle's own operations, in `f64`.
fn reference(q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Tensor> {
    let [q, k, v] = [q, k, v].map(|tensor| tensor.to_dtype(DType::F64));
    let (q, k, v) = (q?, k?, v?);
    let (_, _, length, size) = q.dims4()?;
    let scores = (q.matmul(&k.t()?)? / (size as f64).sqrt())?;
    let weights = scores.exp()?.broadcast_mul(&Tensor::tril2(length, DType::F64, q.device())?)?;
    weights.broadcast_div(&weights.sum_keepdim(3)?)?.matmul(&v)
}

fn main() -> anyhow::Result<()> {
    let (cpu, device) = (candle_core::Device::Cpu, candle_core::Device::cuda_if_available(0)?);
    let all = Tensor::randn(0f32, 1.0, (3, 2, 2, 100, 64), &cpu)?.to_dtype(DType::BF16)?;
    let there = all.to_device(&device)?;
    let found = there.get(0)?.apply_op3_no_bwd(&there.get(1)?, &there.get(2)?, &CausalAttention)?;

    let expected = reference(&all.get(0)?, &all.get(1)?, &all.get(2)?)?;
    let difference = (found.to_device(&cpu)?.to_dtype(DType::F64)? - &expected)?;
    let error = (difference.norm()? / expected.norm()?)?.to_scalar::<f64>()?;
    println!("On {:?} the relative error is {error:.1e}", device.location());
    anyhow::ensure!(error < 1e-2, "that is too much");
    Ok(())
}
