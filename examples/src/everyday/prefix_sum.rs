//! Running totals in one pass, by decoupled look-back: each block publishes the sum of its run, and then awaits those before it.

use gpu_executor::{Atomics, ByTiles, Claimed, Group, Matrix, Output, Warp, kernel, task, yield_now};

/// The elements that a block sums at a time.
pub const RUN: u32 = 2048;

/// What the note of a run holds in its low half, as its high half says: nothing yet, the run's sum, or that of all runs up to it.
const NOTHING: u32 = 0;
const OWN: u32 = 1;
const ALL: u32 = 2;

/// `y[i] = x[0] + ... + x[i]`. The `notes` must be zero.
#[kernel]
pub async fn prefix_sum(
    warp: Warp,
    #[shape(n)] x: Matrix<f32>,
    #[shape(n)] y: Output<f32, Claimed<ByTiles<1, RUN>>>,
    #[shape(n.div_ceil(RUN))] notes: Atomics<u64>,
) {
    for run in y.claim(warp) {
        let (values, number) = (x.load(run.region()), run.region().column() / RUN);
        let publish =
            |state, sum: f32| notes.swap(warp, number, u64::from(state) << 32 | u64::from(sum.to_bits()));
        let own = values.sum();
        publish(OWN, own);
        let sums = values.scan_rows(|a, b| a + b);
        let before = look_back(warp, notes, number).await;
        publish(ALL, before + own);
        run.store(sums + before);
    }
}

/// The sum of the runs before `end`. Each lane reads the note of one, and they are added from the nearest on.
#[task]
async fn look_back(warp: Warp, notes: Atomics<u64>, mut end: u32) -> f32 {
    let mut before = 0.0;
    loop {
        let numbers = warp.lanes().map(|lane| end.checked_sub(lane + 1));
        let found = notes.gather(numbers).zip(numbers).map(|(note, number)| match number {
            Some(_) => ((note >> 32) as u32, f32::from_bits(note as u32)),
            None => (ALL, 0.0),
        });
        match warp.reduce(found, |near, far| if near.0 == OWN { (far.0, far.1 + near.1) } else { near }) {
            (NOTHING, _) => yield_now().await,
            (OWN, sum) => (before, end) = (before + sum, end - Warp::LANES),
            (_, sum) => return before + sum,
        }
    }
}
