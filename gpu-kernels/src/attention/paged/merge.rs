//! From the records of a sequence's stints to its output.

use core::f32::consts::LOG2_E;

use gpu_executor::{
    ByTiles, DenseTile, Float, Group, Matrix, Output, Region, Warp, bf16, f16, float, kernel,
};

use super::records::{NOTES, Records};
use crate::softmax::share;

/// `output` has a row for each head of each sequence. A warp takes `N` columns of one, and reads `STINTS` records at once.
#[kernel(T = [bf16, f16], STINTS = 2, N = 128)]
#[kernel(T = [bf16, f16], STINTS = 64, N = 16)]
pub async fn merge<T: Float, const STINTS: u32, const N: u32>(
    warp: Warp,
    records: Records,
    written: Matrix<f32>,
    scale: f32,
    output: Output<T, ByTiles<1, N>>,
) {
    warp.admit_next_kernel();
    let notes = written.columns() - NOTES;
    for piece in output.pieces(warp) {
        let (index, heads) = (piece.region().row(), records.heads.max(1));
        let (head, sequence) = (index % heads, index / heads);
        let row = |note| {
            records.of_stint(head, sequence, written.get(records.of_sequence(sequence), notes + note) as u32)
        };
        let (first, own) = (row(0), written.first_rows(row(1) + 1));
        let (mut peak, mut total, mut sums) = (f32::MIN, 0.0, DenseTile::splat(warp, 0.0));
        for top in (first..own.rows()).step_by(STINTS as usize) {
            let values = own.load(Region::<STINTS, N, _>::at(warp, top, piece.region().column())).padded(0.0);
            let stints = values.row_maxima().map_indexed(|row, _| match top + row {
                row if row < own.rows() => (own.get(row, notes), own.get(row, notes + 1)),
                _ => (f32::MIN, 0.0),
            });
            let higher = float::maximum(peak, values.zip(stints, |_, (peak, _)| peak).max());
            let decay = move |peak: f32| float::fast_exp2((peak - higher) * (scale * LOG2_E));
            let stints = stints.map(|(peak, total)| (decay(peak), total));
            total =
                total * decay(peak) + values.zip(stints, |_, (decay, total)| decay * total).sum() / N as f32;
            sums = sums * decay(peak) + values.zip(stints, |value, (decay, _)| decay * value).column_sums();
            peak = higher;
        }
        piece.store(sums * share(total));
    }
}
