//! Stores that a warpgroup leaves to a warp, so that it never waits for global memory.

use core::marker::PhantomData;

use gpu_executor_macros::task;

use crate::memory::exchange::Flags;
use crate::memory::store::store_box;
use crate::pipe::Filling;
use crate::pipe::unload::BeingStored;
use crate::raw::RawMatrix;
use crate::raw::arch::{BOX_BYTES, BOX_WIDTH, Corner, copy, swizzle};
use crate::raw::probe::{self, Kind};
use crate::task::{Place, Size};
use crate::{
    Columns, Contents, ExchangeTile, Float, GlobalTile, Matrix, Message, OutputTile, Receiver, RegisterTile,
    Sender, Source, Task, Value, Warp, Warpgroup, Width, bf16,
};

/// A stage that holds 8 KiB of a register tile, and where they go.
///
/// A `Pipe<Parcel, STAGES, Warpgroup, Warp>` does the work of [`Staging`](crate::Staging), for tiles of any type. Its
/// sender can [`store`](Sender::store) and [`publish`](Sender::publish), and its receiver must
/// [`deliver`](Receiver::deliver). Publishing takes microseconds, in which the warpgroup can then multiply.
pub struct Parcel {
    address: u32,
    label: Value<Label>,
}

#[derive(Clone, Copy, Message)]
struct Label {
    matrix: RawMatrix,
    element_bytes: u32,
    top: u32,
    left: u32,
    is_first: bool,
    is_last: bool,
    /// Those of a claim, to be owned before its first parcel and raised after its last.
    flags: Option<Flags>,
}

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl Contents for Parcel {
    const SIZE: Size = Size::tiles(BOX_BYTES).plus(Value::<Label>::SIZE);
    const COPY: bool = false;

    fn at(place: Place) -> Self {
        Self { address: place.tiles, label: Value::at(place) }
    }
}

/// Box `NUMBER` of a register tile.
struct Part<'a, T, const N: u32, const NUMBER: u32>(&'a RegisterTile<N>, Label, PhantomData<T>)
where
    Columns<N>: Width;

// SAFETY: the lanes write all that will be read, and start no copy.
unsafe impl<T: Float, const N: u32, const NUMBER: u32> Source<Parcel, Warpgroup> for Part<'_, T, N, NUMBER>
where
    Columns<N>: Width,
{
    fn fill_stage(self, parcel: &Parcel, filling: &mut Filling) {
        let columns = BOX_WIDTH / T::BYTES;
        self.0.each_block(|block| {
            if block.column() / columns == NUMBER {
                block.write::<T>(|row, column| parcel.address + swizzle(row, column % columns * T::BYTES));
            }
        });
        copy::fence_shared();
        Source::<_, Warpgroup>::fill_stage(self.1, &parcel.label, filling);
    }
}

impl Sender<Parcel, Warpgroup> {
    /// Rounds `values` to `T` and has them written to a tile. Gives `None` if the receiver is gone.
    ///
    /// Cancelling it may leave the tile partly written.
    pub fn store<T: Float, const N: u32>(
        &mut self,
        tile: OutputTile<T, N>,
        values: RegisterTile<N>,
    ) -> impl Task<Output = Option<()>>
    where
        Columns<N>: Width,
    {
        self.send_all((tile.place, None), values)
    }

    /// The same for a tile of an exchange, which is then published.
    pub fn publish<T: Float, const N: u32>(
        &mut self,
        claim: ExchangeTile<T, N>,
        values: RegisterTile<N>,
    ) -> impl Task<Output = Option<()>>
    where
        Columns<N>: Width,
    {
        self.send_all((claim.place, Some(claim.flags())), values)
    }

    /// Written out, since an index that is not a constant would put the values in memory.
    #[task]
    async fn send_all<T: Float, const N: u32>(
        &mut self,
        to: Destination<T, N>,
        values: RegisterTile<N>,
    ) -> Option<()>
    where
        Columns<N>: Width,
    {
        self.send_part::<T, N, 0>(to, &values).await?;
        self.send_part::<T, N, 1>(to, &values).await?;
        self.send_part::<T, N, 2>(to, &values).await?;
        self.send_part::<T, N, 3>(to, &values).await?;
        self.send_part::<T, N, 4>(to, &values).await?;
        self.send_part::<T, N, 5>(to, &values).await?;
        self.send_part::<T, N, 6>(to, &values).await?;
        self.send_part::<T, N, 7>(to, &values).await
    }

    #[task]
    async fn send_part<T: Float, const N: u32, const NUMBER: u32>(
        &mut self,
        (place, flags): Destination<T, N>,
        values: &RegisterTile<N>,
    ) -> Option<()>
    where
        Columns<N>: Width,
    {
        const {
            assert!(
                (N * T::BYTES).is_multiple_of(BOX_WIDTH),
                "parcels carry a tile whose rows are a multiple of 128 bytes"
            )
        };
        if const { NUMBER * BOX_WIDTH < N * T::BYTES } {
            let label = Label {
                matrix: place.matrix.raw,
                element_bytes: T::BYTES,
                top: place.row,
                left: place.column + NUMBER * BOX_WIDTH / T::BYTES,
                is_first: NUMBER == 0,
                is_last: (NUMBER + 1) * BOX_WIDTH == N * T::BYTES,
                flags,
            };
            self.reserve().await?.fill(Part::<T, N, NUMBER>(values, label, PhantomData));
        }
        Some(())
    }
}

type Destination<T, const N: u32> = (GlobalTile<T, 64, N>, Option<Flags>);

impl Receiver<Parcel, Warp> {
    /// Writes each parcel where it goes, until the sender is gone. Cancelling it may leave a tile unpublished.
    #[task]
    pub async fn deliver(mut self) {
        let (mut reading, mut has_begun) = (BeingStored(None), false);
        while let Some(parcel) = self.recv().await {
            let Label { matrix, element_bytes, top, left, is_first, is_last, flags } = parcel.label.get();
            // If the caller has received a tile's first parcel itself, nobody has become that tile's owner.
            has_begun |= is_first;
            if !has_begun {
                continue;
            }
            if let Some(flags) = flags.filter(|_| is_first) {
                flags.own(1);
            }
            let corner = Corner { plane: None, row: top, column: left };
            // SAFETY: the label was made from a matrix of this block's, whose elements have that size.
            unsafe {
                match element_bytes {
                    2 => store_box(Matrix::<bf16>::from_raw(matrix), parcel.address, corner, 1, true),
                    _ => store_box(Matrix::<f32>::from_raw(matrix), parcel.address, corner, 1, true),
                }
            }
            copy::commit_stores();
            // One parcel is read while the next is filled, as far as there is a next, and room for it.
            copy::wait_stores_read::<1>();
            probe::store(Kind::Stored, 0);
            probe::store(Kind::Storing, BOX_BYTES);
            drop(reading.0.replace(parcel));
            if is_last || self.stages() == 1 {
                drop(BeingStored(reading.0.take()));
            }
            if let Some(flags) = flags.filter(|_| is_last) {
                copy::wait_stores();
                flags.raise(1);
            }
        }
    }
}
