//! A file of prompts, as JSON Lines.

use std::path::Path;

use serde_json::Value;

use crate::checkpoint::read_text;
use crate::files::{Reason, quote};
use crate::{Error, Result};

/// The `prompt` of the JSON object on each line of a file, with the number of that line from 1. Other keys and blank lines are
/// left out. It needs the feature `text`.
pub fn read_prompts(path: impl AsRef<Path>) -> Result<Vec<(usize, String)>> {
    let (path, text) = (path.as_ref(), read_text(path.as_ref())?);
    let lines =
        text.lines().flat_map(|line| line.split('\r')).zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let prompts = lines.map(|(line, number)| {
        Ok((number, prompt(line).map_err(|reason| Error::file(path, format!("line {number} {reason}")))?))
    });
    Some(prompts.collect::<Result<Vec<_>>>()?)
        .filter(|prompts| !prompts.is_empty())
        .ok_or_else(|| Error::file(path, "it has no prompt"))
}

fn prompt(line: &str) -> Result<String, Reason> {
    const FORM: &str = r#"each line is one object, such as {"prompt": "Hello"}"#;
    match serde_json::from_str(line) {
        Ok(Value::Object(mut object)) => match object.remove("prompt") {
            Some(Value::String(prompt)) => Ok(prompt),
            Some(other) => {
                Err(format!("has {} for `prompt`, which must be a string", quote(&other.to_string())))
            }
            None => Err(format!("has no `prompt`: {FORM}")),
        },
        Ok(_) => Err(format!("is no object: {FORM}")),
        Err(error) if error.is_eof() => Err(format!("ends within its JSON: {FORM}")),
        Err(error) => Err(format!("is not JSON at byte {}: {FORM}", error.column())),
    }
}
