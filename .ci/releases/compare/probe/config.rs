//! Asks one library what a config means.

use anyhow::Result;
use kube::Client;
use serde_json::Value;

use super::library::{Builder, Cache, Config, Kind};
use crate::cluster::WITNESSES;
use crate::configs::Meaning;

#[allow(dead_code, reason = "only the release is asked")]
pub fn is_one(text: &str) -> bool {
    text.parse::<Config>().is_ok()
}

pub async fn meaning(text: &str, client: &Client) -> Result<Meaning> {
    let config: Config = text.parse()?;
    let decoded_budget = decoded_budget(&config);
    let witnesses = WITNESSES.into_iter().map(Kind::named);
    let builder = Builder::from(witnesses.fold(config, Config::kind));
    let plan = builder.plan(client).await.ok().map(|plan| plan.to_string());
    let held = match plan {
        Some(_) => held(&builder.start(client.clone()).await?).await?,
        None => Vec::new(),
    };
    Ok(Meaning {
        decoded_budget,
        plan,
        held,
    })
}

/// The other forms in which `text` is read as the same config.
pub fn equal_forms(text: &str) -> Vec<&'static str> {
    let from_bytes = |bytes: Vec<u8>| Config::from_slice(&bytes).ok();
    let marked = format!("\u{feff}{text}").replace('\n', "\r\n");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf32 = text
        .chars()
        .flat_map(|c| u32::from(c).to_be_bytes())
        .collect();
    let json: Value = serde_saphyr::from_str(text).unwrap_or_default();
    let forms = [
        ("with a byte-order mark and CRLF", from_bytes(marked.into())),
        ("in UTF-16", from_bytes(utf16)),
        ("in UTF-32", from_bytes(utf32)),
        ("as JSON", from_bytes(json.to_string().into())),
        ("inside a custom resource", Config::try_from(&json).ok()),
        ("inside another config", serde_json::from_value(json).ok()),
    ];
    let plain = text.parse().ok();
    forms
        .into_iter()
        .filter(|(_, config)| *config == plain)
        .map(|(form, _)| form)
        .collect()
}

/// Neither a config nor its plan tells the budget. It is the number in the config's `Debug` text
/// that changes nothing when it is set again.
fn decoded_budget(config: &Config) -> Option<usize> {
    format!("{config:?}")
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .find(|bytes| config.clone().decoded_budget(*bytes) == *config)
}

async fn held(cache: &Cache) -> Result<Vec<String>> {
    // A config may have a field selector that the server refuses. Its kind is then unreadable, which
    // is compared like any other outcome.
    cache.ready().await.ok();
    let mut lines = Vec::new();
    for kind in cache.health().kinds {
        let reader = match cache.dynamic(&kind.kind) {
            // The health also has the watch of Namespaces behind a selection, which has no reader.
            Err(_) if kind.kind == "namespaces" => continue,
            reader => reader?.metadata_view::<Value>(),
        };
        let Ok(objects) = reader.query().objects() else {
            lines.push(format!("{} cannot be read", kind.kind));
            continue;
        };
        for object in objects {
            let json: Value = serde_json::from_slice(&object.json()?)?;
            lines.push(format!("{} {json}", kind.kind));
        }
    }
    lines.sort();
    Ok(lines)
}
