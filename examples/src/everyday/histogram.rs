//! How often each byte occurs.

use gpu_executor::{Atomics, BlockAtomics, Group, Matrix, Warpgroup, kernel, sync::Barrier};

/// Adds to `counts`. Each block counts in shared memory first.
#[kernel]
pub async fn histogram(
    group: Warpgroup,
    bytes: Matrix<u8>,
    #[shape(256)] counts: Atomics<u32>,
    #[shared] own: BlockAtomics<u32, 256>,
    #[shared] counted: Barrier<1>,
) {
    for region in bytes.regions::<1, 8192, _>(group) {
        bytes
            .load(region)
            .for_each(|items| _ = own.scatter_add(items.map(|item| item.map(|(_, _, byte)| (byte, 1)))));
    }
    counted.wait(group).await;
    for first in [0, 128] {
        let bins = group.lanes().map(|lane| first + lane);
        counts.scatter_add(bins.zip(own.gather(bins.map(Some))).map(Some));
    }
}
