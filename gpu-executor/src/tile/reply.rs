//! Answering a request with a register tile.

use crate::raw::arch;
use crate::task::group;
use crate::tile::layout::Pair;
use crate::{Columns, Payload, RegisterTile, Reply, Warpgroup, Width};

impl Reply<Payload<f32>> {
    /// Answers with the first `rows` x `columns` of a tile, row after row.
    pub fn send_tile<const N: u32>(self, group: Warpgroup, tile: RegisterTile<N>, rows: u32, columns: u32)
    where
        Columns<N>: Width,
    {
        let (payload, rows, columns) = (self.payload(), rows.min(64), columns.min(N));
        let len = rows * columns;
        if self.is_quick(1 + len) && len <= self.capacity() {
            tile.each_block(|block| {
                if block.column() < columns {
                    block.each_pair(|Pair { row, column, .. }, [a, b]| {
                        let index = 1 + row * columns + column;
                        self.put_quick((row < rows) & (column < columns), index, a.to_bits());
                        self.put_quick((row < rows) & (column + 1 < columns), index + 1, b.to_bits());
                    });
                }
            });
            self.put_quick(group::leads(4) & arch::first_lane(), 0, len * 4);
            return self.finish_quick::<Warpgroup>(1 + len);
        }
        tile.each_block(|block| match columns % 2 {
            _ if block.column() >= columns => {}
            // Each store is a trip over the bus, so pairs go together where they are aligned.
            0 => block.each_pair(|Pair { row, column, .. }, [a, b]| {
                let both = u64::from(b.to_bits()) << 32 | u64::from(a.to_bits());
                payload.store_scalar_if(
                    (row < rows) & (column < columns),
                    (row * columns + column) / 2,
                    both,
                );
            }),
            _ => block.each_pair(|Pair { row, column, .. }, [a, b]| {
                payload.store_scalar_if((row < rows) & (column < columns), row * columns + column, a);
                payload.store_scalar_if((row < rows) & (column + 1 < columns), row * columns + column + 1, b);
            }),
        });
        self.send(group, len);
    }
}
