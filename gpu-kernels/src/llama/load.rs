//! The loader. It follows the steps, and runs ahead of the warpgroups as far as the ring lets it.

use core::ops::Range;

use gpu_executor::strip::{STRIP_COLUMNS, STRIP_ROWS, Strip, StripMatrix};
use gpu_executor::{GlobalTile, Group, Lanes, Published, Sender, Warp, bf16, task, unroll};

use super::books::STEP;
use super::model::{Model, PAGE, PANEL, Phase, Weights};
use super::step::{BATCH, Boxes, Entry, Header, Kind, Meeting, Room, Signal, Step, crew};
use super::{decode, prefill};

type Stages = Sender<Room, Warp>;

#[task]
pub async fn load(
    warp: Warp,
    model: Model,
    (mut steps, mut stages): (Sender<Step, Warp>, Stages),
) -> Option<()> {
    let Weights { qkv, output, gate_up, down, .. } = model.weights;
    let matrices = [qkv, output, gate_up, down].map(|matrix| StripMatrix::new(warp, matrix));
    let [mut published, mut phases] =
        [Signal::Published, Signal::Phases].map(|signal| Meeting::new(model.signal(signal)));
    // So all lanes load an entry. ptxas doubts a warp's convergence in a loop that goes by what only some have loaded.
    assert!(model.books.words.len() >= STEP + 4 + 4 * BATCH);
    loop {
        let model = &model.afresh();
        let books = model.books;
        published.expect(1);
        published.wait(warp).await;
        let entries = books.fours(warp.lanes().map(|lane| Some(STEP + 4 + 4 * lane)));
        let entries = entries.map(|[seat, position, page, tokens]| Entry { seat, position, page, tokens });
        let [count @ (1..), kind, has_filters, _] = books.four(warp, STEP) else { return Some(()) };
        let splits = warp
            .lanes()
            .zip(entries)
            .map(|(lane, entry)| if lane < count { model.sizes.splits(entry.position) } else { 0 });
        let jobs = warp.sum(splits) * model.sizes.kv_heads;
        let header = Header { count, kind: Kind::from_word(kind), has_filters: has_filters != 0, jobs };
        steps.reserve().await?.fill((header, entries.map(|entry| [entry])));
        if header.kind == Kind::Prefill {
            load_prefill(warp, model, (count, entries), &mut stages, &mut phases).await?;
        } else {
            load_decode(warp, (model, matrices), (header, entries), &mut stages).await?;
        }
    }
}

/// Nothing that it loads depends on this step.
#[task]
async fn load_decode(
    warp: Warp,
    (model, [qkv, output, gate_up, down]): (&Model, [StripMatrix<bf16>; 4]),
    (Header { count, kind, .. }, entries): (Header, Lanes<Entry>),
    stages: &mut Stages,
) -> Option<()> {
    let cache = model.workspace.cache.written(warp);
    for number in decode::phases(model.sizes, kind) {
        let model = &model.afresh();
        let (sizes, (phase, layer)) = (model.sizes, model.sizes.phase(number));
        let matrix = match phase {
            Phase::Qkv => qkv,
            Phase::Output => output,
            Phase::GateUp => gate_up,
            Phase::Down => down,
            Phase::Head => model.weights.head,
        };
        // A trip to the relay waits for the strips that are on their way. So those that are loaded during earlier phases go one by one, and then two
        // fill the bus.
        let (holds_back, mut sent) = (matrix.columns() > STRIP_COLUMNS / 2, 0);
        let top = layer * (sizes.rows(phase) / STRIP_ROWS);
        for patches in decode::batches(warp, sizes, phase, count) {
            for k in 0..matrix.columns().div_ceil(STRIP_COLUMNS) {
                for patch in patches.clone() {
                    let (matrix, first, k) =
                        warp.afresh((matrix, top + decode::first_strip(phase, patch), k));
                    for row in first..first + 2 {
                        if holds_back {
                            stages.landed((sent >= model.stages).into()).await;
                            sent += 1;
                        }
                        stages.reserve().await?.fill_as::<Strip<bf16>>(matrix.strip(row, k));
                    }
                }
            }
        }
        if phase == Phase::Qkv {
            for job in decode::jobs(warp, sizes, count, |row| warp.broadcast(entries, row).position) {
                let Entry { seat, position, .. } = warp.broadcast(entries, job.row);
                let head =
                    Head { cache, layer, seat, kv_head: job.kv_head, positions: position, is_reused: false };
                for _ in decode::passes(sizes) {
                    send_pages(warp, model, head, job.stages(), stages).await?;
                }
            }
        }
    }
    Some(())
}

#[task]
async fn load_prefill(
    warp: Warp,
    model: &Model,
    (count, entries): (u32, Lanes<Entry>),
    stages: &mut Stages,
    phases: &mut Meeting,
) -> Option<()> {
    let &Model { weights, workspace, .. } = model;
    for number in prefill::phases(model.sizes) {
        let model = &model.afresh();
        let (sizes, (phase, layer)) = (model.sizes, model.sizes.phase(number));
        if phase == Phase::Output {
            phases.expect(crew(warp));
            phases.wait(warp).await;
            let (queries, cache) = (workspace.queries.written(warp), workspace.cache.written(warp));
            for job in prefill::jobs(warp, sizes, count) {
                let (Entry { seat, position, .. }, queries) =
                    (warp.broadcast(entries, job.entry), warp.afresh(queries));
                let query = |head, panel| queries.tile(job.entry, head * sizes.panels() + panel);
                let ([first, second], last) = (job.heads, sizes.panels() - 1);
                send(stages, [query(first, 0), query(first, last), query(second, 0), query(second, last)])
                    .await?;
                let head = Head {
                    cache,
                    layer,
                    seat,
                    kv_head: job.kv_head,
                    positions: position + PAGE,
                    is_reused: true,
                };
                send_pages(warp, model, head, 0..sizes.stages(position + PAGE), stages).await?;
            }
        }
        let (inputs, matrix) = match phase {
            Phase::Output => (workspace.attended, weights.output),
            Phase::GateUp => (workspace.weighted, weights.gate_up),
            Phase::Down => (workspace.gated, weights.down),
            _ => (workspace.weighted, weights.qkv),
        };
        let tiling = prefill::Tiling::new(warp, model, phase, count);
        phases.expect(crew(warp));
        phases.wait(warp).await;
        let inputs = inputs.written(warp);
        for row in tiling.rows() {
            for column in tiling.columns() {
                let (entry, top) =
                    warp.afresh((2 * row, layer * sizes.rows(phase) + column * tiling.width()));
                let (inputs, matrix) = (warp.afresh(inputs), warp.afresh(matrix));
                let input = |down: u32, k: u32| inputs.tile(entry + down, k);
                let weights = |down: u32, k: u32| matrix.tile_at(top + down * 64, k * PANEL);
                if tiling.is_wide {
                    // The inputs of two slices come between their weights.
                    for k in 0..tiling.slices.next_multiple_of(2) {
                        send(stages, unroll(|down| weights(down as u32, k))).await?;
                        if k % 2 == 0 {
                            send(stages, [input(0, k), input(1, k), input(0, k + 1), input(1, k + 1)])
                                .await?;
                        }
                    }
                } else {
                    for k in 0..tiling.slices {
                        send(stages, [input(0, k), input(1, k), weights(0, k), weights(1, k)]).await?;
                    }
                }
            }
        }
    }
    Some(())
}

/// One head of one sequence's cache.
#[derive(Clone, Copy)]
struct Head {
    cache: Published<bf16>,
    layer: u32,
    seat: u32,
    kv_head: u32,
    /// How many there are to read. The last page stands in for any that follows.
    positions: u32,
    is_reused: bool,
}

#[task]
async fn send_pages(
    warp: Warp,
    model: &Model,
    head: Head,
    range: Range<u32>,
    stages: &mut Stages,
) -> Option<()> {
    const AT_ONCE: u32 = Warp::LANES / 2;
    let (Head { cache, layer, seat, kv_head, positions, is_reused }, is_narrow) =
        (head, model.sizes.panels() == 1);
    let each = 1 + u32::from(is_narrow);
    for first in range.clone().step_by(AT_ONCE as usize) {
        let numbers =
            warp.lanes().map(|lane| Some((seat, (first * each + lane).min((positions - 1) / PAGE))));
        let boxes = model.books.pages(numbers).map(|page| model.first_box(layer, page, kv_head));
        let cache = warp.afresh(cache);
        for stage in 0..AT_ONCE.min(range.end - first) {
            let [own, next] = warp.afresh([0, 1].map(|page| warp.broadcast(boxes, stage * each + page)));
            let [a, b, c, d] =
                if is_narrow { [own, next, own + 1, next + 1] } else { [own, own + 1, own + 2, own + 3] };
            let tile = |row| cache.tile(row, 0).streamed_if(!is_reused);
            if !is_reused {
                stages.landed(1).await;
            }
            send(stages, [tile(a), tile(b), tile(c), tile(d)]).await?;
        }
    }
    Some(())
}

#[task]
async fn send(stages: &mut Stages, boxes: [GlobalTile<bf16, 64, PANEL>; 4]) -> Option<()> {
    stages.reserve().await?.fill_as::<Boxes>(boxes);
    Some(())
}
