//! Rectangles of any matrix, which a task loads into registers.

use core::iter::Zip;

use crate::raw::{RawMatrix, arch};
use crate::{Element, Group, Matrix, Slice, fmt};

/// `ROWS` x `N` elements of whichever matrix it is [loaded](Matrix::load) from, for the task of a `G`.
///
/// A region of **whole rows** stands for all columns, so it loads only from a matrix of at most `N`. Go through longer rows in
/// [`chunks`](Self::chunks).
#[derive(Clone, Copy)]
pub struct Region<const ROWS: u32, const N: u32, G> {
    group: G,
    row: u32,
    /// `None` for whole rows.
    column: Option<u32>,
}

impl<const ROWS: u32, const N: u32, G: Group> Region<ROWS, N, G> {
    /// The one whose first element is at this row and column.
    pub fn at(group: G, row: u32, column: u32) -> Self {
        Self { group, row, column: Some(column) }
    }

    /// The whole rows from this one on.
    pub fn rows(group: G, first: u32) -> Self {
        Self { group, row: first, column: None }
    }

    /// Its first row.
    pub fn row(self) -> u32 {
        self.row
    }

    /// Its first column.
    pub fn column(self) -> u32 {
        self.column.unwrap_or(0)
    }

    /// Its rows as whole ones, of a matrix with at most `M` columns.
    pub fn whole_rows<const M: u32>(self) -> Region<ROWS, M, G> {
        Region::rows(self.group, self.row)
    }

    /// Its columns in the first row: those of a weight or a bias that all rows share.
    pub fn top(self) -> Region<1, N, G> {
        Region { group: self.group, row: 0, column: self.column }
    }

    /// Its whole rows, of so many `columns`, as regions from left to right. Any other region is its one chunk.
    pub fn chunks(self, columns: u32) -> impl Iterator<Item = Self> {
        let count = if self.column.is_some() { 1 } else { columns.div_ceil(N) };
        (0..count).map(move |chunk| Self { column: Some(self.column() + chunk * N), ..self })
    }

    /// What it covers of a matrix, as far as a register tile holds that.
    #[inline]
    #[track_caller]
    pub(crate) fn of<T: Element>(self, matrix: RawMatrix) -> RawMatrix {
        let part = self.unbounded_of::<T>(matrix);
        fmt::assert!(
            part.columns <= N,
            "a row of {} does not fit a tile of {}: go through its `chunks`",
            part.columns,
            N
        );
        part
    }

    /// What it covers of a matrix.
    #[inline]
    pub(crate) fn unbounded_of<T: Element>(self, matrix: RawMatrix) -> RawMatrix {
        RawMatrix {
            address: matrix.locate::<T>(self.row, self.column()).1,
            map: 0,
            rows: matrix.rows.saturating_sub(self.row).min(ROWS),
            columns: self
                .column
                .map_or(matrix.columns, |column| matrix.columns.saturating_sub(column).min(N)),
            stride: matrix.stride,
        }
    }
}

/// The regions that cover a matrix, numbered row after row.
#[derive(Clone, Copy)]
pub struct Cover<const ROWS: u32, const N: u32> {
    /// How many lie side by side, unless they are of whole rows.
    across: Option<u32>,
    pub count: u64,
}

impl<const ROWS: u32, const N: u32> Cover<ROWS, N> {
    #[inline]
    pub fn of(matrix: RawMatrix, by_whole_rows: bool) -> Self {
        const { assert!(ROWS > 0 && N > 0, "a region has at least one row and one column") };
        let across = (!by_whole_rows).then(|| matrix.columns.div_ceil(N));
        Self { across, count: u64::from(matrix.rows.div_ceil(ROWS)) * u64::from(across.unwrap_or(1)) }
    }

    /// `number` is below the count.
    #[inline]
    pub fn region<G: Group>(self, group: G, number: u64) -> Region<ROWS, N, G> {
        let across = u64::from(self.across.unwrap_or(1).max(1));
        let column = self.across.map(|_| (number % across) as u32 * N);
        Region { group, row: (number / across) as u32 * ROWS, column }
    }

    /// Those that `block` gets, if the blocks of the grid take them in turn.
    #[inline]
    pub fn deal<G: Group, T>(
        self,
        group: G,
        block: u32,
        item: impl Fn(Region<ROWS, N, G>) -> T,
    ) -> Deal<impl Iterator<Item = T>> {
        let mut next = u64::from(block);
        let items = core::iter::from_fn(move || {
            let number = next;
            next += u64::from(arch::blocks());
            (number < self.count).then(|| item(self.region(group, number)))
        });
        Deal { items, count: self.count }
    }
}

/// One block's share of the [`pieces`](crate::Output::pieces) of an output, or of the [`regions`](Matrix::regions) of a matrix.
pub struct Deal<I> {
    items: I,
    /// That of all blocks.
    count: u64,
}

impl<I: Iterator> Deal<I> {
    /// Pairs each with the one of the same number in `other`.
    ///
    /// # Panics
    ///
    /// If there are not as many of both. Some would never be written.
    #[track_caller]
    pub fn zip<J: Iterator>(self, other: Deal<J>) -> Deal<Zip<I, J>> {
        fmt::assert!(
            self.count == other.count,
            "{} pieces were zipped with {}: cut both into as many",
            self.count,
            other.count
        );
        Deal { items: self.items.zip(other.items), count: self.count }
    }
}

impl<I: Iterator> Iterator for Deal<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.items.next()
    }
}

impl<T: Element> Matrix<T> {
    /// This block's share of the regions that cover it: those of an [`Output`](crate::Output) of its shape that is cut
    /// [`ByTiles`](crate::ByTiles).
    pub fn regions<const ROWS: u32, const N: u32, G: Group>(
        self,
        group: G,
    ) -> Deal<impl Iterator<Item = Region<ROWS, N, G>>> {
        Cover::of(self.raw, false).deal(group, arch::block(), |region| region)
    }

    /// An element, for a task or in a lane's closure.
    ///
    /// # Panics
    ///
    /// If there is no such element.
    #[track_caller]
    pub fn at(self, row: u32, column: u32) -> T {
        self.row(row).at(column)
    }

    /// One of its rows.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[track_caller]
    pub fn row(self, index: u32) -> Slice<T> {
        fmt::assert!(index < self.rows(), "row {index} is outside a matrix of {}", self.rows());
        Slice::over(crate::raw::RawSlice {
            address: self.locate(index, 0).1,
            rows: 1,
            columns: self.columns(),
        })
    }
}

impl<T: Element> Slice<T> {
    /// All of it as a matrix of one row.
    pub fn as_row(self) -> Matrix<T> {
        let raw =
            RawMatrix { address: self.raw.address, map: 0, rows: 1, columns: self.len(), stride: self.len() };
        // SAFETY: no task writes these elements, and it has no tensor map that would have to arrive.
        unsafe { Matrix::from_raw(raw) }
    }
}
