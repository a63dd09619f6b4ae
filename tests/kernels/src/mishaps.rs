//! Kernels that panic where they are told to, with copies and MMAs in flight.

use gpu_executor::{
    Accumulator, Atomics, Group, Matrix, Output, OutputTiles, Paired, Pairing, Pipe, Plain, Receiver,
    Request, Requests, Roles, Sender, Share, Staging, Tile, TileOrder, Warp, Warpgroup, bf16, kernel, task,
};

pub const FILE: &str = file!();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Plain)]
pub enum Culprit {
    Nobody,
    /// Just after it has started a copy.
    Loader,
    /// A whole warpgroup, just after it has started an MMA.
    Multiplier,
    /// One lane of that, in a closure.
    Lane,
    /// One warp of it, by an index outside some atomics.
    Index,
    /// Some lanes, on their way to a store.
    Epilogue,
}

impl Culprit {
    pub const ALL: [Self; 5] = [Self::Loader, Self::Multiplier, Self::Lane, Self::Index, Self::Epilogue];
}

/// Who panics in which block, and at which step of its pipeline.
#[derive(Clone, Copy, Debug, Plain)]
pub struct Mishap {
    pub culprit: Culprit,
    pub block: u32,
    pub step: u32,
    pub lane: u32,
}

impl Mishap {
    fn strikes(self, group: impl Group, culprit: Culprit, step: u32) -> bool {
        (self.culprit == culprit) & (self.block == group.block()) & (self.step == step)
    }
}

type Slices = Paired<(Tile<bf16, 128, 64>, Tile<bf16, 128, 64>)>;

#[task]
async fn load(
    warp: Warp,
    (a, b, order): (Matrix<bf16>, Matrix<bf16>, TileOrder),
    mishap: Mishap,
    mut pipe: Sender<Slices, Warp>,
) -> Option<()> {
    for tile in order.walk(warp) {
        for k in 0..a.columns().div_ceil(64) {
            pipe.reserve().await?.fill((a.tile(tile.row, k), b.tile(tile.column, k).shared_if(true)));
            assert!(!mishap.strikes(warp, Culprit::Loader, k), "the loader");
        }
    }
    Some(())
}

#[task]
async fn multiply(
    group: Warpgroup,
    (depth, mishap, spare): (u32, Mishap, Atomics<u32>),
    (tiles, mut pipe, mut staging): (OutputTiles<bf16, 128>, Receiver<Slices, Warpgroup>, Staging<1>),
) -> Option<()> {
    let part = tiles.part();
    let strikes = |culprit, step| mishap.strikes(group, culprit, step) & (part == mishap.lane % 2);
    for tile in tiles {
        let mut sum = Accumulator::new(group);
        for k in 0..depth.div_ceil(64) {
            sum.mma(pipe.recv().await?, |stage| (stage.0.rows(part), stage.1.view())).await;
            assert!(!strikes(Culprit::Multiplier, k), "the multiplier");
            let (in_lane, by_index) = (strikes(Culprit::Lane, k), strikes(Culprit::Index, k));
            group.lanes().map(|lane| assert!(!in_lane | (lane != mishap.lane), "a lane"));
            spare.gather(group.lanes().map(|lane| (by_index & (lane == mishap.lane)).then_some(u32::MAX)));
        }
        let at_end = strikes(Culprit::Epilogue, mishap.step);
        let values = sum.finish().map_indexed(|row, column, value| {
            assert!(!at_end | (column != 0) | (row < mishap.lane / 2), "the epilogue");
            value
        });
        tile.store(&mut staging, values).await;
    }
    Some(())
}

/// `C = A * B^T`, by pairs of blocks that share B.
#[kernel]
pub fn unlucky_gemm(
    a: Matrix<bf16>,
    b: Matrix<bf16>,
    c: Output<bf16>,
    mishap: Mishap,
    spare: Atomics<u32>,
    #[shared] pipe: Pipe<Slices, 2, Warp, Warpgroup, 2>,
    #[shared] staging: [Share<Staging<1>>; 2],
) -> impl Roles {
    let (order, tiles) = c.deal_pairs(Pairing::Stacked);
    (
        Warp::role(move |warp| load(warp, (a, b, order), mishap, warp.take(pipe.sender))),
        Warpgroup::roles((tiles, pipe.receivers, staging), move |group, shares| {
            multiply(group, (a.columns(), mishap, spare), shares)
        }),
    )
}

#[inline(never)]
fn halve(value: u32) -> u32 {
    assert!(value.is_multiple_of(2), "out of line");
    value / 2
}

#[inline(never)]
fn sum_halves<G: Group>(group: G, odd: u32) -> u32 {
    group.sum(group.lanes().map(|lane| halve(2 * lane + u32::from(odd >> (lane / 4) & 1 != 0))))
}

/// A warp and then a warpgroup add up their lanes' indices, in functions that are not inlined. Each bit of `odd` has four
/// lanes panic.
#[kernel]
pub fn sums_out_of_line(odd: [u32; 2], sums: Atomics<u32>) -> impl Roles {
    (
        Warp::role(move |warp| (async move { sums.store(warp, 0, sum_halves(warp, odd[0])) },)),
        Warpgroup::role(move |group| (async move { sums.store(group, 1, sum_halves(group, odd[1])) },)),
    )
}

/// Adds one to each element, and then panics if it is told to.
#[kernel]
pub fn counts_then_fails(counts: Atomics<u32>, fails: bool) -> impl Roles {
    Warp::role(move |warp| {
        (async move {
            (0..counts.len()).for_each(|index| _ = counts.fetch_add(warp, index, 1));
            assert!(!fails, "as told");
        },)
    })
}

/// One warp panics, and the other spins until `flag` is set, with no await.
#[kernel]
pub fn cannot_drain(flag: Atomics<u32>) -> impl Roles {
    (
        Warp::role(move |_| (async move { assert!(flag.is_empty(), "beside a spin") },)),
        Warp::role(move |warp| (async move { while flag.load(warp, 0) == 0 {} },)),
    )
}

/// Answers each request with a hundred divided by it.
#[kernel]
pub fn divides(#[requests] requests: Share<Requests<u32, u32>>) -> impl Roles {
    Warp::role(move |warp| {
        let mut requests = warp.take(requests);
        (async move {
            while let Some(Request { body, reply, .. }) = requests.recv().await {
                reply.send(warp, 100 / body);
            }
        },)
    })
}

#[kernel]
pub fn divides_by(x: &[u32], mut y: gpu_executor::DisjointSlice<u32>) {
    let index = gpu_executor::thread::index_1d();
    if let Some(quotient) = y.get_mut(index) {
        *quotient = 100 / x[index.get()];
    }
}
