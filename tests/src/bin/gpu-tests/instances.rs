//! The instances of a generic kernel.

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig};
use gpu_test_kernels::instances::{alike_instances, disguised, disguised_instances, ramp, ramp_instances};

use crate::harness::tests;

tests! {
    each_instance_is_listed_and_has_its_own_code: 1,
}

async fn each_instance_is_listed_and_has_its_own_code(device: Device, _: Rng) -> Result<()> {
    let names = Vec::from_iter(ramp_instances::<i64>().iter().map(|kernel| kernel.name()));
    ensure!(names == ["ramp_i64_minus_2_false", "ramp_i64_STEP_false", "ramp_i64_1_2_true"], "{names:?}");
    ensure!(ramp_instances::<i32>().len() == 2 && ramp_instances::<f64>().is_empty());
    ensure!(ramp::<i32, 7, false>().name() == "ramp_i32_STEP_false");
    ensure!(disguised::<u64>().name() == "disguised_u64" && disguised_instances().is_empty());
    let names = Vec::from_iter(alike_instances::<i64, i64>().iter().map(|kernel| kernel.name()));
    ensure!(names == ["alike_i64_i64_2_2", "alike_i64_i64_3_3"], "{names:?}");
    for (kernel, step) in ramp_instances::<i64>().into_iter().zip([-2, 7, -3]) {
        ensure!(kernel.has_type::<i64>("T") && !kernel.has_type::<i32>("T"));
        ensure!(kernel.constant::<i64>("STEP") * (1 - 2 * kernel.constant::<i64>("FLIPS")) == step);
        let mut out = device.zeros::<i64>(3).await?;
        device.launch(kernel, LaunchConfig::for_num_elems(3), (&mut out,)).await?;
        ensure!(out.to_host_vec().await? == [0, step, 2 * step]);
    }
    Ok(())
}
