//! A kernel for each kind of parameter, and for each way to fail. They are added to the Python template, with some of the
//! everyday ones.

use gpu_executor::thread::Index2D;
use gpu_executor::{
    Atomics, ByTiles, DisjointSlice, Exchange, Float, Group, Matrix, Message, Output, Payload, Pipe, Plain,
    Receiver, RegisterTile, Request, Requests, Roles, Share, SharedArray, Slice, Staging, Value, Warp,
    Warpgroup, fmt, kernel, task, thread, yield_now,
};

#[derive(Clone, Copy, Plain)]
pub enum Edge {
    Keep,
    ClampAtZero,
}

#[derive(Clone, Copy, Plain)]
pub struct Line {
    pub slope: f32,
    pub offsets: [i8; 2],
}

#[derive(Clone, Copy, Message)]
pub struct Inputs {
    x: Matrix<f32>,
    negates: bool,
}

/// Its parameters have names that mean something in Python, and its output's shape is not declared.
#[kernel]
pub async fn affine(warp: Warp, r#in: Inputs, lambda: Line, grid: Edge, out: Output<f32, ByTiles<1, 256>>) {
    let (Inputs { x, negates }, Line { slope, offsets }) = (r#in, lambda);
    for run in out.pieces(warp) {
        let y =
            x.load(run.region()) * if negates { -slope } else { slope } + f32::from(offsets[0] - offsets[1]);
        run.store(y.map(move |y| if matches!(grid, Edge::ClampAtZero) { y.max(0.0) } else { y }));
    }
}

/// The sum of each run of `N`, which is longer for long rows.
#[kernel(T = f32, N = 8, LONGEST = 64)]
#[kernel(T = f32, N = 32, LONGEST = u32::MAX)]
pub async fn run_sums<T: Float, const N: u32, const LONGEST: u32>(
    warp: Warp,
    #[shape(m, n <= LONGEST)] x: Matrix<T>,
    #[shape(m, n.div_ceil(N))] sums: Output<T, ByTiles<1, 1>>,
) {
    for sum in sums.pieces(warp) {
        let region = gpu_executor::Region::<1, N, _>::at(warp, sum.region().row(), sum.region().column() * N);
        sum.fill(x.load(region).sum());
    }
}

/// `times` copies of `x`, one below the other.
#[kernel]
pub fn repeat(#[shape(n)] x: &[i64], times: u32, #[shape(times, n)] mut y: DisjointSlice<i64, Index2D>) {
    let index = thread::index_2d();
    if let Some(y) = y.get_mut(index).filter(|_| times > 0) {
        *y = x[index.column()];
    }
}

/// Reads what another warp writes, with no barrier.
#[kernel]
pub fn races(x: &[f32], #[shape(64)] mut y: DisjointSlice<f32>, #[shared] held: SharedArray<f32, 64>) {
    let (index, at) = (thread::index_1d(), thread::threadIdx_x());
    if let Some(y) = y.get_mut(index) {
        // SAFETY: none. This is the race.
        unsafe {
            held.write(at, x[0]);
            *y = held.read(63 - at);
        }
    }
}

/// Waits for a value that nobody sends.
#[kernel]
pub fn deadlocks(_x: Slice<f32>, #[shared] pipe: Pipe<Value<u32>, 1, Warp, Warp>) -> impl Roles {
    #[task]
    async fn wait<K>(mut pipe: Receiver<Value<u32>, Warp>, _kept: K) {
        pipe.recv_value().await;
    }
    let Pipe { sender, receivers: [receiver] } = pipe;
    Warp::role(move |warp| wait(warp.take(receiver), warp.take(sender)))
}

/// Counts until the first word is no longer zero.
#[kernel]
pub async fn spins(warp: Warp, words: Atomics<u32>) {
    while words.load(warp, 0) == 0 {
        words.fetch_add(warp, 1, 1);
        yield_now().await;
    }
}

/// Copies `x`, and panics at a negative value.
#[kernel]
pub async fn insists(warp: Warp, #[shape(n)] x: Matrix<f32>, #[shape(n)] y: Output<f32, ByTiles<1, 256>>) {
    for run in y.pieces(warp) {
        let values = x.load(run.region());
        fmt::assert!(values.map(|x| -x).max() <= 0.0, "a value is negative");
        run.store(values);
    }
}

/// Each block hands the next a tile that is one greater, and notes its sum.
#[kernel]
pub async fn passes_on(
    group: Warpgroup,
    tiles: Exchange<f32>,
    sums: Atomics<f32>,
    #[shared] staging: Share<Staging>,
) {
    let (row, mut staging) = (group.block(), group.take(staging));
    let mut values = RegisterTile::<64>::zeros(group);
    if row > 0 {
        let earlier = tiles.published(group, (row - 1) * 64..row * 64, 0..64).await;
        values = RegisterTile::load(group, earlier.tile::<64, 64>(row - 1, 0)).map(|x| x + 1.0);
    }
    sums.store(group, row, values.sum());
    tiles.claim(group, row, 0).publish(&mut staging, values).await;
}

#[derive(Clone, Copy, Plain)]
pub struct Entry {
    pub value: f32,
    pub edge: Edge,
}

/// Pushes the entries before an index, and answers with that one. It panics past the end.
#[kernel]
pub async fn lookup(warp: Warp, #[requests] requests: Share<Requests<u32, Entry>>, table: Slice<f32>) {
    let mut requests = warp.take(requests);
    while let Some(Request { body: index, mut reply, .. }) = requests.recv().await {
        assert!(index < table.len(), "there is no such entry");
        for earlier in 0..index {
            reply.push(warp, Entry { value: table.at(earlier), edge: Edge::Keep }).await;
        }
        reply.send(warp, Entry { value: table.at(index), edge: Edge::ClampAtZero });
    }
}

/// Answers with up to 32 values times a factor.
#[kernel]
pub async fn scales(warp: Warp, #[requests] requests: Share<Requests<(Slice<i32>, i32), Payload<i32>>>) {
    let mut requests = warp.take(requests);
    while let Some(Request { body: (values, factor), mut reply, .. }) = requests.recv().await {
        let scaled = values.gather(warp.lanes()).map(move |value| value * factor);
        reply.scatter(warp.lanes().zip(scaled).map(Some));
        reply.send(warp, values.len().min(32));
    }
}
