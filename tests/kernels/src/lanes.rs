//! Work across lanes, atomics, and printing.

use gpu_executor::fmt::println;
use gpu_executor::{
    Atomic, Atomics, BlockAtomics, ByTiles, Float, Group, Matrix, Output, Packed, Pipe, Roles, Slice, Tile,
    Warp, Warpgroup, bf16, f16, kernel, task,
};

use crate::custom::peers;

/// Gives a row of 32 results for each collective, on the first 32 `values`.
#[kernel]
pub fn collectives(out: Atomics<u32>, values: Slice<u32>) -> impl Roles {
    Warp::role(move |warp| {
        let (lanes, values) = (warp.lanes(), values.gather(warp.lanes()));
        let odd = values.map(|value| value % 2 == 1);
        let wide = values.map(|value| u64::from(value) << 32 | 1);
        let rows = [
            warp.shuffle(values, lanes.map(|lane| lane * 7 + 3)),
            warp.splat(warp.broadcast(values, 37)),
            warp.splat(warp.ballot(odd)),
            warp.splat(u32::from(warp.all(odd)) * 2 + u32::from(warp.any(odd))),
            warp.splat(warp.reduce(values, u32::max)),
            warp.splat(warp.reduce(values, |first, _| first)),
            warp.splat((warp.sum(wide) >> 32) as u32),
            warp.scan(values, |a, b| a + b),
            peers(values.map(|value| value % 5)),
        ];
        for (row, results) in (0..).zip(rows) {
            out.scatter(lanes.zip(results).map(move |(lane, result)| Some((row * 32 + lane, result))));
        }
        (async {},)
    })
}

/// Each lane reads `x` at one of 128 `places`, from a stage. Notes what they reduce to.
#[kernel]
pub fn reductions(
    out: Atomics<u32>,
    (x, places): (Matrix<u32>, Slice<u32>),
    #[shared] pipe: Pipe<Tile<u32, 64, 64>, 1, Warp, Warpgroup>,
) -> impl Roles {
    let Pipe { sender, receivers: [receiver] } = pipe;
    let load = move |warp: Warp| async move {
        warp.take(sender).reserve().await.map(|slot| slot.fill(x.tile(0, 0)))
    };
    let reduce = move |group: Warpgroup| async move {
        let mut pipe = group.take(receiver);
        let at = places.gather(group.lanes()).map(|place| (place / 100, place % 100));
        let values = pipe.recv().await?.view().t().gather(at);
        let (least, lane) = group.reduce(values.zip(group.lanes()), |a, b| if b.0 < a.0 { b } else { a });
        let odd = values.map(|value| value % 2 == 1);
        let notes = [group.sum(values), least, lane, group.all(odd).into(), group.any(odd).into()];
        (0..).zip(notes).for_each(|(index, note)| out.store(group, index, note));
        Some(())
    };
    (Warp::role(move |warp| (load(warp),)), Warpgroup::role(move |group| (reduce(group),)))
}

/// `out[i] += table[indices[i]]`, by warpgroups.
#[kernel]
pub async fn look_up(
    group: Warpgroup,
    table: Slice<f64>,
    indices: Slice<u16>,
    out: Output<f64, ByTiles<1, 128>>,
) {
    for run in out.pieces(group) {
        // Backwards, so that no lane has the element that it would load.
        let (first, columns) = (run.region().column(), group.lanes().map(|lane| 127 - lane));
        let found = table.gather(indices.gather(columns.map(|column| first + column)).map(u32::from));
        let sums = run.gather(columns.map(|column| (0, column))).zip(found).map(|(old, found)| old + found);
        run.scatter(columns.zip(sums).map(|(column, sum)| Some((0, column, sum))));
        run.scatter(columns.map(|column| Some((column % 2, column + 128 * (1 - column % 2), -1.0))));
    }
}

/// Each lane adds a pair to the first of `sums`, and two to the second by way of shared memory.
#[kernel(T = [bf16, f16])]
pub async fn add_pairs<T: Float>(
    warp: Warp,
    sums: Atomics<Packed<T>>,
    #[shared] own: BlockAtomics<Packed<T>, 1>,
) where
    Packed<T>: Atomic,
{
    let items = warp.splat(Some((0, Packed::new([1.0, -0.5]))));
    sums.scatter_add(items);
    own.scatter_add(items);
    own.in_block().scatter_add(items);
    sums.fetch_add(warp, 1, own.load(warp, 0));
}

/// Each block counts the values in 8 bins of its shared memory, and adds those up. Notes extremes and totals too.
#[kernel]
pub fn statistics(
    values: Slice<i32>,
    (bins, signed, wide, real): (Atomics<u32>, Atomics<i32>, Atomics<u64>, Atomics<f32>),
    #[shared] own: BlockAtomics<u32, 8>,
) -> impl Roles {
    Warp::role(move |warp| {
        let tally = 10 + warp.block();
        for first in (warp.block() * 32..values.len()).step_by(warp.blocks() as usize * 32) {
            let mine =
                warp.lanes().map(move |lane| (first + lane < values.len()).then(|| values.at(first + lane)));
            own.scatter_add(mine.map(|value| value.map(|value| (value as u32 % 8, 1))));
            bins.in_block().scatter_add(mine.map(move |value| value.map(|_| (tally, 1))));
            signed.scatter_min(mine.map(|value| value.map(|value| (0, value))));
            signed.scatter_max(mine.map(|value| value.map(|value| (1, value))));
            signed.scatter_or(mine.map(|value| value.map(|value| (2, value & 0xff0))));
            signed.scatter_and(mine.map(|value| value.map(|value| (3, value | 0x7f))));
            wide.scatter_add(mine.map(|value| value.map(|value| (0, u64::from(value.unsigned_abs()) << 24))));
            real.scatter_add(mine.map(|value| value.map(|value| (0, value as f32))));
        }
        let counts = own.gather(warp.lanes().map(|lane| (lane < 8).then_some(lane)));
        bins.scatter_add(warp.lanes().zip(counts).map(|(lane, count)| (lane < 8).then_some((lane, count))));
        bins.fetch_add(warp, 9, bins.compare_exchange(warp, 8, 0, warp.block() + 1).is_ok().into());
        wide.fetch_add(warp, 2, wide.swap(warp, 1, 1 << 40));
        (async {},)
    })
}

/// A warp and a warpgroup print `lines` each.
#[kernel]
pub fn chatter(lines: u32) -> impl Roles {
    #[task]
    async fn chat<G: Group>(group: G, name: &'static str, lines: u32) {
        for line in 0..lines {
            println!(
                group,
                "{name} of block {}: {line:04} {:.2} {:#x} {{{}}}",
                group.block(),
                0.5 * line as f32,
                -1i8,
                true
            );
        }
    }
    (
        Warp::role(move |warp| chat(warp, "warp", lines)),
        Warpgroup::role(move |group| chat(group, "group", lines)),
    )
}

/// Reads past the end of `values`.
#[kernel]
pub fn overreach(values: Slice<u32>, index: u32) -> impl Roles {
    Warp::role(move |_| (async move { _ = values.at(index) },))
}
