//! What an editor is told of a mistake: it reads the JSON of `cargo check`.

use serde_json::Value;

use crate::scratch::Scratch;

/// The one error, and its line. The kernels start on line 4.
#[track_caller]
fn only_error(kernels: &str) -> (String, u64) {
    let outcome = Scratch::with(kernels).cargo(&["check", "--lib", "--message-format=json"]);
    let messages = outcome.text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let errors: Vec<_> =
        messages.map(|all| all["message"].clone()).filter(|one| one["level"] == "error").collect();
    let [error] = &errors[..] else { panic!("{} errors:\n{}", errors.len(), outcome.text) };
    let span = error["spans"].as_array().unwrap().iter().find(|span| span["is_primary"] == true).unwrap();
    assert!(!outcome.succeeded && span["file_name"] == "src/lib.rs", "{}", outcome.text);
    (error["rendered"].as_str().unwrap().into(), span["line_start"].as_u64().unwrap())
}

#[track_caller]
fn is_told(kernels: &str, line: u64, words: &[&str]) {
    let (text, found) = only_error(kernels);
    assert!(found == line && words.iter().all(|words| text.contains(words)), "at line {found}: {text}");
}

#[test]
fn an_ordinary_error() {
    is_told("#[kernel]\npub fn example(x: u32) {\nlet _: bool = x;\n}", 6, &["mismatched types"]);
}

#[test]
fn an_error_that_only_the_gpus_build_has() {
    let kernels =
        "#[kernel]\npub fn example(x: u32) {\n#[cfg(target_arch = \"nvptx64\")]\nlet _: bool = x;\n}";
    is_told(kernels, 5, &["mismatched types", "src/lib.rs:7"]);
}

fn with_shared(parameters: &str) -> String {
    format!(
        "#[kernel]\npub fn first() {{}}\n#[kernel]\npub fn example({parameters}) -> impl Roles {{ Warp::role(|_| (async {{}},)) }}"
    )
}

#[test]
fn too_much_shared_memory_gives_the_bytes_and_what_takes_them() {
    let kernels = with_shared(
        "#[shared] slices: Pipe<Tile<f32, 128, 64>, 7, Warp, Warp>, #[shared] staging: Share<Staging>",
    );
    is_told(&kernels, 7, &["`example` needs 2", "`slices` takes 229", "`staging` takes 16384", "232448"]);
}

#[test]
fn a_wrong_shape_of_tile_is_one_short_error() {
    let (text, line) = only_error(&with_shared("#[shared] pipe: Pipe<Tile<f32, 60, 64>, 2, Warp, Warp>"));
    assert!(
        line == 7 && text.contains("a tile cannot be 60 x 64") && text.lines().count() < 8,
        "at line {line}: {text}"
    );
}

#[test]
fn a_shape_with_a_name_that_nothing_gives() {
    is_told("#[kernel]\npub fn example(#[shape(n + 1)] _: Slice<f32>) {}", 5, &["nothing gives `n` a value"]);
    is_told(
        "type Count = u32; #[kernel]\npub fn example(#[shape(n)] _: Slice<f32>, n: Count) {}",
        5,
        &["written as an integer's"],
    );
}

#[test]
fn an_instance_that_is_not_listed() {
    let kernel = "#[kernel(N = [1, 2])]\npub fn example<const N: u32>() {}";
    let call = "#[cfg(not(target_arch = \"nvptx64\"))]\nfn call() { example::<3>(); }";
    is_told(&format!("{kernel}\n{call}"), 7, &["`example` has no instance with these generic arguments"]);
    is_told("#[kernel]\npub fn example<const N: u32>() {}", 5, &["list the values of `N`"]);
    is_told("#[kernel(N = [1, 1])]\npub fn example<const N: u32>() {}", 4, &["`example_1` is listed twice"]);
}
