//! Rectangles of any matrix, which a task loads into registers.

use core::ops::Range;

use gpu_executor_abi::Cutting;

use crate::raw::{RawMatrix, arch};
use crate::task::group;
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
    pub(crate) fn of<T>(self, matrix: RawMatrix) -> RawMatrix {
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
    pub(crate) fn unbounded_of<T>(self, matrix: RawMatrix) -> RawMatrix {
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
    /// Up to [`Cutting::MAX_PIECES`], which the host checks for an output.
    pub count: u32,
}

impl<const ROWS: u32, const N: u32> Cover<ROWS, N> {
    #[inline]
    pub fn of(matrix: RawMatrix, by_whole_rows: bool) -> Self {
        const { assert!(ROWS > 0 && N > 0, "a region has at least one row and one column") };
        let across = (!by_whole_rows).then(|| matrix.columns.div_ceil(N));
        Self { across, count: matrix.rows.div_ceil(ROWS).saturating_mul(across.unwrap_or(1)) }
    }

    /// `number` is below the count.
    #[inline]
    pub fn region<G: Group>(self, group: G, number: u32) -> Region<ROWS, N, G> {
        let across = self.across.unwrap_or(1).max(1);
        Region { group, row: number / across * ROWS, column: self.across.map(|_| number % across * N) }
    }

    /// Those that `block` gets: its share, or else as the blocks take them in turn.
    #[inline]
    pub fn deal<G: Group, T>(
        self,
        group: G,
        (block, is_contiguous): (u32, bool),
        item: impl Fn(Region<ROWS, N, G>) -> T,
    ) -> Deal<impl Fn(u32) -> T> {
        let (numbers, step) = if is_contiguous {
            (group::share(block, self.count), 1)
        } else {
            (block..self.count, arch::blocks())
        };
        Deal { item: move |number| item(self.region(group, number)), numbers, step, count: self.count }
    }
}

/// One block's share of the [`pieces`](crate::Output::pieces) of an output, or of the [`regions`](Matrix::regions) of a matrix.
pub struct Deal<F> {
    /// It is called once for each number.
    item: F,
    numbers: Range<u32>,
    step: u32,
    /// That of all blocks.
    count: u32,
}

impl<T, F: Fn(u32) -> T> Deal<F> {
    /// Pairs each with the one of the same number in `other`.
    ///
    /// # Panics
    ///
    /// If there are not as many of both, or they are not dealt alike. Some would never be written.
    #[track_caller]
    pub fn zip<U>(self, other: Deal<impl Fn(u32) -> U>) -> Deal<impl Fn(u32) -> (T, U)> {
        fmt::assert!(
            self.count == other.count,
            "{} pieces were zipped with {}: cut both into as many",
            self.count,
            other.count
        );
        let Self { item, numbers, step, count } = self;
        fmt::assert!(
            (&numbers, step) == (&other.numbers, other.step),
            "pieces were zipped that are not dealt alike"
        );
        Deal { item: move |number| (item(number), (other.item)(number)), numbers, step, count }
    }
}

impl<T, F: Fn(u32) -> T> Iterator for Deal<F> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let number = self.numbers.clone().next()?;
        // Neither is over 2^31.
        self.numbers.start += self.step;
        Some((self.item)(number))
    }
}

impl<T: Element> Matrix<T> {
    /// This block's share of the regions that cover it: those of an [`Output`](crate::Output) of its shape that is cut
    /// [`ByTiles`](crate::ByTiles).
    ///
    /// # Panics
    ///
    /// If there are over 2^31.
    #[track_caller]
    pub fn regions<const ROWS: u32, const N: u32, G: Group>(
        self,
        group: G,
    ) -> Deal<impl Fn(u32) -> Region<ROWS, N, G>> {
        let cover = Cover::of(self.raw, false);
        fmt::assert!(
            cover.count <= Cutting::MAX_PIECES,
            "a matrix has at most 2^31 regions: make them larger"
        );
        cover.deal(group, (arch::block(), false), |region| region)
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
