//! The rows of a `.npy` file. All its dimensions but the last count rows.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::npy::{Header, truncated};
use super::{Bytes, Reason};
use crate::limits::{self, SIDE};

pub struct NpyRows {
    bytes: Bytes,
    /// The same file, for Fortran's order.
    file: BufReader<File>,
    header: Header,
    pub leading: Vec<usize>,
    pub columns: usize,
    pub rows: usize,
    pub done: usize,
}

impl NpyRows {
    /// `len` is that of the file, unless it is a pipe.
    pub fn new(
        mut bytes: Bytes,
        file: File,
        len: Option<u64>,
        expected: Option<usize>,
    ) -> Result<Self, Reason> {
        let header = Header::read(&mut bytes)?;
        match len {
            Some(len) => header.check_len(len)?,
            None if header.is_fortran => {
                return Err("an array in Fortran's order cannot be read from a pipe".into());
            }
            None => {}
        }
        let (leading, columns) = match header.shape.split_last() {
            // What NumPy makes of an empty list.
            Some((0, [])) => (vec![0], expected.unwrap_or(0)),
            Some((&columns, leading)) => (leading.to_vec(), columns),
            None => return Err("it holds a single number, and not a row of them".into()),
        };
        if let Some(expected) = expected.filter(|&expected| expected != columns) {
            let hint = if leading == [expected] { ": save its transpose" } else { "" };
            let shape = &header.shape;
            return Err(format!(
                "its shape {shape:?} has {columns} columns, but the model's first layer takes {expected}{hint}"
            ));
        }
        limits::check("its number of columns", columns as u64, SIDE)?;
        let rows = leading.iter().product();
        Ok(Self { bytes, file: BufReader::new(file), header, leading, columns, rows, done: 0 })
    }

    /// Appends up to `most` rows, and gives their number.
    pub fn read(&mut self, most: usize, values: &mut Vec<f32>) -> Result<usize, Reason> {
        let rows = most.min(self.rows - self.done);
        if self.header.is_fortran {
            self.gather(rows, values).map_err(truncated)?;
        } else {
            let mut bytes = vec![0; self.columns * self.header.format.bytes()];
            for _ in 0..if bytes.is_empty() { 0 } else { rows } {
                self.bytes.read_exact(&mut bytes).map_err(truncated)?;
                self.header.format.decode(&bytes, values);
            }
            if self.done + rows == self.rows && self.bytes.read(&mut [0]).map_err(truncated)? > 0 {
                return Err(self.header.overlong());
            }
        }
        self.done += rows;
        Ok(rows)
    }

    /// Each column is read in the order of the file.
    fn gather(&mut self, rows: usize, values: &mut Vec<f32>) -> io::Result<()> {
        let (columns, size) = (self.columns, self.header.format.bytes());
        if rows * columns == 0 {
            return Ok(());
        }
        let place = |row| (self.header.fortran_index((self.done + row) * columns), row);
        let mut places: Vec<_> = (0..rows).map(place).collect();
        places.sort_unstable();
        let (mut bytes, mut next) = (vec![0; rows * columns * size], 0);
        self.file.seek(SeekFrom::Start(self.header.bytes))?;
        for column in 0..columns {
            for &(first, row) in &places {
                let index = column * self.rows + first;
                self.file.seek_relative(((index - next) * size) as i64)?;
                self.file.read_exact(&mut bytes[(row * columns + column) * size..][..size])?;
                next = index + 1;
            }
        }
        self.header.format.decode(&bytes, values);
        Ok(())
    }
}
