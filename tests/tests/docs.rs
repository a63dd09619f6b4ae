//! The manual agrees with the code.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files with this extension, and their text.
fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && !name.starts_with('.') && !["target", "dist"].contains(&&*name) {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    found
}

fn pages() -> Vec<(PathBuf, String)> {
    let readme = root().join("README.md");
    let mut pages = files(&root().join("docs"), "md");
    pages.push((readme.clone(), fs::read_to_string(readme).unwrap()));
    pages
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter(move |block| block.starts_with(language)).map(|block| block.split_once('\n').unwrap().1)
}

fn squeezed(code: &str) -> String {
    code.split_whitespace().collect()
}

/// The tests compile and run all of those.
#[test]
fn all_code_is_quoted_from_a_source_file() {
    for (language, extension, least) in [("rust", "rs", 15), ("python", "py", 3)] {
        let sources: Vec<_> = files(root(), extension).iter().map(|(_, code)| squeezed(code)).collect();
        let mut count = 0;
        for (path, page) in pages() {
            for block in blocks(&page, language) {
                let is_quoted = sources.iter().any(|source| source.contains(&squeezed(block)));
                assert!(is_quoted, "{} has code that no source file has:\n{block}", path.display());
                count += 1;
            }
        }
        assert!(count > least);
    }
}

#[test]
fn the_tutorial_adds_up_to_the_template() {
    let read = |file: &str| fs::read_to_string(root().join(file)).unwrap();
    let tutorial = read("docs/tutorial.md");
    let template = ["build.rs", "src/lib.rs", "src/main.rs"].map(|file| read(&format!("template/{file}")));
    let (start, last_step) =
        (tutorial.split_once("## A vector add").unwrap().0, tutorial.split_once("## A pipelined").unwrap().1);
    assert_eq!(
        squeezed(&blocks(start, "rust").chain(blocks(last_step, "rust")).collect::<String>()),
        squeezed(&template.concat())
    );

    let mut manifest = read("template/Cargo.toml");
    for folder in ["gpu-executor", "gpu-executor/build", "host"] {
        manifest = manifest.replace(&format!("path = \"../{folder}\""), "git = \"URL\"");
    }
    assert_eq!(blocks(&tutorial, "toml").next(), Some(&*manifest));
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let prose: String = page.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", path.display());
            let slug = |line: &str| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            let has = |text: String| text.lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            assert!(
                anchor.is_empty() || has(fs::read_to_string(target).unwrap()),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn everyday_kernels_are_short_and_safe() {
    let kernels = files(&root().join("examples/src/everyday"), "rs");
    assert_eq!(kernels.len(), 12);
    for (path, code) in kernels {
        let body = code.split("\n\n").filter(|part| !part.starts_with("use ")).flat_map(str::lines);
        let lines = body.filter(|line| !line.trim().starts_with("//")).count();
        let limit = [("add.rs", 15), ("rms_norm.rs", 30), ("softmax.rs", 35)]
            .into_iter()
            .find(|(name, _)| path.ends_with(name));
        assert!(limit.is_none_or(|(_, limit)| lines <= limit), "{} has {lines} lines", path.display());
        assert!(!code.contains("unsafe") && !code.contains("raw"), "{}", path.display());
    }
}
