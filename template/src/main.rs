//! Launches the kernel, checks what it gives, and writes a timeline.

use gpu_executor::bf16;
use gpu_host::{AutoGrid, Backend, Device, Tracing};
use my_kernels::layer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

async fn check_layer(device: &Device, [rows, outputs, inputs]: [usize; 3]) -> Result<()> {
    // Small whole numbers, so that every sum is exact.
    let numbers = |len: usize| Vec::from_iter((0..len).map(|at| bf16::from_f32((at * at % 11) as f32 - 4.0)));
    let (x, weights) = (numbers(rows * inputs), numbers(outputs * inputs));

    let on_device = (device.upload((rows, inputs), &x), device.upload((outputs, inputs), &weights));
    let mut y = device.zeros::<f32>((rows, outputs)).await?;
    device.launch(layer(), AutoGrid, (on_device.0, on_device.1, &mut y)).await?;

    for (at, found) in y.to_host_vec().await?.into_iter().enumerate() {
        let pairs = x[at / outputs * inputs..][..inputs].iter().zip(&weights[at % outputs * inputs..]);
        let expected = pairs.map(|(x, weight)| x.to_f32() * weight.to_f32()).sum::<f32>().max(0.0);
        if found != expected {
            return Err(format!("value {at} is {found}, and should be {expected}").into());
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let device = Device::open_for(Backend::Auto, layer())?;
    println!("Backend: {device}");

    let trace = device.trace(Tracing::new()).await?;
    check_layer(&device, [200, 300, 400]).await?;
    let timeline = trace.finish().await?;
    timeline.save("trace.json")?;
    println!("All values are right. Wrote trace.json with {timeline}");
    Ok(())
}

#[tokio::test]
async fn ragged_shapes_under_any_interleaving() {
    gpu_host::for_each_seed(5, async |device, _seed| check_layer(&device, [70, 130, 264]).await)
        .await
        .unwrap();
}
