//! Our attention as a custom op of candle's. `cargo run --features cuda` has it on candle's stream, and `cargo run` on the simulator.

use candle_core::{DType, Result, Tensor};
use gpu_candle::Attention;

/// Causal attention by candle's own operations, in `f64`.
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
    let found =
        gpu_candle::attention(&there.get(0)?, &there.get(1)?, &there.get(2)?, Attention::new().causal(true))?;

    let expected = reference(&all.get(0)?, &all.get(1)?, &all.get(2)?)?;
    let difference = (found.to_device(&cpu)?.to_dtype(DType::F64)? - &expected)?;
    let error = (difference.norm()? / expected.norm()?)?.to_scalar::<f64>()?;
    println!("On {:?} the relative error is {error:.1e}", device.location());
    anyhow::ensure!(error < 1e-2, "that is too much");
    Ok(())
}
