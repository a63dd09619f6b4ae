//! Puts a model and all that its kernel works with on a device.

use gpu_executor::strip::PATCH_SIDE;
use gpu_host::{Device, Resident, Serving};
use gpu_kernels::llama::{
    BATCH, Extents, Generation, PAGE, PANEL, Phase, SEATS, SEQUENCES, SIGNALS, llama_instances,
};
use half::bf16;

use super::model::LlamaModel;
use crate::instances::only;
use crate::{Error, Result};

/// The most values of a prefill's residual. A step of a wider model has fewer positions, and so takes about as long.
const PREFILL_VALUES: u32 = 1 << 22;
/// On the simulator, the most pages of a prefill, and the most bytes that the cache takes by default.
const SIMULATED: (u32, u64) = (4, 256 << 20);
/// No matrix has more rows.
const MAX_CACHE_ROWS: u64 = 1 << 30;

/// Gives the kernel, and the pages of its cache.
pub async fn start(
    device: &Device,
    model: &LlamaModel,
    serving: Serving,
) -> Result<(Resident<Generation, u32>, u32)> {
    let LlamaModel { config, vectors, .. } = model;
    let (sizes, [embedding, qkv, output, gate_up, down, head]) = (config.sizes, model.upload(device).await?);
    let vector = async |values: &[f32]| device.upload(values.len(), values).await;
    let (norms, biases, head_norms) =
        (vector(&vectors.norms).await?, vector(&vectors.biases).await?, vector(&vectors.head_norms).await?);
    let weights = (
        embedding,
        qkv,
        output,
        gate_up,
        down,
        head,
        norms,
        biases,
        head_norms,
        vector(&config.turns).await?,
    );

    let most = if device.is_simulated() { SIMULATED.0 } else { BATCH };
    let positions =
        ((PREFILL_VALUES / PAGE / sizes.hidden).next_multiple_of(2).clamp(2, most) * PAGE) as usize;
    let (batch, hidden, heads) =
        (BATCH as usize, sizes.hidden as usize, sizes.columns(Phase::Output) as usize);
    let relay =
        device.relay::<bf16>((PATCH_SIDE as usize, 2 * sizes.relay_columns() as usize)).await?.left_clear();
    let (carried, records, ballots, residual, weighted, squares, queries, attended, gated) = gpu_host::zip!(
        device.unfilled::<u64>(batch * hidden / 2),
        device.unfilled::<f32>(batch * sizes.record_words() as usize),
        device.unfilled::<u64>(batch),
        device.unfilled::<f32>((positions, hidden)),
        device.unfilled::<bf16>((positions, hidden)),
        device.unfilled::<f32>((positions, hidden.div_ceil(128) * 8)),
        device.unfilled::<bf16>((positions, heads)),
        device.unfilled::<bf16>((positions, heads)),
        device.unfilled::<bf16>((positions, sizes.rows(Phase::GateUp) as usize / 2))
    )
    .await?;

    let extents = extents(device, model)?;
    let cache = device
        .unfilled::<bf16>((extents.pages as usize * sizes.page_rows() as usize, PANEL as usize))
        .await?;
    let signals = device.counters(SIGNALS as usize).await?;
    let workspace = (
        signals, cache, relay, carried, records, ballots, residual, weighted, squares, queries, attended,
        gated,
    );
    let books = (device.unfilled::<u32>(extents.words() as usize).await?, extents);
    let arguments = (sizes, weights, workspace, books, device.unfilled::<u32>(SEATS as usize).await?);
    // A caller who does not read must not hold up the others. There are no more tokens than it asked for.
    let serving = serving.scheduled(SEQUENCES).unread_items(usize::MAX);
    let serving =
        serving.payload_bytes(config.context.min((extents.pages_each * PAGE) as usize) * size_of::<u32>());
    Ok((
        device.resident(only(device.shared_bytes(), llama_instances()), arguments, serving).await?,
        extents.pages,
    ))
}

fn extents(device: &Device, LlamaModel { config, cache_tokens, .. }: &LlamaModel) -> Result<Extents> {
    let (page_rows, full) = (config.sizes.page_rows(), (config.context as u64 + 1).div_ceil(PAGE.into()));
    // More could never be in use.
    let most = (u64::from(SEQUENCES) * full).min(MAX_CACHE_ROWS / page_rows);
    let pages = match cache_tokens {
        Some(0) => return Err(Error::Prompt("the KV cache must hold at least one token".into())),
        Some(tokens) => (*tokens as u64).div_ceil(PAGE.into()),
        None => {
            let room =
                (device.free_memory()? / 2).min(if device.is_simulated() { SIMULATED.1 } else { u64::MAX });
            room / (page_rows * u64::from(PANEL) * size_of::<bf16>() as u64)
        }
    };
    let pages = pages.min(most).max(1);
    Ok(Extents {
        pages: pages as u32,
        pages_each: pages.min(full) as u32,
        logits: config.sizes.vocabulary.next_multiple_of(PATCH_SIDE),
    })
}
