//! Decode attention from a paged cache.

use gpu_host::{AutoGrid, Buffer, Device, DeviceOp, Window, sequence, value};
use gpu_kernels::attention::Weighting;
use gpu_kernels::attention::paged::{NOTES, Records, merge_instances, paged_instances};

use super::attention::{Attention, Inputs, Shapes};
use crate::{Error, Half, Result};

/// The most that the records of one launch take.
const RECORDS_BYTES: usize = 1 << 30;
/// What the driver takes of an SM's shared memory for each block.
const RESERVED_BYTES: u32 = 1 << 10;

/// Where the sequences of [`paged_attention`] have their keys.
#[derive(Clone)]
pub struct Pages<'a> {
    /// A row for each sequence, with the numbers of its pages in order. Only those of keys that it sees must be valid.
    pub table: Window<&'a Buffer<u32>>,
    /// How many keys each has, with that of its query.
    pub lengths: &'a Buffer<u32>,
}

/// [`attention`](super::attention) for one query of each sequence, at its last key.
///
/// `q` is sequences x heads x head size, and `output` has a row for each head of each sequence. `k` and `v` are
/// pages x page size x heads x head size, with any strides, and a page has a multiple of 8 keys. A sequence with no keys gets zeros.
///
/// The device checks the `pages`, so the operation fails if a sequence is longer than its row, or names a page that is not there.
pub fn paged_attention<'a, T: Half>(
    device: &Device,
    inputs: Inputs<'a, T>,
    Pages { table, lengths }: Pages<'a>,
    output: impl Into<Window<&'a mut Buffer<T>>>,
    options: Attention,
) -> Result<DeviceOp<'a, ()>> {
    let output = output.into();
    let rows = <[usize; 2]>::from(output.shape());
    let ([q, k, v], shapes) = (&inputs, Shapes::of(&inputs, &rows));
    let (&[sequences, heads, size], &[_, page_size, key_heads, key_size]) = (q.shape(), k.shape()) else {
        return shapes.refuse(
            "paged attention takes sequences x heads x head size, and pages x page size x heads x head size",
        );
    };
    if size != key_size || v.shape() != k.shape() || rows != [sequences * heads, size] {
        return shapes.refuse(
            "V must be shaped like K, all must have one head size, and the output a row for each head of Q",
        );
    }
    if page_size == 0 || !page_size.is_multiple_of(8) {
        return shapes.refuse("a page has a multiple of 8 keys");
    }
    let (listed, most_pages) = table.shape();
    if listed != sequences || lengths.len() != sequences {
        return Err(Error::Shape(format!(
            "{sequences} sequences take as many rows of the table and as many lengths, not {listed} and {}",
            lengths.len()
        )));
    }
    let mut instances = paged_instances::<T>();
    instances.retain(|kernel| {
        kernel.constant::<usize>("PART") == if page_size.is_multiple_of(16) { 16 } else { 8 }
    });
    let (kernel, weighting) =
        (shapes.pick(device, instances, [heads, key_heads, size])?, options.weighting(size)?);
    if rows.contains(&0) {
        return Ok(value(()));
    }

    let at_once = (device.shared_bytes() + RESERVED_BYTES) / (kernel.shared_bytes() + RESERVED_BYTES)
        * device.processors();
    let (across, most_steps) =
        (key_heads * (heads / key_heads).div_ceil(64), sequences * (most_pages * page_size).div_ceil(64));
    let (shares, width) =
        ((at_once as usize / across).min(most_steps).max(1), kernel.constant::<usize>("D") + NOTES as usize);
    if (heads + 1) * (sequences + shares) * width * 4 > RECORDS_BYTES
        || most_steps.max(most_pages * page_size) > Weighting::ALL as usize
    {
        return Err(Error::Shape(format!(
            "{sequences} sequences of {heads} heads and {most_pages} pages are too many for one launch: split the batch"
        )));
    }
    let records = Records { heads: heads as u32, sequences: sequences as u32, shares: shares as u32 };
    let mut merges = merge_instances::<T>();
    merges.sort_by_key(|kernel| (kernel.constant::<usize>("STINTS") > 2) != (shares > 4 * sequences));
    let ([q, k, v], device) = (inputs, device.clone());
    let (k, v) = (k.transpose(1, 2)?, v.transpose(1, 2)?);
    Ok(sequence(move |steps| {
        Box::pin(async move {
            let mut written = steps.run(device.workspace((records.rows() as usize, width))).await?;
            let inputs = (q, k, v, (table, lengths), weighting, records, &mut written);
            steps.run(device.launch(kernel, (shares * across) as u32, inputs)).await?;
            let inputs = (records, &written, weighting.scale, output);
            steps.run(device.launch(merges[0], AutoGrid, inputs)).await.map(drop)
        })
    }))
}
