use std::{collections::BTreeSet, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Encoder, Unfit,
    checks::{self, Objects},
    encode::{bytes, int},
    kind::Kind,
    table,
    transcode::{Encoded, MAX_DEPTH, Transcoder},
};
use crate::transport::{
    Line,
    split::{Assembler, PageSplitter},
};

const NO_LIMIT: usize = 1 << 30;
const CRD: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
const CONFIG_MAP: (&str, &str) = ("v1", "ConfigMap");

fn transcoder((api_version, kind): (&str, &str), release: Option<u8>) -> Transcoder {
    Transcoder {
        kind: Kind::find(api_version, kind).unwrap(),
        limit: NO_LIMIT,
        release,
    }
}

fn item(kind: (&str, &str), release: Option<u8>, bytes: &[u8]) -> Result<String, Unfit> {
    let is_cut = false;
    let raw = transcoder(kind, release).item(Encoded { bytes, is_cut })?;
    Ok(String::from_utf8(raw.json.into()).unwrap())
}

/// `content` as the field at the end of a path of field numbers.
fn at(path: &[u64], content: impl AsRef<[u8]>) -> Vec<u8> {
    let inside = |inner, number: &u64| bytes(*number, inner);
    path.iter().rev().fold(content.as_ref().to_vec(), inside)
}

fn config_maps(items: &[Value]) -> Vec<u8> {
    let items: Vec<_> = items.iter().map(Value::to_string).collect();
    let metadata = json!({"resourceVersion": "7", "continue": "next", "remainingItemCount": 3});
    Encoder::of("v1", "ConfigMap")
        .unwrap()
        .list(&metadata, &items)
}

#[test]
fn a_string_is_escaped_as_go_does_at_every_place_of_every_length() {
    let escapes: [(&[u8], &str); 10] = [
        (b"\"", r#"\""#),
        (b"\\", r"\\"),
        (b"\n", r"\n"),
        (b"\x1f", r"\u001f"),
        (b"<", r"\u003c"),
        (b">", r"\u003e"),
        (b"&", r"\u0026"),
        ("\u{2028}".as_bytes(), r"\u2028"),
        (b"\xf0\x9f\x98", r"\ufffd\ufffd\ufffd"),
        ("= \x7f😀".as_bytes(), "= \x7f😀"),
    ];
    for (odd, escaped) in escapes {
        for (before, after) in (0..35).flat_map(|before| (0..35).map(move |after| (before, after)))
        {
            let (before, after) = ("b".repeat(before), "a".repeat(after));
            let mut out = Vec::new();
            super::text::string(
                &mut out,
                &[before.as_bytes(), odd, after.as_bytes()].concat(),
            );
            assert_eq!(out, format!("\"{before}{escaped}{after}\"").as_bytes());
        }
    }
}

#[test]
fn an_unknown_field_is_noticed_wherever_it_is_and_even_if_it_is_empty() {
    // The object, its metadata, a time, an entry of a map, a field set, a quantity, an embedded
    // struct and a port.
    let places: [&[u64]; 8] = [
        &[],
        &[1],
        &[1, 8],
        &[1, 11],
        &[1, 17, 7],
        &[2, 32, 2],
        &[2, 1, 2],
        &[2, 2, 10, 1, 3, 1],
    ];
    for place in places {
        for number in [63, 64, 5000] {
            let read = item(("v1", "Pod"), Some(37), &at(place, bytes(number, "")));
            assert_eq!(read, Err(Unfit::UnknownField(number as u32)), "{place:?}");
        }
    }
}

#[test]
fn fields_that_go_would_not_send_so_are_not_guessed_at() {
    let entry = |key| bytes(2, [bytes(1, key), bytes(2, "")].concat());
    for object in [
        [int(4, 1), int(4, 0)].concat(),
        [entry("a"), int(4, 1), entry("b")].concat(),
        int(1, 1),
        bytes(4, "true"),
    ] {
        assert_eq!(item(CONFIG_MAP, None, &object), Err(Unfit::Malformed));
    }
}

#[test]
fn an_empty_field_is_written_as_the_release_of_the_server_does_or_not_at_all() {
    let (template, unstamped) = (("v1", "PodTemplate"), at(&[2, 1, 8], ""));
    let read = |release| item(template, release, &unstamped);
    assert_eq!(read(None), Err(Unfit::ReleaseUnknown));
    assert_eq!(
        read(Some(33)).unwrap(),
        r#"{"template":{"metadata":{"creationTimestamp":null}}}"#
    );
    assert_eq!(read(Some(34)).unwrap(), r#"{"template":{"metadata":{}}}"#);

    let rule = at(&[2, 11, 1, 1], "Ignore");
    let read = |release| item(("batch/v1", "Job"), Some(release), &rule);
    assert_eq!(read(30), Err(Unfit::ReleaseTooOld));
    assert_eq!(
        read(31).unwrap(),
        r#"{"spec":{"podFailurePolicy":{"rules":[{"action":"Ignore"}]}}}"#
    );

    // Only since 1.37 has a CSINode a status.
    let read = |object: &[u8]| item(("storage.k8s.io/v1", "CSINode"), None, object).unwrap();
    assert_eq!(read(&[]), "{}");
    assert_eq!(read(&bytes(3, "")), r#"{"status":{}}"#);
}

#[test]
fn embedded_json_cannot_pass_for_another_part_of_its_object() {
    let forged = r#"{"f:a":{}},"metadata":{"name":"other"}"#;
    for object in [at(&[2, 1], forged), at(&[1, 17, 7, 1], forged)] {
        let read = item(("apps/v1", "ControllerRevision"), None, &object);
        assert_eq!(read, Err(Unfit::Malformed));
    }
}

#[test]
fn nesting_has_a_limit() {
    // A definition, its spec, a version, its validation and its schema are five messages.
    let nested = |depth: usize| {
        let path: Vec<_> = [2, 7, 4, 1]
            .into_iter()
            .chain(vec![28; depth - 5])
            .collect();
        item(CRD, None, &at(&path, ""))
    };
    assert_eq!(
        nested(MAX_DEPTH).unwrap().matches("not").count(),
        MAX_DEPTH - 5
    );
    assert_eq!(nested(MAX_DEPTH + 1), Err(Unfit::TooDeep));
    assert_eq!(nested(5000), Err(Unfit::TooDeep));
}

#[test]
fn the_size_limit_is_on_the_json_and_spares_the_next_object() {
    let sized = |size| json!({"metadata": {"name": "a"}, "data": {"k": "x".repeat(size)}});
    let limit = sized(100).to_string().len();
    let transcoder = Transcoder {
        limit,
        ..transcoder(CONFIG_MAP, None)
    };
    let objects = [100, 101, 1000, 100_000, 0].map(sized);
    let event = |object| {
        Encoder::of("v1", "ConfigMap")
            .unwrap()
            .event("ADDED", object)
    };
    let events: Vec<_> = objects[1..].iter().flat_map(event).collect();
    let (items, _) = checks::page(transcoder, &config_maps(&objects), 500).unwrap();
    let truncated = |objects: &Objects| Vec::from_iter(objects.iter().map(|object| object.1));
    assert_eq!(truncated(&items), [false, true, true, true, false]);
    let events = checks::watch(transcoder, &events, 500).unwrap();
    assert_eq!(truncated(&events), [true, true, true, false]);
    for (json, _) in items.iter().chain(&events) {
        assert_eq!(crate::store::Header::read(json).unwrap().name, "a");
    }
}

#[test]
fn a_page_that_is_cut_before_the_end_of_its_items_is_not_whole() {
    let body = config_maps(&[json!({"metadata": {"name": "a"}}), json!({})]);
    let read = |len| checks::page(transcoder(CONFIG_MAP, None), &body[..len], 3).unwrap();
    let (items, Some(end)) = read(body.len()) else {
        panic!("the page is whole");
    };
    assert_eq!((items.len(), &*end.resource_version), (2, "7"));
    assert_eq!(
        (end.r#continue.as_deref(), end.remaining_item_count),
        (Some("next"), Some(3))
    );
    // Two empty fields follow the items.
    for len in 0..body.len() - 4 {
        assert_eq!(read(len).1, None, "{len}");
    }
}

#[test]
fn another_kind_is_not_read_by_the_fields_of_this_one() {
    let secrets = transcoder(("v1", "Secret"), None);
    let event = Encoder::of("v1", "ConfigMap")
        .unwrap()
        .event("ADDED", &json!({}));
    assert_eq!(
        checks::page(secrets, &config_maps(&[]), 9),
        Err(Unfit::OtherKind)
    );
    assert_eq!(checks::watch(secrets, &event, 9), Err(Unfit::OtherKind));
}

/// If the seeds were refused early, the fuzzer's changes to them would reach little of the reader.
#[test]
fn the_seeds_of_the_fuzzer_are_read_in_full() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/seeds/protobuf");
    for kind in checks::KINDS {
        let seed = |form| std::fs::read(folder.join(format!("{}-{form}", kind.1))).unwrap();
        let transcoder = transcoder(kind, Some(33));
        let (items, end) = checks::page(transcoder, &seed("list"), 100).unwrap();
        assert!(!items.is_empty() && end.is_some());
        assert!(
            !checks::watch(transcoder, &seed("watch"), 100)
                .unwrap()
                .is_empty()
        );
    }
}

/// One response, as Kubernetes' own code writes it in each format.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    api_version: String,
    kind: String,
    form: String,
    release: u8,
    protobuf: String,
    json: String,
}

impl Sample {
    /// The objects that come out of the protobuf, and those that come out of the JSON.
    fn read(&self) -> Result<(Objects, Objects), Unfit> {
        let release = if self.release == 0 {
            u8::MAX
        } else {
            self.release
        };
        let transcoder = transcoder((&self.api_version, &self.kind), Some(release));
        let protobuf = BASE64_STANDARD.decode(&self.protobuf).unwrap();
        let mut json = Bytes::from(BASE64_STANDARD.decode(&self.json).unwrap());
        let mut expected = Vec::new();
        if self.form == "watch" {
            while let Some(line) = Assembler::new(NO_LIMIT).line(&mut json).unwrap() {
                let Ok(Line::Added(raw) | Line::Modified(raw)) = Line::parse(&line, "") else {
                    panic!("a sample has only added objects");
                };
                expected.push((raw.json, false));
            }
            return Ok((checks::watch(transcoder, &protobuf, 1000)?, expected));
        }
        let mut splitter = PageSplitter::new(NO_LIMIT);
        while let Some(raw) = splitter.item(&mut json).unwrap() {
            expected.push((raw.json, false));
        }
        let (items, end) = checks::page(transcoder, &protobuf, 1000)?;
        let expected_end = splitter.finish().unwrap();
        assert_eq!(end, Some(expected_end));
        Ok((items, expected))
    }
}

#[test]
#[ignore = "needs Go, to run tests/kubernetes/protobuf"]
fn every_kind_becomes_the_bytes_that_go_writes() {
    let output = Command::new("go")
        .args(["run", "-trimpath", "./protobuf", "samples"])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kubernetes"))
        .env("CGO_ENABLED", "0")
        .output()
        .expect("Go is installed");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let (mut seen, mut equal, mut older) = (BTreeSet::new(), 0, 0);
    for sample in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
        let sample: Sample = sample.unwrap();
        let Sample {
            api_version,
            kind,
            form,
            release,
            ..
        } = &sample;
        let case = format!("a {form} of {api_version} {kind} from release {release}");
        let (read, expected) = match sample.read() {
            // An older release may have a field that has been removed since.
            Err(Unfit::UnknownField(_) | Unfit::ReleaseTooOld) if *release > 0 => {
                println!("{case} takes JSON");
                continue;
            }
            read => read.expect(&case),
        };
        assert!(!read.is_empty() && read.len() == expected.len(), "{case}");
        for ((read, _), (expected, _)) in read.iter().zip(&expected) {
            let same = read
                .iter()
                .zip(expected)
                .take_while(|(a, b)| a == b)
                .count();
            let near = |json: &[u8]| {
                String::from_utf8_lossy(&json[same.saturating_sub(100)..]).into_owned()
            };
            assert!(
                read == expected,
                "{case}:\n{:.200}\n{:.200}",
                near(read),
                near(expected)
            );
        }
        if *release == 0 {
            seen.insert((api_version.clone(), kind.clone(), form.clone()));
            equal += read.len();
        } else {
            older += read.len();
        }
    }
    println!("{equal} random objects and {older} of older releases are equal");
    assert_eq!(seen.len(), table::KINDS.len() * 2);
    assert!(older > table::KINDS.len());
}
