//! Chooses how a product runs: with which instances and clusters, which split of K, and whether its last wave is cut off.
//!
//! It lists every way that could do, and takes the one for which a model of the GPU gives the shortest time.

mod cost;
mod pass;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

pub use cost::{Gpu, Problem};
use gpu_executor::Pairing;
pub use pass::{Instance, Pass};

/// The most that the parts of a split K take.
const PARTS_BYTES: usize = 32 << 20;
/// So many plans are remembered.
const PLANS: usize = 4096;
/// So many passes are tried without their last wave: those that then take least for each element.
const CUTS: usize = 6;

/// The instances that write C, and those that write the parts of a split K.
pub struct Family {
    pub whole: Vec<Instance>,
    pub split: Vec<Instance>,
}

/// The passes that cover C. `kind` names the `family`, which is only asked for the first time.
pub fn plan(gpu: Gpu, problem: Problem, kind: &'static str, family: impl FnOnce() -> Family) -> Arc<[Pass]> {
    type Plans = HashMap<(Gpu, Problem, &'static str), Arc<[Pass]>>;
    static KNOWN: LazyLock<Mutex<Plans>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.len() == PLANS {
        known.clear();
    }
    known.entry((gpu, problem, kind)).or_insert_with(|| family().plan(gpu, problem).into()).clone()
}

impl Family {
    fn plan(&self, gpu: Gpu, problem: Problem) -> Vec<Pass> {
        let time = |passes: &[Pass]| {
            passes.iter().map(|pass| cost::cycles(gpu, problem, pass) + cost::CUT).sum::<f64>()
        };
        let ranked = |rectangle| self.ranked(gpu, problem, rectangle);
        let whole = ranked([0..problem.shape[0], 0..problem.shape[1]]);
        let mut cuts = Vec::from_iter(
            whole.iter().flat_map(|pass| [0, 1].map(|side| without_last_wave(gpu, pass, side))).flatten(),
        );
        cuts.sort_by_cached_key(|(first, _)| {
            (cost::cycles(gpu, problem, first) / (first.rows.len() * first.columns.len()) as f64).to_bits()
        });
        let cuts = cuts.into_iter().take(CUTS).map(|(first, rest)| vec![first, ranked(rest).swap_remove(0)]);
        let plans = std::iter::once(whole[..1].to_vec()).chain(cuts);
        plans.min_by(|a, b| time(a).total_cmp(&time(b))).expect("there is one at least")
    }

    /// Every pass that could do for these rows and columns, from the quickest on.
    pub fn ranked(&self, gpu: Gpu, problem: Problem, [rows, columns]: [Range<usize>; 2]) -> Vec<Pass> {
        let instances =
            self.whole.iter().map(|one| (one, false)).chain(self.split.iter().map(|one| (one, true)));
        let mut passes = Vec::new();
        for (&instance, is_split) in
            instances.filter(|&(one, is_split)| !is_split || one.shared_bytes <= gpu.shared_bytes)
        {
            for (pairing, is_swapped) in
                instance.pairings().iter().flat_map(|&pairing| [(pairing, false), (pairing, true)])
            {
                let pass =
                    Pass { is_swapped, ..Pass::new([rows.clone(), columns.clone()], instance, pairing) };
                // Scales belong to A's rows and to B's, so 8-bit operands keep their sides.
                if pass.turned(problem.transposed) != instance.transposed
                    || (is_swapped && problem.element_bytes[0] == 1)
                {
                    continue;
                }
                let slices = pass.slices(problem.shape[2]);
                let most =
                    (4 * gpu.processors / pass.jobs()).min(PARTS_BYTES / (rows.len() * pass.width() * 4));
                // Where two counts give a part as many slices, the higher has one that is empty.
                let counts =
                    (2..=most.min(slices)).filter(|&parts| slices.div_ceil(slices.div_ceil(parts)) == parts);
                let counts = counts.filter(|_| is_split).chain((!is_split).then_some(1));
                passes.extend(counts.map(|parts| with_blocks(gpu, Pass { parts, ..pass.clone() })));
            }
        }
        // Where none fits it is the smallest, whose launch then says what it lacks.
        let smallest = passes.iter().map(|pass| pass.instance.shared_bytes).min().unwrap_or(0);
        passes.retain(|pass| pass.instance.shared_bytes <= gpu.shared_bytes.max(smallest));
        passes.sort_by_cached_key(|pass| cost::cycles(gpu, problem, pass) as u64);
        passes
    }
}

/// For products that one launch does in turn, all with the same instance: the pass of the one that takes the most blocks.
pub fn plan_in_turn(gpu: Gpu, problems: &[Problem], instances: &[Instance]) -> Option<Pass> {
    let pass = |problem: &Problem, (&instance, &pairing)| {
        with_blocks(gpu, Pass::new([0..problem.shape[0], 0..problem.shape[1]], instance, pairing))
    };
    let ways = instances
        .iter()
        .flat_map(|instance| instance.pairings().iter().map(move |pairing| (instance, pairing)));
    let way = ways.min_by_key(|&way| {
        problems.iter().map(|problem| cost::cycles(gpu, *problem, &pass(problem, way))).sum::<f64>() as u64
    })?;
    problems.iter().map(|problem| pass(problem, way)).max_by_key(|pass| pass.blocks)
}

/// The fewest workers that finish so many `jobs` in the fewest rounds. More would only compete for L2.
pub fn even_share(jobs: usize, workers: usize) -> u32 {
    jobs.max(1).div_ceil(jobs.max(1).div_ceil(workers)) as u32
}

fn with_blocks(gpu: Gpu, pass: Pass) -> Pass {
    let cluster = 1 + usize::from(pass.instance.is_paired);
    let clusters = even_share(pass.jobs() / cluster, (gpu.processors / cluster).max(1));
    Pass { blocks: cluster * clusters as usize, ..pass }
}

/// The most of C's rows, or of its columns if the `side` is 1, that take a wave less. With it comes the rest of C.
fn without_last_wave(gpu: Gpu, pass: &Pass, side: usize) -> Option<(Pass, [Range<usize>; 2])> {
    let (tiles, tile) =
        (pass.turned(pass.tiles()), pass.turned([pass.instance.tile[0], pass.instance.tile[1]]));
    let mut lines = (pass.jobs() - 1) / gpu.processors * gpu.processors / tiles[1 - side];
    if pass.pairing == pass.turned([Pairing::Stacked, Pairing::Abreast])[side] {
        lines -= lines % 2;
    }
    let mut first = [pass.rows.clone(), pass.columns.clone()];
    let (mut rest, cut) = (first.clone(), lines * tile[side]);
    (first[side].end, rest[side].start) = (cut, cut);
    let [rows, columns] = first;
    (pass.parts == 1 && cut > 0 && !rest[side].is_empty())
        .then(|| (with_blocks(gpu, Pass { rows, columns, ..pass.clone() }), rest))
}

#[cfg(all(test, feature = "gemm"))]
mod tests {
    use gpu_executor::bf16;
    use gpu_kernels::gemm::gemm_instances;

    use super::*;

    const H200: Gpu = Gpu { processors: 132, shared_bytes: 227 << 10, bytes_a_cycle: 2431 };

    fn planned(gpu: Gpu, shape: [usize; 3], transposed: [bool; 2]) -> Vec<Pass> {
        let family = Family {
            whole: crate::ops::product::listed(&gemm_instances::<bf16, bf16>()),
            split: crate::ops::product::listed(&gemm_instances::<bf16, f32>()),
        };
        family.plan(gpu, Problem { shape, transposed, element_bytes: [2; 2], alignments: [128; 2] })
    }

    #[test]
    fn large_products_take_the_largest_tile_and_deep_ones_a_split() {
        assert_eq!(planned(H200, [8192; 3], [false; 2])[0].instance.tile[..2], [128, 256]);
        assert!(planned(H200, [256, 256, 65536], [false; 2])[0].parts > 1);
        assert!(!planned(H200, [256; 3], [false; 2])[0].instance.is_paired);
    }

    #[test]
    fn a_last_wave_of_few_tiles_is_cut_off() {
        let passes = planned(H200, [2817, 3072, 32768], [false; 2]);
        assert!(
            matches!(&passes[..], [first, rest] if first.jobs() > 2 * rest.jobs() / rest.parts),
            "{passes:?}"
        );
    }

    #[test]
    fn passes_cover_any_product_once_and_fit_the_gpu() {
        for gpu in [H200, Gpu { shared_bytes: 99 << 10, processors: 46, bytes_a_cycle: 250 }] {
            for number in 0..400usize {
                let shape @ [m, n, _] =
                    [1 + number.pow(3) % 9001, 1 + number.pow(2) * 7 % 5003, number * 97 % 30011];
                let passes = planned(gpu, shape, [number & 1 != 0, number & 2 != 0]);
                assert_eq!(
                    passes.iter().map(|pass| pass.rows.len() * pass.columns.len()).sum::<usize>(),
                    m * n
                );
                for pass in passes {
                    assert!(
                        pass.instance.shared_bytes <= gpu.shared_bytes && pass.blocks <= gpu.processors,
                        "{pass:?}"
                    );
                    assert!(
                        pass.parts == 1 || pass.parts * pass.rows.len() * pass.width() * 4 <= PARTS_BYTES
                    );
                }
            }
        }
    }
}
