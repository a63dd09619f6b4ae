//! The host code that the manual quotes. The test `docs` sees to it that the two agree.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpu_host::{Device, LaunchConfig, Serving};
use gpu_models::{Activation, Array, GenerateOptions, Llama, LlamaModel, LoadOptions, Mlp, Model, Tokenizer};
use gpu_test_kernels::manual::{above, lookup};
use gpu_test_kernels::ops::scale_add;
use gpu_tests::{data, reference, relative_error};

use crate::harness::{fails_with, tests};

tests! {
    operations: 1,
    lanes: 1,
    a_resident_kernel: 2,
    a_deadline: 1 alone,
    a_model: 1,
    a_language_model: 1,
}

async fn operations(device: Device, _: Rng) -> Result<()> {
    let grid = LaunchConfig::for_num_elems(4);
    let y = device
        .launch(scale_add(), grid, (10, device.arange::<u32>(4), device.ones::<u32>(4)))
        .and_then(|(_, x, y)| device.launch(scale_add(), grid, (2, x, y)))
        .map(|(_, _, y)| y)
        .to_host_vec()
        .await?;
    assert_eq!(y, [20, 23, 26, 29]);
    Ok(())
}

async fn lanes(device: Device, _: Rng) -> Result<()> {
    let mut count = device.zeros(1).await?;
    device.launch(above(), 1, (device.arange::<f32>(100), 29.5, &mut count)).await?;
    ensure!(count.to_host_vec().await? == [70]);
    Ok(())
}

async fn a_resident_kernel(device: Device, _: Rng) -> Result<()> {
    let table = device.upload(3, [0.5, 1.5, 2.5]).await?;
    let resident = device.resident(lookup(), (table,), Serving::new().blocks(2)).await?;
    assert_eq!(resident.call(1).await?, 1.5);
    fails_with(resident.call(3).await, "there is no such entry")?;
    Ok(resident.shutdown().await?)
}

async fn a_deadline(device: Device, rng: Rng) -> Result<()> {
    device.set_deadline(Some(Duration::from_secs(5)))?;
    lanes(device, rng).await
}

async fn a_model(device: Device, _: Rng) -> Result<()> {
    let (weights, rows) = (data("forms/clean.safetensors"), data("forms/input.csv"));
    let model = Model::load_with(weights, &LoadOptions::new().activation(Activation::Gelu))?;
    let mlp = Mlp::start(&device, &model, model.dtype()).await?;
    let outputs = mlp.infer(&Array::load(&rows)?).await?;
    ensure!(relative_error(outputs.values(), &reference(&model, &Array::load(rows)?)) < 1e-5);
    Ok(())
}

async fn a_language_model(device: Device, _: Rng) -> Result<()> {
    let (name, mut text) = (&data("llama/tiny"), String::new());
    let llama = Llama::start(&device, &LlamaModel::load(name)?).await?;
    let tokenizer = Tokenizer::load(name)?;
    let prompt = tokenizer.encode_chat(&[("user", "Why is the sky blue?")])?;

    let mut tokens = llama.generate(&prompt, &GenerateOptions::new(8).also_stops(tokenizer.chat_end()))?;
    let mut decoder = tokenizer.decoder(&prompt);
    while let Some(token) = tokens.next().await {
        text += &decoder.push(token?)?;
    }
    text += &decoder.finish()?;
    ensure!(text.starts_with("&V"), "{text}");
    Ok(())
}
