//! Checks that imports go down the layers, and that no files import each other.

#![cfg(test)]

mod imports;

use imports::Imports;

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

/// Each crate's folders and files, from the bottom up. One that is not named is above them all.
const CRATES: [(&str, &[&str]); 11] = [
    ("gpu-executor", &["raw", "task", "memory", "pipe", "tile"]),
    ("gpu-executor/abi", &[]),
    ("gpu-executor/build", &[]),
    ("gpu-executor/macros", &[]),
    ("gpu-executor/ptx", &[]),
    ("gpu-executor/sim", &[]),
    ("gpu-kernels", &[]),
    (
        "host",
        &[
            "error",
            "sync.rs",
            "report",
            "driver",
            "runtime",
            "device.rs",
            "op",
            "buffer",
            "argument",
            "launch",
            "resident",
        ],
    ),
    ("host/bind", &[]),
    ("host/models", &[]),
    ("host/python", &[]),
];

fn faults(folder: &Path, layers: &[&str]) -> Vec<String> {
    let imports = imports::of(folder);
    let height =
        |file: &Path| layers.iter().position(|layer| file.starts_with(layer)).unwrap_or(layers.len());
    let mut faults = Vec::new();
    for (file, used) in &imports {
        for (other, name) in used.iter().filter(|(other, _)| height(other) > height(file)) {
            faults.push(format!(
                "{} takes `{name}` from {}, a higher layer",
                file.display(),
                other.display()
            ));
        }
        faults.extend(cycle(&imports, file).map(|steps| format!("{} imports itself{steps}", file.display())));
    }
    faults
}

/// The shortest way from a file back to itself.
fn cycle(imports: &Imports, start: &PathBuf) -> Option<String> {
    let (mut ways, mut pending) = (BTreeMap::new(), VecDeque::from([(start, String::new())]));
    while let Some((file, way)) = pending.pop_front() {
        for (next, name) in &imports[file] {
            ways.entry(next).or_insert_with(|| {
                pending.push_back((next, format!("{way}, by `{name}` of {}", next.display())));
                pending[pending.len() - 1].1.clone()
            });
        }
    }
    ways.remove(start)
}

#[test]
fn imports_go_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut found = Vec::new();
    for (name, layers) in CRATES {
        let folder = root.join(name).join("src");
        assert!(layers.iter().all(|layer| folder.join(layer).exists()), "{name} lacks one of {layers:?}");
        found.extend(faults(&folder, layers).into_iter().map(|fault| format!("{name}: {fault}")));
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn an_import_upwards_is_found_however_it_is_written() {
    let faults_of = |low: &str| {
        let folder = tempfile::tempdir().unwrap();
        let root = "mod low; mod high; pub use high::*; pub use high::Tile as Renamed;";
        let high = "pub struct Tile; pub fn load() { crate::low::read() }";
        for (file, text) in
            [("lib.rs", root), ("high.rs", high), ("low.rs", &format!("pub fn read() {{}} {low}"))]
        {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        faults(folder.path(), &["low.rs", "high.rs"])
    };
    assert_eq!(faults_of("/// See [`crate::Tile`].\nfn other(tile: u32) { tile.load() }"), [""; 0]);
    for low in [
        "use crate::high::Tile;",
        "use crate::{Renamed as _};",
        "fn other() { super::load() }",
        "use crate::high; fn other() { assert!(high::load() == ()) }",
        "use crate::*; type Other = Tile;",
    ] {
        let faults = faults_of(low).join("\n");
        assert!(
            faults.contains("from high.rs, a higher layer") && faults.contains("imports itself"),
            "{low}: {faults}"
        );
    }
}

/// The compiler holds them to public items, but lets hidden ones pass.
#[test]
fn extensions_use_no_hidden_item() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let sources = |folder: &str| {
        let folder = root.join(folder);
        let files = imports::of(&folder)
            .into_keys()
            .map(|file| (fs::read_to_string(folder.join(&file)).unwrap(), file));
        files.collect::<Vec<_>>()
    };
    let words = |code: &str| -> Vec<String> {
        let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
        let words =
            lines.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        words.filter(|word| !word.is_empty()).map(String::from).collect()
    };
    let library = sources("gpu-executor/src");
    let name = |item: &str| {
        let words = words(item.split(['{', ';']).next()?);
        let kinds = ["fn", "const", "mod", "struct", "enum", "trait"];
        words
            .array_windows()
            .take(4)
            .find(|[kind, next]| kinds.contains(&&**kind) && next != "fn")
            .map(|[_, name]| name.clone())
    };
    let mut hidden: Vec<_> =
        library.iter().flat_map(|(code, _)| code.split("#[doc(hidden)]").skip(1)).filter_map(name).collect();
    assert!(["abi", "subject", "to_raw"].iter().all(|name| hidden.contains(&name.to_string())), "{hidden:?}");
    // Public items have these names too.
    hidden.retain(|name| {
        !["FINGERPRINT", "WORDS", "end", "multiply", "of", "plus", "run", "words"].contains(&&**name)
    });
    let own = library.iter().filter(|(_, file)| file.starts_with("strip") || file.ends_with("halo.rs"));
    let theirs = ["kernels", "latch", "line"].map(|name| root.join(format!("tests/extension/src/{name}.rs")));
    for (code, file) in own.cloned().chain(theirs.map(|file| (fs::read_to_string(&file).unwrap(), file))) {
        let used: Vec<_> = words(&code).into_iter().filter(|word| hidden.contains(word)).collect();
        assert!(used.is_empty(), "{} uses {used:?}", file.display());
    }
}
