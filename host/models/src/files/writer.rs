//! Writes rows to a file, whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use npyz::{NpyWriter, WriteOptions, WriterBuilder};

use crate::OutputFile;
use crate::{Array, Error, Result};

/// Writes `.npy`, `.csv` or `.tsv`, as the path's extension says. Nothing is at that path, or what was there stays,
/// until [`finish`](Self::finish) has succeeded.
pub struct Writer {
    file: OutputFile,
    format: Format,
    leading: Option<Vec<usize>>,
    rows: usize,
    columns: usize,
}

enum Format {
    Npy(NpyWriter<f32, BufWriter<File>>),
    /// With its delimiter.
    Text(BufWriter<File>, char),
}

impl Writer {
    /// Starts a file whose rows have so many `columns`. A `.npy` file gets these `leading` dimensions, or else one.
    pub fn create(path: impl AsRef<Path>, leading: Option<&[usize]>, columns: usize) -> Result<Self> {
        let path = path.as_ref();
        let delimiter = match path.extension().map(|name| name.to_string_lossy().to_lowercase()).as_deref() {
            Some("npy") => None,
            Some("csv") => Some(','),
            Some("tsv") => Some('\t'),
            _ => {
                return Err(Error::file(
                    path,
                    "its name must end in .npy, .csv or .tsv, which tells what to write",
                ));
            }
        };
        let file = OutputFile::create(path)?;
        let format = file.with(|file| {
            let (to, npy) =
                (BufWriter::with_capacity(1 << 16, file.try_clone()?), WriteOptions::new().default_dtype());
            match (delimiter, leading) {
                (Some(delimiter), _) => Ok(Format::Text(to, delimiter)),
                (None, None) => npy.writer(to).begin_2d(columns as u64).map(Format::Npy),
                (None, Some(leading)) => {
                    let shape: Vec<_> = leading.iter().chain([&columns]).map(|&side| side as u64).collect();
                    npy.shape(&shape).writer(to).begin_nd().map(Format::Npy)
                }
            }
        })?;
        Ok(Self { file, format, leading: leading.map(<[usize]>::to_vec), rows: 0, columns })
    }

    /// Appends rows.
    pub fn write(&mut self, rows: &Array) -> Result<()> {
        if rows.columns() != self.columns {
            return Err(Error::Shape(format!(
                "rows of {} cannot follow rows of {}",
                rows.columns(),
                self.columns
            )));
        }
        self.rows += rows.rows();
        self.file.with(|_| match &mut self.format {
            Format::Npy(to) => to.extend(rows.values().iter().copied()),
            Format::Text(to, delimiter) => rows.write_text(to, *delimiter),
        })
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        if let Some(leading) =
            self.leading.as_ref().filter(|sides| sides.iter().product::<usize>() != self.rows)
        {
            return Err(Error::Shape(format!("{} rows do not fill the dimensions {leading:?}", self.rows)));
        }
        self.file.with(|_| match self.format {
            Format::Npy(to) => to.finish(),
            Format::Text(mut to, _) => to.flush(),
        })?;
        self.file.finish()
    }
}

impl Array {
    /// Writes it as a [`Writer`] does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = Writer::create(path, None, self.columns())?;
        writer.write(self)?;
        writer.finish()
    }

    /// Writes a line for each row, with the fewest digits that read back as the same `f32`.
    pub fn write_text(&self, to: &mut impl Write, delimiter: char) -> io::Result<()> {
        for (index, value) in self.values().iter().enumerate() {
            write!(to, "{value:?}{}", if (index + 1) % self.columns() == 0 { '\n' } else { delimiter })?;
        }
        Ok(())
    }
}
