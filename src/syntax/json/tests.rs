use k8s_openapi::api::core::v1::{Pod, Secret};

use super::*;

#[test]
fn a_value_ends_at_the_same_byte_wherever_blocks_and_chunks_end() {
    for padding in 0..130 {
        let value = format!(
            r#"{{"{}":["\\","\"}}]\\\"",{{}}],"b":"\\\\"}}"#,
            "x".repeat(padding)
        );
        serde_json::from_str::<serde_json::Value>(&value).unwrap();
        let text = format!("{value},{{}}]}}").into_bytes();
        for cut in 1..value.len() {
            let mut scanner = Scanner::default();
            assert_eq!(scanner.feed(&text[..cut]), None);
            assert_eq!(
                scanner.feed(&text[cut..]),
                Some(value.len() - cut),
                "{padding} {cut}"
            );
        }
    }
}

#[test]
fn a_misfit_names_the_field() {
    let misfit = |json: &str| decode::<Pod>(json.as_bytes()).unwrap_err().to_string();
    assert_eq!(
        misfit(r#"{"spec":{"containers":[{"name":"a"},{"ports":[{"containerPort":"http"}]}]}}"#),
        "/spec/containers/1/ports/0/containerPort: invalid type, expected i32"
    );
    assert_eq!(
        misfit("{\n \"metadata\": {\"labels\": {\"a/b\": [1]}}}"),
        "/metadata/labels/a~1b: invalid type, expected a string"
    );
}

#[test]
fn a_misfit_never_quotes_a_value() {
    for json in [
        r#"{"data":"hunter2"}"#,
        r#"{"data":{"key":"hunter2!"}}"#,
        r#"{"immutable":"hunter2, expected hunter2"}"#,
        r#"{"kind":"hunter2"}"#,
        r#"{"metadata":{"creationTimestamp":"hunter2"}}"#,
    ] {
        let misfit = decode::<Secret>(json.as_bytes()).unwrap_err();
        assert!(!format!("{misfit:?}").contains("hunter"), "{misfit}");
    }
}
