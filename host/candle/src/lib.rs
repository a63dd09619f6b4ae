//! Our attention as a custom op of candle's. Tensors on a GPU need the feature `cuda`, and those on the CPU run on the simulator.

use std::ops::Range;

use candle_core::{CpuStorage, CustomOp3, Error, Layout, Result, Shape, Tensor, bail};
use gpu_host::{Backend, Buffer, Device};
pub use gpu_models::ops::Attention;
use half::bf16;

/// Of contiguous `bf16` that is batch x heads x length x head size. It runs on candle's stream, and has no gradient.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: Attention) -> Result<Tensor> {
    q.apply_op3_no_bwd(k, v, &Op(options))
}

/// Where a layout's values lie in a storage of `len`. Safe code can give candle a shape that is too large for that.
fn values(layout: &Layout, len: usize) -> Result<Range<usize>> {
    if !layout.is_contiguous() {
        bail!("attention takes contiguous tensors");
    }
    let count = layout.dims().iter().try_fold(1usize, |count, &side| count.checked_mul(side));
    match count.and_then(|count| count.checked_add(layout.start_offset())) {
        Some(end) if end <= len => Ok(layout.start_offset()..end),
        _ => bail!("a tensor of {:?} does not fit its storage of {len}", layout.dims()),
    }
}

struct Op(Attention);

impl Op {
    /// `inputs` are the addresses of three runs of values, with the layouts that they are [those](values) of.
    ///
    /// # Safety
    ///
    /// `output` must have room for as many values as the first. All must be on `device`, and be used and freed in `stream`'s order.
    unsafe fn launch(
        &self,
        device: &Device,
        stream: usize,
        inputs: [(u64, &Layout); 3],
        output: u64,
    ) -> Result<()> {
        let view = |address: u64, layout: &Layout| -> Result<Buffer<bf16>> {
            let (batch, heads, length, size) = layout.shape().dims4()?;
            // SAFETY: the caller's promise.
            unsafe { device.view(address, (batch * heads * length, size), size, ()) }.map_err(Error::wrap)
        };
        let [q, k, v] = inputs.map(|(address, layout)| view(address, layout));
        let ((q, k, v), mut output) = ((q?, k?, v?), view(output, inputs[0].1)?);
        let [q_shape, k_shape, v_shape] = inputs.map(|(_, layout)| layout.dims());
        let mut issue = || -> gpu_models::Result<()> {
            let tensors = [q.tensor(q_shape)?, k.tensor(k_shape)?, v.tensor(v_shape)?];
            let operation = gpu_models::ops::attention(device, tensors, output.tensor_mut(q_shape)?, self.0)?;
            // SAFETY: the caller's promise.
            Ok(unsafe { device.issue(stream, operation) }?)
        };
        issue().map_err(Error::wrap)
    }
}

impl CustomOp3 for Op {
    fn name(&self) -> &'static str {
        "attention"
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
        let input = |storage: &CpuStorage, layout| -> Result<_> {
            let all = storage.as_slice::<bf16>()?;
            Ok((all[values(layout, all.len())?].as_ptr() as u64, layout))
        };
        let inputs = [input(q, q_layout)?, input(k, k_layout)?, input(v, v_layout)?];
        let device = Device::open(Backend::Sim).map_err(Error::wrap)?;
        let mut output = vec![bf16::ZERO; q_layout.shape().elem_count()];
        // SAFETY: all are borrowed for the call, which on the simulator waits for the kernel.
        unsafe { self.launch(&device, 0, inputs, output.as_mut_ptr() as u64) }?;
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

        let [q_view, k_view, v_view] =
            [(q, q_layout), (k, k_layout), (v, v_layout)].map(|(storage, layout)| {
                let all = storage.as_cuda_slice::<bf16>()?;
                values(layout, all.len()).map(|range| all.slice(range))
            });
        let (views, stream) = ([q_view?, k_view?, v_view?], q.device.cuda_stream());
        let device = Device::gpu(stream.context().ordinal() as u32).map_err(Error::wrap)?;
        // SAFETY: the kernel writes all of it.
        let mut output = unsafe { q.device.alloc::<bf16>(q_layout.shape().elem_count()) }?;
        {
            // Each guard notes the use behind our launch.
            let [(q, _q), (k, _k), (v, _v)] = views.each_ref().map(|view| view.device_ptr(&stream));
            let (output, _output) = output.device_ptr_mut(&stream);
            let inputs = [(q, q_layout), (k, k_layout), (v, v_layout)];
            // SAFETY: candle uses and frees them on this stream, which is of the GPU's primary context.
            unsafe { self.launch(&device, stream.cu_stream() as usize, inputs, output) }?;
        }
        Ok((candle_core::CudaStorage::wrap_cuda_slice(output, q.device.clone()), q_layout.shape().clone()))
    }
}

#[test]
fn a_layout_must_be_one_run_of_its_storage() {
    let layout = Layout::contiguous_with_offset((1, 2, 3, 4), 5);
    assert_eq!(values(&layout, 29).unwrap(), 5..29);
    assert!(values(&layout, 28).unwrap_err().to_string().contains("does not fit"));
    assert!(values(&layout.transpose(1, 2).unwrap(), 29).unwrap_err().to_string().contains("contiguous"));
}
