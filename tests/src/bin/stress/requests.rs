//! Rounds with a resident kernel that keeps leaving and returning, while its callers come and go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::FutureExt;
use gpu_host::{Error, Resident, Serving};
use gpu_test_kernels::errands::{Errand, errands};
use gpu_test_kernels::stress::{hash, ledger};
use tokio::task::{JoinSet, yield_now};

use crate::{Round, TASKS};

type Ledger = Resident<u32, [u32; 2]>;

pub(crate) fn restless(round: &mut Round) -> Serving {
    // Under compute-sanitizer a launch alone takes milliseconds.
    let unit = if round.is_small && !round.device.is_simulated() { 50 } else { 1 };
    let [idle, stay] = [2000, 4000].map(|most| Duration::from_micros(unit * round.rng.u64(20..most)));
    Serving::new().blocks(round.blocks()).idle(idle).longest_stay(stay)
}

/// What became of one caller's requests.
#[derive(Default)]
struct Outcomes {
    answered: Vec<u32>,
    was_refused: bool,
}

async fn call_each(resident: Arc<Ledger>, numbers: std::ops::Range<u32>, seed: u32) -> Result<Outcomes> {
    let mut outcomes = Outcomes::default();
    for number in numbers {
        let (dice, call) = (hash(number, seed), resident.call(number));
        if dice.is_multiple_of(256) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let answer = if dice >> 29 == 0 { call.now_or_never() } else { Some(call.await) };
        match answer {
            None => {}
            Some(Ok(answer)) if answer == [hash(number, 0), 0] => outcomes.answered.push(number),
            Some(Ok([_, earlier])) => {
                bail!("request {number} has a wrong answer, or ran {earlier} times before")
            }
            Some(Err(Error::ShutDown(_))) => return Ok(Outcomes { was_refused: true, ..outcomes }),
            Some(Err(error)) => return Err(error.into()),
        }
    }
    Ok(outcomes)
}

pub(crate) async fn calls(round: &mut Round<'_>) -> Result<()> {
    let (callers, each, seed) = (round.size(24, 128), round.size(30, 1000), round.rng.u32(..));
    let counts = round.device.zeros::<u32>((callers * each) as usize).await?;
    // A second name keeps the memory, to be read when the kernel has left for good.
    let counts = std::mem::ManuallyDrop::new(counts);
    // SAFETY: `counts` is neither used nor dropped until the shutdown has ended.
    let lent = unsafe { round.device.borrow_raw::<u32>(counts.address(), (callers * each) as usize) }.await?;
    let resident = Arc::new(round.device.clone().resident(ledger(), (lent,), restless(round)).await?);
    let mut running = JoinSet::new();
    for first in (0..callers).map(|caller| caller * each) {
        running.spawn(call_each(resident.clone(), first..first + each, seed));
    }
    let shuts_down = round.rng.bool();
    if shuts_down {
        let after = round.rng.u64(..=u64::from(callers * each / 4));
        // Each caller has a clone until it ends.
        while resident.statistics().requests < after && Arc::strong_count(&resident) > 1 {
            yield_now().await;
        }
        resident.shutdown().await?;
    }

    let outcomes = running.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    let was_refused = outcomes.iter().any(|outcomes| outcomes.was_refused);
    ensure!(shuts_down || !was_refused, "a call was refused with no shutdown");
    resident.shutdown().await?;
    let statistics = resident.statistics();
    ensure!(statistics.queue_depth == 0, "{} requests were left after the shutdown", statistics.queue_depth);
    let runs = std::mem::ManuallyDrop::into_inner(counts).to_host_vec().await?;
    let answered: Vec<_> = outcomes.iter().flat_map(|outcomes| &outcomes.answered).collect();
    ensure!(
        runs.iter().all(|&runs| runs <= 1) && answered.iter().all(|&&number| runs[number as usize] == 1),
        "a request ran twice"
    );
    let (ran, sent) = (runs.iter().map(|&runs| u64::from(runs)).sum::<u64>(), statistics.requests);
    ensure!(ran == sent, "{sent} requests were sent, cancelled ones too, and {ran} ran");
    round.count(TASKS, ran);
    round.count("requests cancelled", statistics.cancelled);
    round.count("leaves and returns", statistics.relaunches);
    round.count("shutdowns under load", u32::from(was_refused));
    Ok(())
}

/// Streams are paused when the kernel leaves, and go on where they were. Some are dropped half way.
pub(crate) async fn streams(round: &mut Round<'_>) -> Result<()> {
    let state = (round.device.ones::<u32>(1).await?, round.device.zeros::<u32>(2).await?);
    let resident = Arc::new(round.device.clone().resident(errands(), state, restless(round)).await?);
    let mut running = JoinSet::new();
    for _ in 0..round.size(6, 32) {
        let (resident, to) = (resident.clone(), round.size(100, 3000));
        let wanted = if round.rng.bool() { to + 1 } else { round.rng.u32(..=to) };
        running.spawn(async move {
            let mut items = resident.stream(Errand::Count { to, answers: true });
            for expected in 0..wanted {
                let item = items.next().await.transpose()?;
                ensure!(item == Some(expected), "item {expected} of a stream of {to} is {item:?}");
            }
            Ok(wanted)
        });
    }
    let items = running.join_all().await.into_iter().sum::<Result<u32>>()?;
    resident.shutdown().await?;
    round.count("streamed items", items);
    round.count("leaves and returns", resident.statistics().relaunches);
    Ok(())
}
