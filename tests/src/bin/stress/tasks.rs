//! Rounds of one launch: graphs, storms and trees of jobs, and values through pipes.

use anyhow::{Result, ensure};
use gpu_test_kernels::spawn;
use gpu_test_kernels::stress::{self, LEGS, fate, hash};

use crate::{Round, TASKS};

/// Each node has up to four predecessors: among all earlier nodes, the first few, or the last few.
pub(crate) async fn graph(round: &mut Round<'_>) -> Result<()> {
    let (shape, blocks) = (round.rng.u32(..4), round.blocks());
    // A graph that is deep and narrow runs on few warps.
    let nodes = if shape == 0 { round.size(300, 20_000) } else { round.size(600, 2_000_000) };
    let (reach, rng) = (round.size(50, 5000), &mut round.rng);
    let (mut edges, mut values, mut pending) = (Vec::new(), vec![hash(0, 0)], vec![0]);
    for node in 1..nodes {
        let (count, mut sum) = (rng.u32(1..=4), 0u32);
        for _ in 0..count {
            let before = match shape {
                0 => rng.u32(node.saturating_sub(reach)..node),
                1 => rng.u32(..node.min(reach.max(nodes / 500))),
                _ => rng.u32(..node),
            };
            edges.push((before, node));
            sum = sum.wrapping_add(values[before as usize]);
        }
        values.push(hash(node, sum));
        pending.push(u64::from(count));
    }
    let mut starts = vec![0; nodes as usize + 1];
    edges.iter().for_each(|&(before, _)| starts[before as usize] += 1);
    (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
    let mut successors = vec![0; edges.len()];
    for (before, node) in edges {
        starts[before as usize] -= 1;
        successors[starts[before as usize] as usize] = node;
    }

    let device = &round.device;
    let (starts, successors) =
        (device.upload(starts.len(), starts).await?, device.upload(successors.len(), successors).await?);
    let (mut pending, mut runs) =
        (device.upload(values.len(), pending).await?, device.zeros::<u64>(values.len()).await?);
    let graph = (&starts, &successors, &mut pending, &mut runs, rng.u32(..));
    device.launch(stress::task_graph(), blocks, (graph, device.backlog(nodes))).await?;
    for (node, (found, value)) in runs.to_host_vec().await?.into_iter().zip(values).enumerate() {
        ensure!(
            found == 1 << 32 | u64::from(value),
            "node {node} of {nodes} ran about {} times, or with a wrong value",
            found >> 32
        );
    }
    round.count(TASKS, nodes);
    Ok(())
}

pub(crate) async fn storm(round: &mut Round<'_>) -> Result<()> {
    // They do not wait for each other, so there can be more than fit.
    let blocks = round.blocks() * round.rng.u32(1..=2);
    let (jobs, seed) = (round.size(1500, 10_000 * blocks), round.rng.u32(..));
    // Only simulated time is sure not to pass while something else runs.
    let patience = if round.device.is_simulated() { 100 } else { 60_000 };
    let mut fates = round.device.zeros::<u32>(jobs as usize).await?;
    round.device.launch(stress::storm(), blocks, (&mut fates, (seed, patience))).await?;
    let fates = fates.to_host_vec().await?;
    for (job, word) in fates.iter().enumerate() {
        let is_right = matches!(
            (word & !0xff & !fate::REFUSED, word & 0xff),
            (fate::JOINED | fate::DETACHED, 1) | (fate::ABORTED, 0 | 1)
        );
        ensure!(
            is_right,
            "job {job} of {jobs} started {} times, and its fate is {:#x}",
            word & 0xff,
            word & !0xff
        );
    }
    let with = |bits: u32| fates.iter().filter(|&word| word & bits != 0).count();
    round.count(TASKS, with(fate::JOINED | fate::DETACHED));
    round.count("jobs aborted", with(fate::ABORTED));
    round.count("full inboxes", with(fate::REFUSED));
    Ok(())
}

/// A backlog that is mostly full. The launch's future is dropped, and the reads must wait for it by themselves.
pub(crate) async fn tree(round: &mut Round<'_>) -> Result<()> {
    let (nodes, blocks, capacity) = (round.size(600, 500_000), round.blocks(), round.size(8, 64));
    let device = &round.device;
    let (mut sum, mut counts) = (device.zeros::<u64>(1).await?, device.zeros::<u32>(1024).await?);
    let launch = device.launch(
        spawn::tree::<8, 4, 64>(),
        blocks,
        ((&mut sum, &mut counts), nodes, device.backlog(capacity)),
    );
    let (given, is_given) = tokio::sync::oneshot::channel();
    tokio::select! {
        ended = launch.map(|_| _ = given.send(())).into_future() => ended?,
        Ok(()) = is_given => {}
    }
    let (sum, ran) = (sum.to_host_vec().await?[0], counts.to_host_vec().await?.into_iter().sum::<u32>());
    ensure!(
        ran == nodes && sum == (1..=u64::from(nodes)).sum::<u64>(),
        "{ran} of {nodes} nodes ran, with a sum of {sum}"
    );
    round.count("nodes of trees, by their count and sum", nodes);
    Ok(())
}

pub(crate) async fn pipes(round: &mut Round<'_>) -> Result<()> {
    let (blocks, count) = (round.blocks(), round.size(100, 5000) - 1);
    let limit = if round.rng.bool() { u32::MAX } else { round.rng.u32(..=count) };
    let mut digests = round.device.zeros::<u32>(blocks as usize).await?;
    round
        .device
        .launch(stress::relay_race(), blocks, (&mut digests, (count, limit, round.rng.u32(..))))
        .await?;
    for (block, found) in (0..).zip(digests.to_host_vec().await?) {
        let value = |number| (0..LEGS).fold(hash(number, block), |value, _| hash(value, 1));
        let expected = (0..count.min(limit)).map(value).fold(0, hash);
        ensure!(found == expected, "block {block} got other values than the first {limit} of {count}");
    }
    round.count("values through pipes of 1, 2, 5 and 16 stages", blocks * count.min(limit));
    round.count("pipes closed early", u32::from(limit < count) * blocks);
    Ok(())
}
