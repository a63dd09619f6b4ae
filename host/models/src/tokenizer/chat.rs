//! A model's chat template, rendered as `transformers` does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};
use regex_lite::{Captures, Regex};

use super::tojson::refusal;
use crate::checkpoint::read_text;
use crate::{Error, Result};

/// A template is a program from elsewhere, so it gets only so many instructions.
const FUEL: u64 = 10_000_000;

pub struct Template {
    path: PathBuf,
    source: String,
}

impl Template {
    /// It is in a `file` of its own, or else `given` in the `settings`, perhaps as one of several.
    pub fn find(file: Option<PathBuf>, settings: &Path, given: &serde_json::Value) -> Result<Self> {
        let listed = given.as_array().and_then(|all| all.iter().rfind(|one| one["name"] == "default"));
        let given = listed.map_or(given.get("default").unwrap_or(given), |one| &one["template"]);
        match (file, given.as_str()) {
            (Some(path), _) => Ok(Self { source: read_text(&path)?, path }),
            (None, Some(source)) => Ok(Self { path: settings.into(), source: source.into() }),
            (None, None) => Err(Error::file(settings, "the model has no chat template, so give it raw text")),
        }
    }

    /// `tokens` are the special ones, by their names.
    pub fn render(&self, messages: &[(&str, &str)], tokens: &BTreeMap<String, String>) -> Result<String> {
        let mut variables: BTreeMap<_, _> =
            tokens.iter().map(|(name, token)| (name.as_str(), Value::from(token))).collect();
        variables.extend([
            ("messages", messages.iter().map(|&(role, content)| context! { role, content }).collect()),
            ("add_generation_prompt", true.into()),
            ("tools", ().into()),
            ("documents", ().into()),
        ]);
        (environment()
            .and_then(|environment| environment.render_str(&plain(&self.source), Value::from(variables))))
        .map_err(|error| Error::file(&self.path, format!("its chat template failed: {error}")))
    }
}

/// Jinja makes a line feed of each line end. The tag `generation` only marks text for training, but has a scope of its own.
fn plain(source: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\{\{.*?\}\}|(\{%[-+]?)\s*(end)?generation\s*([-+]?%\})")
            .expect("the pattern is valid")
    });
    let rewrite = |found: &Captures| match (found.get(1), found.get(2)) {
        (None, _) => found[0].to_string(),
        (_, None) => format!("{} with _generation = true {}", &found[1], &found[3]),
        (_, Some(_)) => format!("{} endwith {}", &found[1], &found[3]),
    };
    TAG.replace_all(&source.replace("\r\n", "\n").replace('\r', "\n"), rewrite).into_owned()
}

fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", super::tojson::filter);
    // Templates ask this of `tools`, and MiniJinja would say yes.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
    environment.add_function("strftime_now", |format: String| {
        let (now, mut text) = (BrokenDownTime::from(jiff::ZonedDateTime::now().datetime()), String::new());
        now.format_with_config(&Config::new().custom(PosixCustom::new()), format, &mut text)
            .map_err(refusal)?;
        Ok(text)
    });
    Ok(environment)
}
