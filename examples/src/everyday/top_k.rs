//! The best few of each row, as a router picks its experts.

use gpu_executor::{ByRows, Float, Matrix, Output, Warp, bf16, kernel};

/// The `k` greatest of each row, from the greatest on, and their columns. NaN comes first, and of equal values the leftmost.
#[kernel(T = [bf16, f32], N = [256, 1024])]
pub async fn top_k<T: Float, const N: u32>(
    warp: Warp,
    #[shape(m, n <= N)] x: Matrix<T>,
    #[shape(m, k <= n)] values: Output<T, ByRows<8>>,
    #[shape(m, k)] places: Output<u32, ByRows<8>>,
) {
    let k = values.columns();
    for (values, places) in values.pieces(warp).zip(places.pieces(warp)) {
        let row = x.load(values.region().whole_rows::<N>());
        let mut keys = row.map(key);
        for rank in 0..k {
            let place = keys.row_argmax().map(|(_, place)| place);
            let value =
                row.map_by_rows(place, |place, column, value| if column == place { value } else { -0.0 });
            values.store_column(rank, value.row_sums());
            places.store_column(rank, place);
            keys = keys.map_by_rows(place, |place, column, key| if column == place { 0 } else { key });
        }
    }
}

/// In the order of the values, and above zero, which marks those that have been taken.
fn key(value: f32) -> u32 {
    match value {
        _ if value.is_nan() => u32::MAX,
        ..0.0 => !value.to_bits(),
        _ => value.to_bits() | 1 << 31,
    }
}
