//! Attention in `f64`.

use std::ops::Range;

use gpu_models::Number;
use gpu_models::ops::Attention;

/// The keys that a `query` sees, in a sequence with so many of each.
pub fn seen(options: Attention, query: usize, (queries, keys): (usize, usize)) -> Range<usize> {
    let (place, window) =
        ((keys + query) as i64 - queries as i64, options.window.map_or(1 << 40, |window| window as i64));
    let [first, end] = [place + 1 - window, place + if options.is_causal { 1 } else { window }];
    first.clamp(0, keys as i64) as usize..end.clamp(0, keys as i64) as usize
}

/// The output for one query that sees these `keys` and `values`.
pub fn reference<'a, T: Number>(
    query: &[T],
    keys: impl Iterator<Item = &'a [T]>,
    values: impl Iterator<Item = &'a [T]>,
    scale: f64,
) -> Vec<f64> {
    let scores: Vec<_> = keys.map(|key| crate::dot(query, key) * scale).collect();
    let mut output = vec![0.0; query.len()];
    for (weight, value) in crate::softmax(&scores).into_iter().zip(values) {
        output.iter_mut().zip(value).for_each(|(sum, &x)| *sum += weight * f64::from(x.into()));
    }
    output
}
