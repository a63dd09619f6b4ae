//! Hands the errors of the GPU's build to the host's, whose messages are the ones that editors read.
//!
//! `#[kernel]` reports them. Each starts with a line that says where:
//!
//! | Line | The error is reported |
//! |---|---|
//! | A file and a line | At the `#[kernel]` there |
//! | `any` | At the crate's first kernel |
//! | `host` | There too, but only if the host's build finds no error itself |

use std::iter::successors;

use serde_json::Value;

/// The name of their file in `OUT_DIR`.
pub const FILE: &str = "errors";

pub fn of_any_kernel(text: &str) -> String {
    format!("any\n{text}\0")
}

/// From the compiler's diagnostics, in their order.
pub fn of_compiler(diagnostics: &[&Value]) -> String {
    let (mut errors, mut for_host) = (Vec::new(), String::new());
    for with_notes in diagnostics.chunk_by(|_, next| next["level"] == "note").filter(|all| is_error(all[0])) {
        let error = with_notes[0];
        let [message, rendered] = ["message", "rendered"].map(|key| error[key].as_str().unwrap_or_default());
        let kernel = with_notes.iter().find_map(|diagnostic| kernel_of(diagnostic));
        let whose = kernel.as_deref().unwrap_or("any");
        if let Some(text) = message.strip_prefix("evaluation panicked: ") {
            // `cargo check` would not find a constant that fails in generic code, and a build would print pages.
            let own =
                with_notes.iter().find_map(|diagnostic| own_place(diagnostic)).filter(|_| kernel.is_none());
            let place = own.map(|place| format!(" (at {place})")).unwrap_or_default();
            errors.push(format!("{whose}\n{}{place}\0", text.trim()));
        } else if rendered.contains("cannot be used in a lane's code") {
            errors.push(format!(
                "{whose}\n{}\0",
                rendered.split_once(": ").map_or(rendered, |(_, rest)| rest).trim()
            ));
        } else {
            for_host += rendered;
        }
    }
    errors.sort();
    errors.dedup();
    errors.extend((!for_host.is_empty()).then(|| format!("host\n{}\0", for_host.trim())));
    errors.concat()
}

fn is_error(diagnostic: &Value) -> bool {
    diagnostic["level"] == "error"
}

/// A diagnostic's spans, each followed by those of the macros that it came from.
fn spans(diagnostic: &Value) -> impl Iterator<Item = &Value> {
    let own = diagnostic["spans"].as_array().into_iter().flatten();
    own.flat_map(|span| successors(Some(span), |span| span["expansion"].get("span")))
}

fn place(span: &Value) -> Option<String> {
    Some(format!("{}:{}", span["file_name"].as_str()?, span["line_start"]))
}

fn kernel_of(diagnostic: &Value) -> Option<String> {
    let is_kernel = |span: &&Value| {
        span["expansion"]["macro_decl_name"].as_str().is_some_and(|name| name.ends_with("kernel]"))
    };
    let site = &spans(diagnostic).find(is_kernel)?["expansion"]["span"];
    // A kernel that a macro has written cannot tell that line from others.
    place(site).filter(|_| site["expansion"].is_null() && is_own(site))
}

fn own_place(diagnostic: &Value) -> Option<String> {
    spans(diagnostic).find(|span| is_own(span)).and_then(place)
}

fn is_own(span: &Value) -> bool {
    let (file, folder) =
        (span["file_name"].as_str().unwrap_or_default(), std::env::var("CARGO_MANIFEST_DIR"));
    // The compiler's paths start at the workspace, which is somewhere above.
    let folder = std::path::PathBuf::from(folder.unwrap_or_default());
    folder.ancestors().map(|root| root.join(file)).any(|path| path.starts_with(&folder) && path.is_file())
}
