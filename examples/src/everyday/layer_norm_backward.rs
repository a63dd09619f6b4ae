//! The gradients of a layer norm. Each block sums those of the weight and the bias over its rows, and a second kernel adds
//! the blocks' sums up, so they repeat bit for bit.

use gpu_executor::{
    ByRows, ByTiles, DenseTile, Float, Group, Matrix, Output, Region, Slice, Warp, Warpgroup, bf16, kernel,
};

/// `mean` and `scale` are what the forward pass found for each row: `y = (x - mean) * scale * weight + bias`.
///
/// Launch it on as many blocks as `weight_parts` and `bias_parts` have rows.
#[kernel(T = [bf16, f32], N = [1024, 4096])]
pub async fn layer_norm_backward<T: Float, const N: u32>(
    group: Warpgroup,
    #[shape(m, n <= N)] x: Matrix<T>,
    #[shape(m, n)] dy: Matrix<T>,
    #[shape(m)] mean: Slice<f32>,
    #[shape(m)] scale: Slice<f32>,
    #[shape(n)] weight: Slice<T>,
    #[shape(m, n)] dx: Output<T, ByRows<N>>,
    #[shape(blocks, n)] weight_parts: Output<f32, ByRows<N>>,
    #[shape(blocks, n)] bias_parts: Output<f32, ByRows<N>>,
) {
    assert!(weight_parts.rows() == group.blocks(), "each block needs one row for its sums");
    let mut sums = [DenseTile::<f32, 1, N, _>::splat(group, 0.0); 2];
    for row in dx.pieces(group) {
        let (region, share) = (row.region(), (x.columns() as f32).recip());
        let next = Region::<1, N, _>::rows(group, region.row() + group.blocks());
        x.prefetch(next);
        dy.prefetch(next);
        let (x, dy, scale) = (x.load(region), dy.load(region), scale.at(region.row()));
        let (normal, pulled) = ((x - mean.at(region.row())) * scale, dy * weight.load::<N, _>(group));
        row.store((pulled - normal * ((pulled * normal).sum() * share) - pulled.sum() * share) * scale);
        sums = [sums[0] + (dy * normal).padded(0.0), sums[1] + dy.padded(0.0)];
    }
    weight_parts.pieces(group).for_each(|part| part.store(sums[0]));
    bias_parts.pieces(group).for_each(|part| part.store(sums[1]));
}

/// The sum of each column.
#[kernel(T = [bf16, f32])]
pub async fn column_sums<T: Float>(
    warp: Warp,
    #[shape(_, n)] parts: Matrix<f32>,
    #[shape(n)] sums: Output<T, ByTiles<1, 16>>,
) {
    for run in sums.pieces(warp) {
        let mut sum = DenseTile::<f32, 1, 16, _>::splat(warp, 0.0);
        for top in (0..parts.rows()).step_by(128) {
            sum += parts
                .load(Region::<128, 16, _>::at(warp, top, run.region().column()))
                .column_sums()
                .padded(0.0);
        }
        run.store(sum);
    }
}
