//! Files that claim too much, and valid ones with random damage.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::{Duration, Instant};

use gpu_models::{Array, CsvOptions, Model, Result, limits};
use gpu_tests::data;

use crate::weights::safetensors;
use crate::{Scratch, npy, npz, read, refused};

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

/// Notes the largest allocation of each thread.
struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Checks that `f` takes under a second, and makes no allocation of over 16 MiB.
#[track_caller]
fn cheaply<T>(f: impl FnOnce() -> T) -> T {
    LARGEST.set(0);
    let start = Instant::now();
    let result = f();
    assert!(
        start.elapsed() < Duration::from_secs(1) && LARGEST.get() <= 16 << 20,
        "{:?}, {} bytes",
        start.elapsed(),
        LARGEST.get()
    );
    result
}

/// An `.npz` file of one weight, whose directory claims `claimed` bytes for it. `noise` makes the claim plausible.
fn npz_claiming(shape: &str, claimed: u32, noise: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let array = npy("<f4", false, shape, &(0..noise).map(|_| rng.u8(..)).collect::<Vec<_>>());
    let claimed = claimed + (array.len() - noise) as u32;
    let mut file = npz(&[("a.weight.npy", array)]);
    let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    for at in [22, directory + 24] {
        file[at..at + 4].copy_from_slice(&claimed.to_le_bytes());
    }
    file
}

/// One whose entries all claim 4 GiB, and could hold that.
fn npz_of_many_gigabytes(count: usize) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for index in 0..count {
        zip.start_file(format!("{index}.weight.npy"), stored).unwrap();
        std::io::Write::write_all(&mut zip, &vec![0; 4 << 20]).unwrap();
    }
    let mut file = zip.finish().unwrap().into_inner();
    for at in count * (4 << 20)..file.len() - 4 {
        if file[at..].starts_with(b"PK\x01\x02") {
            file[at + 24..at + 28].copy_from_slice(&(u32::MAX - 1).to_le_bytes());
        }
    }
    file
}

#[test]
fn weights_past_a_limit_or_their_own_end_are_refused_cheaply() {
    let with_header = |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let tensor = |shape: &str, end: u64| {
        with_header(&format!(
            r#"{{"a.weight":{{"dtype":"F32","shape":[{shape}],"data_offsets":[0,{end}]}}}}"#
        ))
    };
    let scratch = Scratch::new();
    for (content, words) in [
        (
            [&(limits::SAFETENSORS_HEADER_BYTES + 1).to_le_bytes(), &b"{}"[..]].concat(),
            "the limit is 16777216",
        ),
        ([&u64::MAX.to_le_bytes(), &b"{}"[..]].concat(), "the limit is 16777216"),
        ([&1000u64.to_le_bytes(), &b"{}"[..]].concat(), "truncated"),
        (with_header(&format!("{{\"a\":{}", "[".repeat(100_000))), "damaged"),
        (tensor("1000000,1000000", 4_000_000_000_000), "truncated"),
        (tensor("4294967296,4294967296", 0), "damaged"),
        (tensor("1000000000,0", 0), "the limit is 16777216"),
        (tensor("1000,0", 0), "is empty"),
        (tensor(&["0"; 65].join(","), 0), "dimensions is 65"),
        (npz(&[("a.weight.npy", npy("<f4", false, "30000, 30000", &[]))]), "truncated"),
        (npz_claiming("30000, 30000", 3_600_000_000, 0), "more than it can hold"),
        (npz_claiming("16000, 16000", 1_024_000_000, 1 << 20), "truncated"),
        (npz_of_many_gigabytes(5), "the limit is 17179869184"),
    ] {
        let path = scratch.file("m", content);
        refused(cheaply(|| Model::load(path)), words);
    }
    let index = scratch.file("model.safetensors.index.json", "{");
    std::fs::File::options().write(true).open(&index).unwrap().set_len(limits::JSON_BYTES + 1).unwrap();
    refused(cheaply(|| Model::load(index)), "the limit is 67108864");
}

#[test]
fn rows_past_a_limit_or_their_own_end_are_refused_cheaply() {
    let scratch = Scratch::new();
    for (content, words) in [
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "the limit is 65536"),
        (npy("<f4", false, "1000000000000, 6", &[0; 24]), "truncated"),
        (npy("<f4", true, "4294967296, 4294967296, 6", &[]), "more than any file can hold"),
        (npy("<f4", false, "0, 1000000000", &[]), "the limit is 16777216"),
        (npy("<f4", false, &"1,".repeat(65), &[0; 4]), "dimensions is 65"),
        (npy("<f4", false, &"(".repeat(30_000), &[]), "damaged"),
    ] {
        let path = scratch.file("x", content);
        refused(cheaply(|| Array::load(path)), words);
    }
    let endless = [&b"1,2\n3,\""[..], &vec![b'4'; limits::CSV_ROW_BYTES as usize + (1 << 20)]].concat();
    refused(read(endless, 2, CsvOptions::new()), "row 2 passes the limit of 67108864 bytes");
}

#[test]
fn a_row_of_many_cells_takes_memory_like_its_text() {
    for (start, cell) in [("", "1,"), ("1,2,3\n", ","), ("1,2,3\n", "1 ")] {
        let text = start.repeat(200) + &cell.repeat(1 << 20) + "1\n";
        LARGEST.set(0);
        refused(read(&text, 3, CsvOptions::new()), if start.is_empty() { "row 1" } else { "row 201" });
        assert!(LARGEST.get() < 3 * text.len(), "{} bytes for {cell:?}", LARGEST.get());
    }
}

fn mutate(rng: &mut fastrand::Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    const PIECES: [&[u8]; 14] = [
        b"0",
        b"-",
        b"9999999999",
        b"18446744073709551615",
        b",",
        b";",
        b"\"",
        b"\n",
        b".",
        b"[",
        b"\xff\xff\xff\x7f",
        b"\xe2\x88\x92",
        b" ",
        b"weight",
    ];
    for _ in 0..rng.usize(1..4) {
        // Headers are at the start, but for a zip archive's.
        let at = if rng.bool() { rng.usize(..=bytes.len().min(128)) } else { rng.usize(..=bytes.len()) };
        let (piece, end) = (PIECES[rng.usize(..PIECES.len())], |len: usize, all: usize| (at + len).min(all));
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end(rng.usize(1..9), bytes.len()))),
            2 => drop(bytes.splice(at..at, piece.to_vec())),
            3 | 4 => drop(bytes.splice(at..end(piece.len(), bytes.len()), piece.to_vec())),
            _ => drop(bytes.splice(at..end(1, bytes.len()), [rng.u8(..)])),
        }
    }
    bytes
}

#[test]
fn damaged_files_never_panic() {
    let scratch = Scratch::new();
    let form = |name: &str| std::fs::read(data("forms").join(name)).unwrap();
    scratch.file("s", safetensors(&[("a.weight", &[2, 2])], 0.0));
    type Read = fn(&std::path::Path) -> Result<()>;
    let (model, rows): (Read, Read) = (
        |path: &std::path::Path| Model::load(path).map(drop),
        |path: &std::path::Path| {
            let mut reader = gpu_models::Reader::open(path, 6, CsvOptions::new());
            _ = reader.as_mut().map(|reader| reader.read(3));
            Array::load(path).map(drop)
        },
    );
    let compressed = npz(&[("a.weight.npy", npy("<f4", true, "4, 4", &[1; 64]))]);
    let weights = [form("clean.safetensors"), form("clean.npz"), compressed].map(|bytes| ("m", bytes, model));
    let index = ("m.json", br#"{"weight_map": {"a.weight": "s"}}"#.to_vec(), model);
    let inputs = ["input.npy", "input-fortran.npy", "input.csv", "input-spreadsheet.csv"]
        .map(|name| ("x", form(name), rows));
    for (index, (name, valid, open)) in weights.into_iter().chain([index]).chain(inputs).enumerate() {
        open(&scratch.file(name, &valid)).unwrap();
        let mut refusals = 0;
        for seed in 0..1500 {
            let path = scratch.file(name, mutate(&mut fastrand::Rng::with_seed(seed), valid.clone()));
            let outcome = std::panic::catch_unwind(|| cheaply(|| open(&path)).is_err());
            refusals += usize::from(outcome.unwrap_or_else(|_| panic!("file {index}, seed {seed}")));
        }
        assert!(refusals > 300, "only {refusals} forms of file {index} were refused");
    }
}
