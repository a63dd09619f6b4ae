//! Reads rows from a file of any kind.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use super::csv::CsvRows;
use super::npy_rows::NpyRows;
use super::{CsvOptions, Reason, npy};
use crate::{Array, Error, Result};

/// The rows of a `.npy`, CSV or TSV file, as `f32`. Its content tells which it is. Memory does not grow with its length.
pub struct Reader {
    path: PathBuf,
    rows: Rows,
    /// With its length, unless it is a pipe.
    file: Option<(File, u64)>,
}

enum Rows {
    Npy(Box<NpyRows>),
    Csv(Box<CsvRows>),
}

impl Reader {
    /// Opens a file whose rows must have so many `columns`.
    pub fn open(path: impl AsRef<Path>, columns: usize, options: CsvOptions) -> Result<Self> {
        Self::start(path.as_ref(), Some(columns), options)
            .map_err(|reason| Error::file(path.as_ref(), reason))
    }

    fn start(path: &Path, columns: Option<usize>, options: CsvOptions) -> Result<Self, Reason> {
        let open = || {
            let (file, mut magic) = (File::open(path)?, Vec::new());
            (&file).take(npy::MAGIC.len() as u64).read_to_end(&mut magic)?;
            let len = file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len()))?;
            std::io::Result::Ok((file.try_clone()?, file.try_clone()?, file, magic, len))
        };
        let (file, for_seeks, for_progress, magic, len) = open().map_err(|error| error.to_string())?;
        let is_npy =
            magic == npy::MAGIC || path.extension().is_some_and(|name| name.eq_ignore_ascii_case("npy"));
        if magic.starts_with(b"PK\x03\x04") {
            return Err(
                "it is a zip archive, as .npz, .xlsx and .pt files are: save it as .npy or CSV".into()
            );
        }
        let bytes = Box::new(Cursor::new(magic).chain(BufReader::with_capacity(1 << 16, file)));
        let rows = match is_npy {
            true => Rows::Npy(NpyRows::new(bytes, for_seeks, len, columns)?.into()),
            false => Rows::Csv(CsvRows::new(bytes, columns, options)?.into()),
        };
        Ok(Self { path: path.into(), rows, file: len.map(|len| (for_progress, len)) })
    }

    /// The next rows, up to `most` of them, or `None` at the end.
    pub fn read(&mut self, most: usize) -> Result<Option<Array>> {
        let mut values = Vec::new();
        let rows = match &mut self.rows {
            Rows::Npy(rows) => rows.read(most.max(1), &mut values),
            Rows::Csv(rows) => rows.read(most.max(1), &mut values),
        };
        let rows = rows.map_err(|reason| Error::file(&self.path, reason))?;
        (rows > 0).then(|| Array::new(rows, self.columns(), values)).transpose()
    }

    /// All dimensions of a `.npy` file but the last.
    pub fn leading_dimensions(&self) -> Option<&[usize]> {
        if let Rows::Npy(rows) = &self.rows { Some(&rows.leading) } else { None }
    }

    /// What is left out above and beside the samples of a CSV file, such as "the header in row 1".
    pub fn skipped(&self) -> Vec<String> {
        if let Rows::Csv(rows) = &self.rows { rows.table.skipped.clone() } else { Vec::new() }
    }

    /// How much has been read, from 0 to 1, if that can be told.
    pub fn progress(&self) -> Option<f64> {
        let (done, all) = match (&self.rows, &self.file) {
            (Rows::Npy(rows), _) => (rows.done as u64, rows.rows as u64),
            (Rows::Csv(_), Some((file, len))) => ((&*file).stream_position().ok()?, *len),
            (Rows::Csv(_), None) => return None,
        };
        Some(if done >= all { 1.0 } else { done as f64 / all as f64 })
    }

    fn columns(&self) -> usize {
        match &self.rows {
            Rows::Npy(rows) => rows.columns,
            Rows::Csv(rows) => rows.table.columns,
        }
    }
}

impl Array {
    /// Reads all of a file that a [`Reader`] can.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut reader =
            Reader::start(path, None, CsvOptions::new()).map_err(|reason| Error::file(path, reason))?;
        reader.read(usize::MAX)?.map_or_else(|| Self::new(0, reader.columns(), Vec::new()), Ok)
    }
}
