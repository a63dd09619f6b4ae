use gpu_host::{AutoGrid, Backend, Device};

#[tokio::main(flavor = "current_thread")]
async fn main() -> gpu_host::Result<()> {
    let device = Device::open_for(Backend::Auto, my_kernels::add())?;
    let (a, b) = (device.arange::<f32>(5000).await?, device.ones::<f32>(5000).await?);
    let mut sum = device.zeros::<f32>(5000).await?;
    device.launch(my_kernels::add(), AutoGrid, (&a, &b, &mut sum)).await?;
    assert_eq!(sum.to_host_vec().await?[4999], 5000.0);

    let (x, mut y) = (device.ones::<f32>((8, 2000)).await?, device.zeros((8, 2000)).await?);
    let instances = my_kernels::softmax_instances::<f32>();
    let time = device.launch(instances, AutoGrid, (&x, &mut y)).time().await?;
    assert_eq!(y.to_host_vec().await?, [1.0 / 2000.0; 16000]);
    println!("Both are right on {device}. The softmax takes {time:?}.");
    Ok(())
}
