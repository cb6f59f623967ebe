use serde_json::json;

use super::*;
use crate::{
    config::{Kind, Rule, Storage},
    syntax::period::Period,
};

const FULL: &str = r#"
defaults: {labels: managed-by=me, resync: 10h}
clusterScoped: {labels: ""}
namespaces:
  system: {labels: [a=b, {c: d}], storage: decoded}
  bare:
selectedNamespaces:
  - {where: env=prod, andLabels: tier=web}
otherNamespaces: {excludeLabels: skip, keep: [/data]}
excludeNamespaces: [kube-system]
narrowTo: [team-a, team-b]
decodedBudget: 1.5Mi
kinds:
  configmaps:
  secrets:
    metadataOnly: true
    fields: |
      type!=Opaque
    otherNamespaces: {}
    namespaces:
      system: {metadataOnly: false, names: [tls], andFields: type=a}
  deployments.apps:
    singleWatch: true
    strip: [/status]
    andStrip: ["/spec/*"]
    labels:
      matchLabels: {a: b}
      matchExpressions: [{key: c, operator: In, values: [1, 2]}, {key: d, operator: Exists}]
  widgets.example.com: {optional: true, namespaces: [a, b, a]}
"#;

fn full() -> Config {
    let rule = Rule::new;
    Config::new()
        .defaults(
            rule()
                .labels("managed-by=me")
                .resync("10h".parse::<Period>().unwrap()),
        )
        .cluster_scoped(rule().all_labels())
        .namespace(
            "system",
            rule()
                .labels_any_of(["a=b", "c=d"])
                .storage(Storage::Decoded),
        )
        .namespaces(["bare"])
        .selected_namespaces("env=prod", rule().and_labels("tier=web"))
        .other_namespaces(rule().exclude_labels("skip").keep(["/data"]))
        .exclude_namespaces(["kube-system"])
        .narrow_to(["team-a", "team-b"])
        .decoded_budget(3 << 19)
        .kind(Kind::named("configmaps"))
        .kind(
            Kind::named("secrets")
                .rule(rule().metadata_only().fields("type!=Opaque"))
                .other_namespaces(rule())
                .namespace(
                    "system",
                    rule().full_objects().names(["tls"]).and_fields("type=a"),
                ),
        )
        .kind(
            Kind::named("deployments.apps").single_watch().rule(
                rule()
                    .strip(["/status"])
                    .and_strip(["/spec/*"])
                    .labels("a=b,c in (1,2),d"),
            ),
        )
        .kind(
            Kind::named("widgets.example.com")
                .optional()
                .namespaces(["a", "b"]),
        )
}

fn refusal(text: &str) -> String {
    text.parse::<Config>().unwrap_err().to_string()
}

#[test]
fn every_key_is_its_builder_call() {
    assert_eq!(FULL.parse(), Ok(full()));
    assert_eq!(
        "decodedBudget: 100.0".parse(),
        Ok(Config::new().decoded_budget(100))
    );
}

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let marked = format!("\u{feff}--- # é\n{FULL}...\n---\n").replace('\n', "\r\n");
    let files: [Vec<u8>; 4] = [
        FULL.into(),
        marked.as_str().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for file in files {
        assert_eq!(Config::from_slice(&file), Ok(full()));
    }
    let utf32: Vec<_> = marked
        .chars()
        .map(u32::from)
        .flat_map(u32::to_le_bytes)
        .collect();
    assert_eq!(
        Config::from_slice(&utf32).unwrap_err().to_string(),
        "line 1: the text has a zero byte: save the file as UTF-8"
    );
    assert_eq!(format!("\u{feff}\u{feff}{FULL}").parse(), Ok(full()));
    let cut_short = Config::from_slice(b"\xff\xfe#\0\n\0#").unwrap_err();
    assert_eq!(cut_short.mistakes()[0].line(), Some(2));
    let latin1 = Config::from_slice(b"kinds: {}\n# caf\xe9").unwrap_err();
    assert_eq!(
        latin1.to_string(),
        "line 2: the text is not valid Unicode: save the file as UTF-8"
    );
}

#[test]
fn invalid_text_is_refused_with_its_line_in_every_encoding() {
    let encodings: [fn(&str, u16) -> Vec<u8>; 3] = [
        |text, _| [text.as_bytes(), b"\xe9"].concat(),
        |text, bad| {
            text.encode_utf16()
                .chain([bad])
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text, bad| {
            text.encode_utf16()
                .chain([bad])
                .flat_map(u16::to_be_bytes)
                .collect()
        },
    ];
    for encode in encodings {
        for line in 2..40 {
            // In UTF-16, one byte of `Ċ` is that of a newline.
            let before = "\u{feff}".to_owned() + &"# Ċ😀\n".repeat(line - 1);
            let broken = encode(&before, 0xdc00);
            let continued = [broken.clone(), encode("\n\n", 0xdc00)].concat();
            for file in [&broken, &continued] {
                assert_eq!(
                    Config::from_slice(file).unwrap_err().to_string(),
                    format!("line {line}: the text is not valid Unicode: save the file as UTF-8")
                );
            }
        }
    }
}

#[test]
fn unquoted_scalars_are_taken_as_written() {
    let expected = Config::new()
        .defaults(Rule::new().labels("version=1.10,enabled=true,n=010"))
        .namespaces(["123", "no", "null"])
        .exclude_namespaces(["1e3", "on"]);
    let yaml = "defaults: {labels: {version: 1.10, enabled: true, n: 010}}\n\
                namespaces: {123: , no: ~, null: }\nexcludeNamespaces: [1e3, on]";
    assert_eq!(yaml.parse().as_ref(), Ok(&expected));
    let json = "{\n\t\"defaults\":\t{\"labels\":{\"version\":1.10,\"enabled\":true,\"n\":\"010\"}},\n\
                \t\"namespaces\":{\"123\":null,\"no\":{},\"null\":{}},\"excludeNamespaces\":[1e3,\"on\"]}";
    assert_eq!(json.parse(), Ok(expected));
}

#[test]
fn anchors_and_merge_keys_are_resolved() {
    let merged = "namespaces:\n  a: &a {labels: x, resync: 1h}\n  b: &b {labels: y, names: [n]}\n  \
                  c: {resync: 0, <<: [*a, *b]}\n  d: *a";
    let plain = "namespaces:\n  a: {labels: x, resync: 1h}\n  b: {labels: y, names: [n]}\n  \
                 c: {labels: x, names: [n], resync: 0}\n  d: {labels: x, resync: 1h}";
    assert_eq!(merged.parse::<Config>().unwrap(), plain.parse().unwrap());
}

#[test]
fn nothing_unclear_widens_the_cache() {
    for (text, cause) in [
        ("# nothing", "the config is empty"),
        (
            "kinds: {}\n---\nkinds: {}",
            "line 3: a config is one document",
        ),
        (
            "kinds: {}\n\0\nnamespaces: [a]",
            "line 2: the text has a zero byte",
        ),
        (
            "namespaces: [a]\nnamespaces: [b]",
            "line 2: duplicate key \"namespaces\"",
        ),
        (
            "{\"kinds\": {},\n\"kinds\": {}}",
            "line 2: duplicate key \"kinds\"",
        ),
        (
            "defaults:\n  labels:\nkinds: {}",
            "line 2: defaults.labels: expected a label selector",
        ),
        ("defaults: {labels: null}", "expected a label selector"),
        (
            "defaults: {labels: {a: }}",
            "defaults.labels.a: expected a label value",
        ),
        (
            "{\"defaults\": {\"labels\": {\"a\": null}}}",
            "expected a label value",
        ),
        (
            "defaults: {labels: {matchLabels: }}",
            "expected a map of labels, found nothing",
        ),
        (
            "defaults: {labels: {matchLabel: {a: b}}}",
            "nearest known key is \"matchLabels\"",
        ),
        (
            "defaults: {labels: {matchLabels: {}, a: b}}",
            "unknown key \"a\"",
        ),
        (
            "defaults: {labels: {matchExpressions: [{key: a}]}}",
            "\"operator\" is missing",
        ),
        ("defaults: {labels: {a: \"b,c\"}}", "\"b,c\" is not a value"),
        (
            "defaults: {labels: a=b,c=d}",
            "a selector with a comma needs quotes",
        ),
        (
            "defaults:\n  labels: !canary",
            "line 2: YAML reads a leading '!' as a tag",
        ),
        ("defaults:\n  labels: ! canary", "as a tag"),
        (
            "defaults: {labels: []}",
            "defaults.labels: the list is empty",
        ),
        ("defaults: {andLabels: [a]}", "found a list"),
        ("defaults: {fields: \"=\"}", "expected a field selector"),
        ("defaults: {fields: a != b}", "no space"),
        ("defaults: {names: []}", "the list is empty"),
        (
            "defaults: {names: a}",
            "expected a list of names, found \"a\"",
        ),
        (
            "defaults: {metadataOnly: ture}",
            "expected true or false, found \"ture\"",
        ),
        ("defaults: {resync: 10}", "\"10\" is not a period"),
        ("defaults: {namespaces: [a]}", "unknown key \"namespaces\""),
        ("defaults:", "expected a rule"),
        ("```yaml\nkinds: {}\n```", "Markdown fence"),
        ("defaults:\n  labels:\u{a0}a\n  resync: 0", "no-break space"),
        ("{\n// all\n\"kinds\": {}}", "a comment starts with '#'"),
        (
            "{\"defaults\": {\"strip\": [ // big\n\"/data\"]}}",
            "a comment starts with '#'",
        ),
        ("decodedBudget: 1.5", "expected a size"),
        ("otherNamespaces:", "expected a rule"),
        ("namespaces:", "found nothing"),
        ("namespaces: {}", "the list is empty"),
        ("narrowTo: []", "the list is empty"),
        ("excludeNamespaces:\n  -", "found nothing"),
        ("selectedNamespaces: []", "the list is empty"),
        ("selectedNamespaces: [{labels: a}]", "\"where\" is missing"),
        ("decodedBudget: 16m", "found \"16m\""),
        (
            "kinds:\n  secrets:\n  labels: a=b",
            "line 3: kinds.labels: expected a rule",
        ),
        (
            "kinds:\n  cm:\n  CM:",
            "line 3: kinds.cm: the kind is given twice",
        ),
        ("defaults: &a {labels: *a}", "an alias must come after"),
        ("defaults:\n  <<:\n", "line 2: '<<' takes a map"),
        (
            "defaults:\n  <<: {labels: a, labels: b}",
            "line 2: duplicate key",
        ),
        ("{\"kinds\": {}}\n{}", "line 2: a config is one document"),
    ] {
        assert!(
            refusal(text).contains(cause),
            "{text:?} gave {}",
            refusal(text)
        );
    }
}

#[test]
fn all_mistakes_come_together_with_their_lines() {
    let text = "namespaces:\n  - fine\n  - Bad\nkinds:\n  ConfigMap:\n    strip: [status]\n    metadata_only: true\n    labels: a b\n";
    let error = text.parse::<Config>().unwrap_err();
    let found: Vec<_> = error
        .mistakes()
        .iter()
        .map(|m| (m.line().unwrap(), m.place()))
        .collect();
    let kind = "kinds.ConfigMap";
    assert_eq!(
        found,
        [
            (3, "namespaces"),
            (6, "kinds.configmap.strip"),
            (7, kind),
            (8, "kinds.ConfigMap.labels")
        ]
    );
    assert!(matches!(
        error.mistakes()[2].problem(),
        Problem::UnknownKey {
            nearest: "metadataOnly",
            ..
        }
    ));
}

#[test]
fn limits_are_errors() {
    let mut bomb = String::from("a0: &a0 [x, x]\n");
    for level in 1..64 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    let tower: String = (1..200)
        .map(|n| format!("- &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, cause) in [
        (" ".repeat(MAX_BYTES + 1), "larger than 4 MiB"),
        ("- ".repeat(100_000), "deeper than 128"),
        ("[".repeat(200) + &"]".repeat(200), "deeper than 128"),
        (
            "{\"a\":".repeat(129) + "1" + &"}".repeat(129),
            "deeper than 128",
        ),
        (
            format!("- &a {}\n{}", "x".repeat(1 << 16), "- *a\n".repeat(256)),
            "aliases expand to more than 16 MiB",
        ),
        (format!("- &a0 x\n{tower}"), "deeper than 128"),
        (bomb, "aliases expand to more than 16 MiB"),
        (
            format!("kinds: {{{}: {{}}}}", "k".repeat(600)),
            "longer than 512",
        ),
    ] {
        let error = text.parse::<Config>().unwrap_err();
        let problem = error.mistakes()[0].problem();
        assert!(
            matches!(problem, Problem::TooLarge(why) if why.contains(cause)),
            "{cause}: {error}"
        );
    }
}

#[test]
fn files_are_read_up_to_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache.yaml");
    let missing = Config::from_file(&path).unwrap_err().to_string();
    assert!(missing.contains("cache.yaml: cannot be read"), "{missing}");
    std::fs::write(&path, FULL).unwrap();
    assert_eq!(Config::from_file(&path), Ok(full()));
    File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_len(1 << 32)
        .unwrap();
    assert_eq!(
        Config::from_file(&path).unwrap_err().to_string(),
        "the file is larger than 4 MiB"
    );
}

#[test]
fn it_nests_in_other_documents() {
    #[derive(Debug, serde::Deserialize)]
    struct Outer {
        cache: Config,
    }
    let nested = |json: &str| serde_json::from_str::<Outer>(&format!("{{\"cache\": {json}}}"));
    let outer = nested(r#"{"kinds": {"cm": {"resync": 0, "optional": true}}, "decodedBudget": 5}"#);
    let kind = Kind::named("cm")
        .rule(Rule::new().resync(Period::OFF))
        .optional();
    assert_eq!(
        outer.unwrap().cache,
        Config::new().kind(kind).decoded_budget(5)
    );
    for (json, cause) in [
        (r#"{"kinds": {}, "kinds": {}}"#, "duplicate key"),
        (
            r#"{"defaults": {"labels": {"v": 1.10}}}"#,
            "defaults.labels.v: expected text in quotes, found 1.1",
        ),
        (r#"{"namespaces": [false]}"#, "expected text in quotes"),
    ] {
        assert!(
            nested(json).unwrap_err().to_string().contains(cause),
            "{json}"
        );
    }
    let error = Config::try_from(&json!({"narrowTo": []})).unwrap_err();
    assert_eq!(error.mistakes()[0].problem(), &Problem::EmptyList);
}

const MANIFESTS: &str = "---
apiVersion: v1
kind: ConfigMap
metadata: {name: 123, namespace: no, labels: &labels {version: 1.10}, annotations: {<<: *labels, on: true}}
data: {port: 0x50}
immutable: yes
---
# nothing
---
kind: List
items:
- apiVersion: v1
  kind: Service
  spec: {selector: {v: 1}, ports: [{port: 80}]}
- kind: Widget
  data: [0644, 089, -1_000, 1e3, 0.5, 1.2.3, 100m, 2024-01-01, '1', !!str 2, ~, 1e999]
  selector: {matchLabels: {v: 1}, matchExpressions: [{values: [1]}]}
  openAPIV3Schema: {properties: {matchLabels: {nullable: true}}}
";

#[test]
fn manifests_are_typed_as_kubectl_does_but_for_text() {
    let expected = json!([
        {
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"port": "0x50"}, "immutable": true,
            "metadata": {
                "name": "123", "namespace": "no", "labels": {"version": "1.10"},
                "annotations": {"version": "1.10", "on": "true"},
            },
        },
        {"apiVersion": "v1", "kind": "Service", "spec": {"selector": {"v": "1"}, "ports": [{"port": 80}]}},
        {
            "kind": "Widget",
            "data": [420, 89, -1000, 1000, 0.5, "1.2.3", "100m", "2024-01-01", "1", "2", null, "1e999"],
            "selector": {"matchLabels": {"v": "1"}, "matchExpressions": [{"values": ["1"]}]},
            "openAPIV3Schema": {"properties": {"matchLabels": {"nullable": true}}},
        },
    ]);
    assert_eq!(
        json!(read_manifests(MANIFESTS.as_bytes()).unwrap()),
        expected
    );
}

#[test]
fn json_manifests_may_follow_each_other() {
    let objects = read_manifests(br#"{"a": "\ud83d\ude00\\ud83d\/\u00e9"}{"b": null}"#).unwrap();
    assert_eq!(objects, [json!({"a": "😀\\ud83d/é"}), json!({"b": null})]);
    let error = read_manifests(b"{}\n{} {\"a\": 1,\n\"a\": 2}").unwrap_err();
    assert_eq!(error.mistakes()[0].line(), Some(3));
}

#[test]
fn json_mistakes_have_their_lines() {
    for (json, expected) in [
        (
            "\n{\"namespaces\": [\n\"a\",\n\n\"Bad\"]}",
            "line 5: namespaces",
        ),
        (
            "{\"kinds\": {\n\"cm\"\n:\n7}}",
            "line 2: kinds.cm: expected a rule",
        ),
        ("{\"a\": 1,\n\"\\u0061\": 2}", "line 2: duplicate key \"a\""),
        ("{\"a\":\n\"\\ud83d\"}", "line 2: a \\u escape is only half"),
        ("{\n\"\\ude00\": 1}", "line 2: a \\u escape is only half"),
        ("{\"a\": 1,\n\"b\": [}", "line 2: not YAML or JSON"),
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let error = refusal(&json.replace('\n', line_end));
            assert!(error.starts_with(expected), "{json:?} gave {error}");
        }
    }
}

#[test]
fn json_and_yaml_give_the_same_objects() {
    let json =
        r#"{"<<": {"a": "null"}, "n": [1e3, -0, 1e999, true, null], "metadata": {"name": 1.10}}"#;
    let expected = json!({"<<": {"a": "null"}, "n": [1000, 0, "1e999", true, null], "metadata": {"name": "1.10"}});
    let deepest = "{\"a\":".repeat(128) + "1" + &"}".repeat(128);
    let nested = (0..128).fold(json!(1), |inner, _| json!({"a": inner}));
    for (json, expected) in [(json, expected), (&deepest, nested)] {
        for text in [json, &format!("# A comment makes it YAML.\n{json}")] {
            assert_eq!(read_manifests(text.as_bytes()), Ok(vec![expected.clone()]));
        }
    }
}

/// Other YAML loaders refuse these files, or read them differently.
#[test]
fn unusual_yaml_keeps_its_meaning() {
    for (text, expected) in [
        ("{\"a\": \"\x7f\u{80}\"}", json!({"a": "\x7f\u{80}"})),
        ("{<<: {0x1: a}, 1: b}", json!({"0x1": "a", "1": "b"})),
        ("{a: !!int 1.5, b: !!null x}", json!({"a": 1.5, "b": "x"})),
    ] {
        assert_eq!(
            read_manifests(text.as_bytes()),
            Ok(vec![expected]),
            "{text:?}"
        );
    }
}

#[test]
fn an_empty_manifest_is_an_error_and_an_empty_list_is_not() {
    assert!(read_manifests(b"# nothing\n---\n").is_err());
    assert_eq!(read_manifests(b"kind: List\nitems: []"), Ok(Vec::new()));
}

#[test]
fn the_items_of_a_list_of_one_kind_get_its_type_unless_they_have_their_own() {
    let manifest = "
kind: List
apiVersion: v1
items:
- {metadata: {name: untyped}}
- kind: ConfigMapList
  apiVersion: v1
  items: [{data: {port: 80}}, {kind: ConfigMap}, {kind: '', apiVersion: null}, {kind: Other}]
- {kind: AllowListList, apiVersion: a.io/v2, items: [{metadata: {generateName: a}, items: [1]}]}
";
    assert_eq!(
        json!(read_manifests(manifest.as_bytes()).unwrap()),
        json!([
            {"metadata": {"name": "untyped"}},
            {"apiVersion": "v1", "kind": "ConfigMap", "data": {"port": "80"}},
            {"apiVersion": "v1", "kind": "ConfigMap"},
            {"apiVersion": "v1", "kind": "ConfigMap"},
            {"kind": "Other"},
            {
                "apiVersion": "a.io/v2", "kind": "AllowList",
                "metadata": {"generateName": "a"}, "items": [1],
            },
        ])
    );
}

#[test]
fn manifest_errors_quote_no_value() {
    for text in [
        "a: !hunter2",
        "a: *hunter2",
        "a: \"hunter2",
        "hunter2",
        "a: hunter2\na: hunter2",
        "a: hunter2: x",
        r#"{"a": "hunter2\ud83d"}"#,
    ] {
        let error = read_manifests(text.as_bytes()).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn mutated_files_never_panic() {
    let json = r#"{"kinds": {"a\u00e9\ud83d\ude00": {"labels": {"b": 1}}}} {}"#;
    let (mut accepted, mut refused) = (0, 0);
    for text in crate::mutation::mutants(&[FULL, MANIFESTS, json], 1_500) {
        if let Ok(objects) = read_manifests(text.as_bytes()) {
            let again = serde_json::to_vec(&objects).unwrap();
            assert_eq!(read_manifests(&again).unwrap(), objects, "{text:?}");
        }
        match text.parse::<Config>() {
            Ok(config) => accepted += usize::from(config.check().is_ok()),
            Err(error) => refused += usize::from(!error.to_string().is_empty()),
        }
    }
    assert!(accepted > 20 && refused > 20, "{accepted} and {refused}");
}

#[test]
fn a_file_full_of_mistakes_keeps_only_the_first() {
    let many = |item: &str| vec![item; 30_000].join(",");
    for rule in [
        format!("strip: [{}]", many("a")),
        format!("strip: [{}]", many("[]")),
        format!("names: [{}]", many("a/b")),
    ] {
        let text = format!("kinds: {{pods: {{namespaces: {{a: {{{rule}}}}}}}}}");
        let error = Config::from_slice(text.as_bytes()).unwrap_err();
        assert_eq!(error.mistakes().len(), 10_000);
    }
}
