//! The filter `tojson` of chat templates, which is Python's `json.dumps`. Jinja's own escapes for HTML.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

const MAX_DEPTH: usize = 64;

struct Style {
    is_ascii: bool,
    indent: Option<String>,
    /// After an item, and after a key.
    separators: (String, String),
    sorts: bool,
}

pub fn filter(value: &Value, ensure_ascii: Option<Value>, named: Kwargs) -> Result<String, Error> {
    let get = |name| named.get::<Option<Value>>(name).map(|value| value.filter(|value| !value.is_none()));
    let indent = get("indent")?
        .map(|indent| indent.as_usize().map_or(indent.to_string(), |spaces| " ".repeat(spaces.min(256))));
    let separators = match get("separators")? {
        Some(given) => (given.get_item_by_index(0)?.to_string(), given.get_item_by_index(1)?.to_string()),
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let is_ascii = ensure_ascii.or(get("ensure_ascii")?).is_some_and(|given| given.is_true());
    let style =
        Style { is_ascii, indent, separators, sorts: get("sort_keys")?.is_some_and(|given| given.is_true()) };
    named.assert_all_used()?;
    style.write(value, 0)
}

impl Style {
    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let (open, close) = match value.kind() {
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(value.to_string()),
            ValueKind::String => return Ok(self.string(&value.to_string())),
            ValueKind::Seq | ValueKind::Iterable if depth < MAX_DEPTH => ('[', ']'),
            ValueKind::Map if depth < MAX_DEPTH => ('{', '}'),
            kind => return Err(refusal(format!("`tojson` cannot write this {kind}"))),
        };
        let mut items: Vec<_> = value.try_iter()?.collect();
        if self.sorts && open == '{' {
            items.sort();
        }
        let line = |depth| match &self.indent {
            Some(indent) if !items.is_empty() => format!("\n{}", indent.repeat(depth)),
            _ => String::new(),
        };
        let item = |item: &Value| {
            if open == '[' {
                return Ok(line(depth + 1) + &self.write(item, depth + 1)?);
            }
            let key = item.as_str().map_or_else(|| self.write(item, depth), |key| Ok(key.into()))?;
            let value = self.write(&value.get_item(item)?, depth + 1)?;
            Ok(format!("{}{}{}{value}", line(depth + 1), self.string(&key), self.separators.1))
        };
        let written = items.iter().map(item).collect::<Result<Vec<_>, Error>>()?;
        Ok(format!("{open}{}{}{close}", written.join(&self.separators.0), line(depth)))
    }

    fn string(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        let escape = |unit: u16| match char::from_u32(unit.into()) {
            Some(c @ ..='~') => c.to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        if self.is_ascii { quoted.encode_utf16().map(escape).collect() } else { quoted }
    }
}

pub fn refusal(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}
