//! Our attention as a custom op of candle's. Tensors on a GPU need the feature `cuda`, and those on the CPU run on the simulator.

#![cfg_attr(not(feature = "cuda"), forbid(unsafe_code))]

use std::ops::Range;

use candle_core::{CpuStorage, CustomOp3, DType, Error, Layout, Result, Shape, Tensor, bail};
use gpu_host::{Backend, Buffer, Device, DeviceOp};
pub use gpu_models::ops::Attention;
use half::bf16;

/// Of contiguous `bf16` that is batch x heads x length x head size. A backward pass through it is an error.
///
/// On a GPU it runs on candle's stream, which all three must share. The stream of `Device::new_cuda` is each thread's own, so
/// as with candle's own operations, tensors that pass between threads need `Device::new_cuda_with_stream`.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: Attention) -> Result<Tensor> {
    for (name, tensor) in [("q", q), ("k", k), ("v", v)] {
        if (tensor.dtype(), tensor.rank()) != (DType::BF16, 4) {
            let (kind, shape) = (tensor.dtype().as_str(), tensor.dims());
            bail!(
                "attention takes bf16 of batch x heads x length x head size, and `{name}` is {kind} of {shape:?}"
            );
        }
        if !tensor.is_contiguous() {
            bail!("attention takes contiguous tensors: pass `{name}.contiguous()?`");
        }
    }
    q.apply_op3(k, v, Op(options))
}

/// Where a contiguous layout's values lie in a storage of `len`. Safe code can give candle a shape that is too large for that.
fn values(layout: &Layout, len: usize) -> Result<Range<usize>> {
    let start = layout.start_offset();
    match layout.dims().iter().try_fold(1usize, |count, &side| count.checked_mul(side)) {
        Some(0) => Ok(0..0),
        Some(count) if count <= len.saturating_sub(start) => Ok(start..start + count),
        _ => bail!("a tensor of {:?} does not fit its storage of {len}", layout.dims()),
    }
}

/// With a row for each position of each head. The layout's [`values`] must have been found.
fn matrix(layout: &Layout) -> Result<(usize, usize)> {
    let (batch, heads, length, size) = layout.shape().dims4()?;
    Ok((batch * heads * length, size))
}

struct Op(Attention);

impl Op {
    fn operation<'a>(
        &self,
        device: &Device,
        [q, k, v]: &'a [(Buffer<bf16>, &Layout); 3],
        output: &'a mut Buffer<bf16>,
    ) -> gpu_models::Result<DeviceOp<'a, ()>> {
        let tensor = |(buffer, layout): &'a (Buffer<bf16>, &Layout)| buffer.tensor(layout.dims());
        let inputs = [tensor(q)?, tensor(k)?, tensor(v)?];
        gpu_models::ops::attention(device, inputs, output.tensor_mut(q.1.dims())?, self.0)
    }
}

impl CustomOp3 for Op {
    fn name(&self) -> &'static str {
        "attention"
    }

    /// It works on copies, since a simulated kernel that passes its deadline can outlive the call.
    fn cpu_fwd(
        &self,
        q: &CpuStorage,
        q_layout: &Layout,
        k: &CpuStorage,
        k_layout: &Layout,
        v: &CpuStorage,
        v_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let device = Device::open(Backend::Sim).map_err(Error::wrap)?;
        let copy = |storage: &CpuStorage, layout| -> Result<_> {
            let all = storage.as_slice::<bf16>()?;
            let values = &all[values(layout, all.len())?];
            Ok((device.upload(matrix(layout)?, values).sync().map_err(Error::wrap)?, layout))
        };
        let inputs = [copy(q, q_layout)?, copy(k, k_layout)?, copy(v, v_layout)?];
        let mut output = device.zeros(matrix(q_layout)?).sync().map_err(Error::wrap)?;
        self.operation(&device, &inputs, &mut output).map_err(Error::wrap)?.sync().map_err(Error::wrap)?;
        let output = output.to_host_vec().sync().map_err(Error::wrap)?;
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
        // candle has only checked that they are on one GPU.
        if [k, v].iter().any(|other| other.device.cuda_stream().cu_stream() != stream.cu_stream()) {
            bail!("attention takes tensors of one stream, and these are of devices that each have their own");
        }
        let [q_view, k_view, v_view] =
            [(q, q_layout), (k, k_layout), (v, v_layout)].map(|(storage, layout)| {
                let all = storage.as_cuda_slice::<bf16>()?;
                values(layout, all.len()).map(|range| all.slice(range))
            });
        let views = [q_view?, k_view?, v_view?];
        let device = Device::gpu(stream.context().ordinal() as u32).map_err(Error::wrap)?;
        // SAFETY: the kernel writes all of it.
        let mut output = unsafe { q.device.alloc::<bf16>(q_layout.shape().elem_count()) }?;
        {
            // Each guard notes the use behind our launch.
            let [(q, _q), (k, _k), (v, _v)] = views.each_ref().map(|view| view.device_ptr(&stream));
            let (output, _output) = output.device_ptr_mut(&stream);
            let view = |address, layout| -> Result<_> {
                let shape = matrix(layout)?;
                // SAFETY: each holds that layout's values, on this GPU. candle uses and frees them in the stream's order.
                Ok((unsafe { device.view(address, shape, shape.1, ()) }.map_err(Error::wrap)?, layout))
            };
            let inputs = [view(q, q_layout)?, view(k, k_layout)?, view(v, v_layout)?];
            let (mut output, _) = view(output, q_layout)?;
            let operation = self.operation(&device, &inputs, &mut output).map_err(Error::wrap)?;
            // SAFETY: likewise, and the stream is of the GPU's primary context.
            unsafe { device.issue(stream.cu_stream() as usize, operation) }.map_err(Error::wrap)?;
        }
        Ok((candle_core::CudaStorage::wrap_cuda_slice(output, q.device.clone()), q_layout.shape().clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ones(shape: &[usize]) -> Tensor {
        Tensor::ones(shape, DType::BF16, &candle_core::Device::Cpu).unwrap()
    }

    #[test]
    fn a_layout_must_lie_in_its_storage() {
        let layout = Layout::contiguous_with_offset((1, 2, 3, 4), 5);
        assert_eq!(values(&layout, 29).unwrap(), 5..29);
        assert!(values(&layout, 28).unwrap_err().to_string().contains("does not fit"));
    }

    #[test]
    fn an_empty_tensor_may_start_past_its_storage() -> Result<()> {
        let x = ones(&[2, 2, 4, 8]).narrow(0, 2, 0)?.narrow(1, 1, 1)?.contiguous()?;
        assert_eq!(attention(&x, &x, &x, Attention::new())?.dims(), [0, 1, 4, 8]);
        Ok(())
    }

    #[test]
    fn an_error_names_the_tensor() -> Result<()> {
        let x = ones(&[1, 2, 4, 8]);
        for (k, words) in [
            (x.to_dtype(DType::F32)?, "`k` is f32 of [1, 2, 4, 8]"),
            (x.get(0)?, "`k` is bf16 of [2, 4, 8]"),
            (x.narrow(2, 0, 3)?, "`k.contiguous()?`"),
        ] {
            let error = attention(&x, &k, &x, Attention::new()).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        Ok(())
    }

    #[test]
    fn no_gradient_is_lost_in_silence() -> Result<()> {
        let x = candle_core::Var::from_tensor(&ones(&[1, 1, 4, 8]))?;
        let residual = (attention(&x, &x, &x, Attention::new())? + x.as_tensor())?;
        let error = residual.sum_all()?.backward().unwrap_err().to_string();
        assert!(error.contains("backward is not supported for attention"), "{error}");
        Ok(())
    }
}
