//! Picks the tiles of a product, and the blocks that work on them.

use gpu_executor::Pairing;

/// A kernel for a product, and how to launch it.
pub struct Tiling<K> {
    pub kernel: K,
    pub tile: [u32; 3],
    pub pairing: Pairing,
    pub blocks: u32,
}

impl<K: Copy> Tiling<K> {
    /// The one that should be quickest for `products` of M x N x K, one after another on so many `processors`.
    ///
    /// `tile` gives a kernel's rows and columns, and the depth of its stages.
    pub fn choose(
        kernels: &[K],
        tile: impl Fn(&K) -> [u32; 3],
        products: &[[usize; 3]],
        processors: u32,
    ) -> Self {
        let candidates = kernels.iter().flat_map(|&kernel| {
            let tile = tile(&kernel);
            [Pairing::Stacked, Pairing::Abreast].map(|pairing| Self { kernel, tile, pairing, blocks: 0 })
        });
        let most = (processors as usize / 2).max(1);
        let cycles = |tiling: &Self| {
            let each =
                products.iter().map(|&[m, n, k]| tiling.pairs(m, n).div_ceil(most) as f64 * tiling.cycles(k));
            each.sum::<f64>()
        };
        let best =
            candidates.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).expect("every type has a kernel");
        let pairs = products.iter().map(|&[m, n, _]| even_share(best.pairs(m, n), most)).max();
        Self { blocks: 2 * pairs.unwrap_or(1), ..best }
    }

    /// The rows and columns that a cluster covers.
    pub fn span(&self) -> (usize, usize) {
        let (rows, columns) = (self.tile[0] as usize, self.tile[1] as usize);
        if self.pairing == Pairing::Stacked { (2 * rows, columns) } else { (rows, 2 * columns) }
    }

    fn pairs(&self, m: usize, n: usize) -> usize {
        m.div_ceil(self.span().0) * n.div_ceil(self.span().1)
    }

    /// Of one tile, as measured on an H200.
    fn cycles(&self, k: usize) -> f64 {
        let ([rows, columns, depth], span) = (self.tile.map(f64::from), self.span());
        // Shared memory passes 64 elements a cycle. A slice is written once, and each warpgroup reads its rows of A and
        // all of B. With the largest tile that takes just as long as the MMAs, and with any other longer.
        let slice = (rows + columns) + rows / 64.0 * (64.0 + columns);
        // Between equals, the pair that reads least from L2 wins.
        let traffic = 0.05 * (span.0 + span.1) as f64;
        let store = 300.0 + 6.0 * columns;
        (k as f64 / depth).ceil() * depth / 64.0 * (slice + traffic) + store
    }
}

/// The fewest workers that finish so many `jobs` in the fewest rounds. More would only compete for L2.
pub fn even_share(jobs: usize, workers: usize) -> u32 {
    jobs.max(1).div_ceil(jobs.max(1).div_ceil(workers)) as u32
}
