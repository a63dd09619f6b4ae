//! Which way a matrix or tile lies in memory.

/// [`RowMajor`] or [`ColumnMajor`].
pub trait Order: Storage + Copy + Send + Sync + crate::LaneSafe + 'static {
    /// The order of the transpose.
    type Transposed: Order;
}

pub trait Storage {
    const COLUMN_MAJOR: bool;

    /// Turns a row and column into those of the row-major matrix in memory, or back.
    #[inline]
    fn stored(row: u32, column: u32) -> (u32, u32) {
        if Self::COLUMN_MAJOR { (column, row) } else { (row, column) }
    }
}

/// The elements of a row are neighbours in memory.
#[derive(Clone, Copy)]
pub struct RowMajor;

/// The elements of a column are neighbours in memory: the transpose of something row-major.
#[derive(Clone, Copy)]
pub struct ColumnMajor;

impl Order for RowMajor {
    type Transposed = ColumnMajor;
}

impl Storage for RowMajor {
    const COLUMN_MAJOR: bool = false;
}

impl Order for ColumnMajor {
    type Transposed = RowMajor;
}

impl Storage for ColumnMajor {
    const COLUMN_MAJOR: bool = true;
}

/// An order that is chosen at the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, crate::Plain)]
#[allow(missing_docs)]
pub enum EitherOrder {
    RowMajor,
    ColumnMajor,
}

/// [`RowMajor`] or [`EitherOrder`], as the tiles of an output have it.
pub trait AnyOrder: Chosen + Copy + 'static {}

impl<O: Chosen + Copy + 'static> AnyOrder for O {}

pub trait Chosen {
    fn is_column_major(&self) -> bool;
}

impl Chosen for RowMajor {
    fn is_column_major(&self) -> bool {
        false
    }
}

impl Chosen for EitherOrder {
    fn is_column_major(&self) -> bool {
        *self == Self::ColumnMajor
    }
}
