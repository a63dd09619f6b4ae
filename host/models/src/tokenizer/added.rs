//! Added and special tokens, from the four files in which `transformers` looks for them.

use std::collections::BTreeMap;

use serde_json::Value;
use tokenizers::AddedToken;

use crate::checkpoint::Folder;
use crate::files::{Reason, quote};
use crate::settings::flag;
use crate::{Error, Result};

/// In the order in which they get new ids.
const NAMED: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

/// Reads the older files, where `settings` come from before they had the added tokens. Gives `added_tokens.json`.
pub fn read_older(folder: &mut Folder, settings: &mut Value) -> Result<Vec<(u64, String)>> {
    if settings.get("added_tokens_decoder").is_some() {
        return Ok(Vec::new());
    }
    if let Some((_, Value::Object(special))) = folder.settings("special_tokens_map.json")? {
        special.into_iter().for_each(|(name, token)| settings[name] = token);
    }
    let Some((path, Value::Object(added))) = folder.settings("added_tokens.json")? else {
        return Ok(Vec::new());
    };
    let added: Option<_> = added.into_iter().map(|(content, id)| Some((id.as_u64()?, content))).collect();
    added.ok_or_else(|| Error::file(&path, "it must give each token's id"))
}

/// Those that have a name, such as `bos_token`, and then the others, with none.
pub fn special(settings: &Value) -> Result<Vec<(String, AddedToken)>, Reason> {
    let mut found: Vec<_> = NAMED.iter().map(|&name| (name, &settings[name])).collect();
    let all = settings.as_object().into_iter().flatten();
    let is_token = |value: &Value| value.is_string() || value["content"].is_string();
    let own = all.filter(|(name, value)| {
        name.ends_with("_token") && !NAMED.contains(&name.as_str()) && is_token(value)
    });
    found.extend(
        own.chain(settings["extra_special_tokens"].as_object().into_iter().flatten())
            .map(|(name, token)| (&**name, token)),
    );
    let lists = ["extra_special_tokens", "additional_special_tokens"].map(|name| settings[name].as_array());
    found.extend(
        lists
            .into_iter()
            .flatten()
            .find(|list| !list.is_empty())
            .into_iter()
            .flatten()
            .map(|token| ("", token)),
    );
    found
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| Ok((name.into(), token(value, true)?)))
        .collect()
}

/// The tokens to add to `tokenizer`, in order. `in_file` are those of `tokenizer.json`, which its class may have left out.
pub fn to_add(
    tokenizer: &tokenizers::Tokenizer,
    settings: &Value,
    (older, in_file): (Vec<(u64, String)>, &Value),
    special: &[(String, AddedToken)],
) -> Result<Vec<AddedToken>, Reason> {
    let mut by_id = BTreeMap::new();
    for (id, content) in older {
        let is_special = special.iter().any(|(_, token)| token.content == content);
        by_id.insert(id, AddedToken::from(content, is_special));
    }
    let listed: Vec<_> = match settings.get("added_tokens_decoder") {
        Some(Value::Object(listed)) => listed.iter().map(|(id, token)| (id.parse().ok(), token)).collect(),
        Some(_) => return Err("`added_tokens_decoder` must be an object".into()),
        None => in_file.as_array().into_iter().flatten().map(|token| (token["id"].as_u64(), token)).collect(),
    };
    for (id, value) in listed {
        by_id.insert(id.ok_or("an added token's id must be a whole number")?, token(value, false)?);
    }
    let present = tokenizer.get_added_tokens_decoder();
    let mut tokens = Vec::from_iter(
        by_id
            .into_iter()
            .filter_map(|(id, token)| (present.get(&(id as u32)) != Some(&token)).then_some(token)),
    );
    for (name, token) in special {
        match tokens.iter_mut().find(|known| known.content == token.content) {
            Some(known) => known.special |= !name.is_empty(),
            None if tokenizer.get_added_vocabulary().get_vocab().contains_key(&token.content) => {}
            None => tokens.push(token.clone()),
        }
    }
    Ok(tokens)
}

fn token(value: &Value, is_special: bool) -> Result<AddedToken, Reason> {
    let content = value.as_str().or(value["content"].as_str());
    let content =
        content.ok_or_else(|| format!("the token {} has no `content`", quote(&value.to_string())))?;
    let special = is_special || flag(value, "special", false)?;
    Ok(AddedToken::from(content, special)
        .normalized(flag(value, "normalized", !special)?)
        .single_word(flag(value, "single_word", false)?)
        .lstrip(flag(value, "lstrip", false)?)
        .rstrip(flag(value, "rstrip", false)?))
}
