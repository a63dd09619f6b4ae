//! Files of weights and rows, as people save them. These need no device.

mod activations;
mod csv;
mod damage;
mod npy;
mod outputs;
mod text;
mod weights;

use std::path::PathBuf;

use gpu_models::{Array, CsvOptions, Reader, Result};
use tempfile::TempDir;

/// A folder that goes with its files.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

/// All the values of a file, read two rows at a time.
fn read(bytes: impl AsRef<[u8]>, columns: usize, options: CsvOptions) -> Result<Vec<f32>> {
    let scratch = Scratch::new();
    let (mut reader, mut values) = (Reader::open(scratch.file("x", bytes), columns, options)?, Vec::new());
    while let Some(rows) = reader.read(2)? {
        values.extend(Array::values(&rows));
    }
    Ok(values)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(
        message.contains(words) && message.lines().count() == 1,
        "\"{message}\" should have said \"{words}\""
    );
}

/// The same JSON as editors save it.
fn saved(json: &str) -> [Vec<u8>; 4] {
    let utf16 = || [0xfeff].into_iter().chain(json.encode_utf16());
    let windows = format!("\u{feff}{}\r\n", json.replacen('{', "{\r\n", 1));
    [
        json.into(),
        windows.into(),
        utf16().flat_map(u16::to_le_bytes).collect(),
        utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}

fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut zip, bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
