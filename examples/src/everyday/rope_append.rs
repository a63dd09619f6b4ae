//! Rotary position embedding, and the write into a paged cache that follows it.

use gpu_executor::{ByRows, ByTiles, Float, Indexed, Matrix, Output, Region, Slice, Warp, bf16, kernel};

/// The length of a head.
pub const D: u32 = 128;

/// Rotates each token's `HEADS` queries in place, and its `KEYS` keys on their way to the cache, where its values go too.
///
/// Each row is one head of one token, or of one slot of the cache. A token whose slot is negative is not cached.
/// `cos` and `sin` have a row for each position, with each angle in both halves.
#[kernel(T = bf16, HEADS = 32, KEYS = 8)]
pub async fn rope_append<T: Float, const HEADS: u32, const KEYS: u32>(
    warp: Warp,
    #[shape(tokens)] positions: Slice<u32>,
    #[shape(tokens)] slots: Slice<i32>,
    #[shape(longest, D)] cos: Matrix<f32>,
    #[shape(longest, D)] sin: Matrix<f32>,
    #[inout]
    #[shape(tokens * HEADS, D)]
    queries: Output<T, ByTiles<8, D>>,
    #[shape(tokens * KEYS, D)] keys: Matrix<T>,
    #[shape(tokens * KEYS, D)] values: Matrix<T>,
    #[shape(rows % KEYS == 0, D)] key_cache: Output<T, Indexed<ByRows<D, KEYS>>>,
    #[shape(rows, D)] value_cache: Output<T, Indexed<ByRows<D, KEYS>>>,
) {
    const { assert!(HEADS.is_multiple_of(8), "queries go 8 heads at a time") };
    for heads in queries.pieces(warp) {
        let (token, first) = (heads.region().row() / HEADS, heads.region().row() % HEADS);
        let [cos, sin] = [cos, sin].map(|table| table.row(positions.at(token)).load::<D, _>(warp));
        let sin = sin.map_indexed(|_, column, sin| if column < D / 2 { -sin } else { sin });
        let query = heads.load();
        heads.store(query * cos + query.butterfly::<{ D / 2 }>() * sin);
        let own = Region::rows(warp, token * KEYS);
        if first == 0
            && let Some(slot) = key_cache.pick(warp, slots.at(token))
        {
            let key = keys.load(own);
            slot.store(key * cos + key.butterfly::<{ D / 2 }>() * sin);
        }
        if first == HEADS - 8
            && let Some(slot) = value_cache.pick(warp, slots.at(token))
        {
            slot.store(values.load(own));
        }
    }
}
