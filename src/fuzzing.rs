//! What must hold for any input to the crate's parsers.
//!
//! The fuzz targets in `tests/fuzz` call these with whatever they come up with, and the tests here
//! with seeded damage to valid samples.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use serde_json::Value;

use crate::{
    config::Transform,
    syntax::{
        json,
        path::Path,
        period::Period,
        selector::{FieldSelector, LabelSelector},
    },
    transport::{protobuf_checks, split_checks},
};

/// What parses prints as something that parses to the same.
fn round_trip<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(input: &[u8]) -> Option<T> {
    let parsed: T = std::str::from_utf8(input).ok()?.parse().ok()?;
    assert_eq!(parsed.to_string().parse::<T>().as_ref().ok(), Some(&parsed));
    Some(parsed)
}

/// Label and field selectors.
pub fn selectors(input: &[u8]) {
    round_trip::<LabelSelector>(input);
    round_trip::<FieldSelector>(input);
}

/// Periods.
pub fn periods(input: &[u8]) {
    round_trip::<Period>(input);
}

/// A path on the first line, and on the rest an object to strip it from and keep it in.
pub fn paths(input: &[u8]) {
    let (path, object) = input.split_at(memchr::memchr(b'\n', input).unwrap_or(0));
    let Some(path) = round_trip::<Path>(path) else {
        return;
    };
    let object = object.trim_ascii();
    let valid = serde_json::from_slice::<Value>(object).is_ok_and(|value| value.is_object());
    path.values(object);
    for prune in [Transform::keep_paths, Transform::strip_paths] {
        let pruned = prune(vec![path.clone()]).apply(object);
        if valid {
            let pruned = pruned.ok().flatten().expect("valid JSON can be pruned");
            serde_json::from_slice::<Value>(&pruned).expect("pruning keeps JSON valid");
        }
    }
}

/// The walk over JSON text finds what a full decode finds.
pub fn objects(input: &[u8]) {
    let input = input.trim_ascii();
    let children: Result<Vec<_>, _> = json::children(input).collect();
    crate::store::Header::read(input);
    let _ = json::decode::<k8s_openapi::api::core::v1::Secret>(input);
    let value = |text| serde_json::from_slice::<Value>(text).expect("a child is valid JSON");
    match serde_json::from_slice(input) {
        Ok(Value::Array(all)) => {
            assert_eq!(
                children
                    .unwrap()
                    .iter()
                    .map(|child| value(child.value))
                    .collect::<Vec<_>>(),
                all
            );
        }
        Ok(Value::Object(all)) => {
            let pair = |child: &json::Member<'_>| {
                (
                    child.name().unwrap().into_owned(),
                    serde_json::from_slice(child.value).unwrap(),
                )
            };
            assert_eq!(
                children
                    .unwrap()
                    .iter()
                    .map(pair)
                    .collect::<serde_json::Map<_, _>>(),
                all
            );
        }
        _ => {}
    }
}

/// The body of a list, and of a watch.
pub fn responses(input: &[u8]) {
    split_checks::page(input);
    split_checks::watch(input);
}

/// The body of a list, and of a watch, in protobuf.
pub fn protobuf(input: &[u8]) {
    protobuf_checks::responses(input);
}

/// Config files and manifests.
#[cfg(feature = "config")]
pub fn files(input: &[u8]) {
    if let Ok(config) = crate::config::Config::from_slice(input) {
        config
            .check()
            .expect("a file that is accepted has no mistakes");
    }
    let _ = crate::config_file::read_manifests(input);
}

/// Last-handled records.
#[cfg(feature = "apply")]
pub fn records(input: &[u8]) {
    crate::apply::check_any_record(&String::from_utf8_lossy(input));
}

/// Quantities, as the comparison of an apply reads them.
#[cfg(feature = "apply")]
pub fn quantities(input: &[u8]) {
    let limits = serde_json::json!({"limits": {"cpu": String::from_utf8_lossy(input)}});
    let claim = |resources| serde_json::json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"resources": resources}});
    let live = claim(serde_json::json!({"limits": {"cpu": "1"}}));
    let _ = crate::apply::compare(&claim(limits), &live, "fuzz", &crate::apply::Ignore::new());
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fuzz/seeds")
            .join(target);
        let read =
            |file: std::io::Result<std::fs::DirEntry>| std::fs::read(file.unwrap().path()).unwrap();
        let mut seeds: Vec<_> = folder.read_dir().unwrap().map(read).collect();
        seeds.sort();
        seeds
    }

    /// Runs a check on the fuzzer's seeds for it, and on damaged copies of them.
    fn run(target: &str, check: fn(&[u8])) {
        let text = |seed| String::from_utf8(seed).unwrap();
        let seeds: Vec<_> = seeds(target).into_iter().map(text).collect();
        let samples: Vec<_> = seeds.iter().map(String::as_str).collect();
        for input in crate::mutation::mutants(&samples, 3000).chain(seeds.iter().cloned()) {
            assert!(
                std::panic::catch_unwind(|| check(input.as_bytes())).is_ok(),
                "{input:?}"
            );
        }
    }

    /// Most damage leaves the length as it is, or it would get no further than the first frame.
    #[test]
    fn protobuf() {
        let seeds = seeds("protobuf");
        for number in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(number);
            let mut input = seeds[rng.usize(..seeds.len())].clone();
            for _ in 0..rng.u8(..4) {
                let at = rng.usize(..input.len());
                match rng.u8(..16) {
                    0 => drop(input.remove(at)),
                    1 => input.insert(at, rng.u8(..)),
                    2..8 => input[at] ^= 1 << rng.u8(..8),
                    8..12 => input[at] = rng.choice(*b"\0\x01\x7f\x80\xff\"\\{}").unwrap(),
                    _ => input[at] = rng.u8(..),
                }
            }
            let outcome = std::panic::catch_unwind(|| super::protobuf(&input));
            assert!(outcome.is_ok(), "{}", input.escape_ascii());
        }
    }

    macro_rules! targets {
        ($($(#[$condition:meta])? $target:ident)*) => {$(
            #[test]
            $(#[$condition])?
            fn $target() {
                run(stringify!($target), super::$target);
            }
        )*};
    }

    targets!(selectors periods paths objects responses #[cfg(feature = "config")] files);
    #[cfg(feature = "apply")]
    targets!(records quantities);
}
