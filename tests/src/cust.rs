//! Checks `cust` buffers on a GPU. It is a program of its own, since `cust` needs the driver even to start.

use anstream::println;
use anyhow::{Result, ensure};
use cust::memory::DeviceBuffer;
use gpu_host::{Device, LaunchConfig, Serving, Simulator};
use gpu_test_kernels::errands::scales;
use gpu_test_kernels::ops::scale_add;

const LEN: usize = 100_000;

#[tokio::main]
async fn main() -> Result<()> {
    let (_context, device) = (cust::quick_init()?, Device::gpu(0)?);
    let (x, y) = (DeviceBuffer::from_slice(&vec![1u32; LEN])?, DeviceBuffer::from_slice(&vec![3u32; LEN])?);
    let (address, grid) = (y.as_device_ptr().as_raw(), LaunchConfig::for_num_elems(LEN as u32));
    let (_, x, mut y) =
        device.launch(scale_add(), grid, (5, device.adopt_cust(x), device.adopt_cust(y))).await?;
    ensure!(y.address() == address, "it was copied");
    ensure!(y.hand_back::<DeviceBuffer<u32>>().await?.as_host_vec()? == vec![16; LEN], "the result is wrong");

    // Its free waits for every kernel, so a drop beside a resident one must not make it here.
    let stay = std::time::Duration::from_secs(2);
    let resident = device
        .resident(scales(), (device.zeros::<u64>(1).await?,), Serving::new().idle(stay).longest_stay(stay))
        .await?;
    let values = device.adopt_cust(DeviceBuffer::from_slice(&[1u16, 2])?).await?;
    ensure!(resident.call((&values, 3)).await? == [3, 6], "the answer is wrong");
    let start = std::time::Instant::now();
    drop(x);
    ensure!(start.elapsed() < stay / 4, "the drop blocked");

    let simulated = Device::simulate(Simulator::seeded(0))?;
    ensure!(simulated.adopt_cust(DeviceBuffer::from_slice(&[0u8])?).await.is_err(), "the simulator took it");
    println!("SUCCESS: cust buffers work with no copy on {device}");
    Ok(())
}
