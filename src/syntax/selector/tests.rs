use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::core::{Expression, Selector};
use serde_json::json;

use super::*;

fn labels(text: &str) -> LabelSelector {
    text.parse().unwrap()
}

fn fields(text: &str) -> FieldSelector {
    text.parse().unwrap()
}

#[test]
fn label_selectors_print_canonically() {
    for (text, printed) in [
        (" \t", ""),
        ("b == 2 , a,a", "a,b=2"),
        ("a in(y,x,x),! b", "a in (x,y),!b"),
        ("a in (),b notin (x,)", "a=,b notin (,x)"),
        ("a in (x,,),b in (,,)", "a in (,x),b="),
        ("in in (in, notin)", "in in (in,notin)"),
        ("a>007,example.com/b<9", "a>7,example.com/b<9"),
    ] {
        assert_eq!(labels(text).to_string(), printed);
        assert_eq!(labels(printed), labels(text));
    }
}

#[test]
fn bad_label_selectors_are_refused() {
    let long = "a".repeat(64);
    for text in [
        ",",
        "a,",
        "a b",
        "!a=b",
        "!!a",
        "!=a",
        "a=b=c",
        "a===b",
        "a= =b",
        "a in",
        "a in (b",
        "a in (b c)",
        "a>",
        "a>-1",
        "a>+1",
        "a>=1",
        "a>9223372036854775808",
        "A.com/b",
        "/a",
        "a/",
        "a/b/c",
        "a=-",
        "é",
        "a\0",
        &long,
    ] {
        assert!(text.parse::<LabelSelector>().is_err(), "{text:?}");
    }
    assert_eq!(
        "app web".parse::<LabelSelector>().unwrap_err().to_string(),
        r#"expected '=', '!=', 'in', 'notin', '<', '>' or ',' at byte 4 of the selector "app web""#
    );
}

#[test]
fn labels_match_and_negate() {
    let object =
        BTreeMap::from([("a", "1"), ("e", ""), ("w", "x")].map(|(k, v)| (k.into(), v.into())));
    for (text, expected) in [
        ("", true),
        ("a=1,w", true),
        ("a=1,z", false),
        ("z!=1", true),
        ("z=", false),
        ("e in ()", true),
        ("a notin (1,2)", false),
        ("!z", true),
        ("a>0", true),
        ("a<1", false),
        ("w>0", false),
        ("z<1", false),
    ] {
        let selector = labels(text);
        assert_eq!(selector.matches(&object), expected, "{text}");
        let opposite = selector.negated().map(|rest| rest.matches(&object));
        let negatable = selector.to_string().split(['<', '>']).count() == 1
            && !text.is_empty()
            && !text.starts_with("a=1,");
        assert_eq!(opposite, negatable.then_some(!expected), "{text}");
    }
    let selector = labels("a=1,b in (2,3),c!=4,d");
    let keys: Vec<_> = selector
        .equalities()
        .map(|(key, values)| (key, values.len()))
        .collect();
    assert_eq!(keys, [("a", 1), ("b", 2)]);
    assert_eq!(selector.shared_with(&labels("a=1,b=2,d")), labels("a=1,d"));
}

#[test]
fn structured_selectors_stay_text() {
    let smuggled = Selector::from(Expression::Equal("a".into(), "b,c".into()));
    assert!(matches!(
        smuggled.into_label_selector(),
        Err(SelectorError::InvalidValue { .. })
    ));
    let none = Expression::In("a".into(), [].into());
    assert!(matches!(
        none.into_label_selector(),
        Err(SelectorError::InvalidRequirement { .. })
    ));

    let convert = |expression| {
        let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": [expression]});
        serde_json::from_value::<meta::LabelSelector>(selector)
            .unwrap()
            .into_label_selector()
    };
    assert_eq!(
        convert(json!({"key": "c", "operator": "NotIn", "values": ["d"]})),
        Ok(labels("a=b,c!=d"))
    );
    assert!(convert(json!({"key": "c", "operator": "Exists", "values": ["d"]})).is_err());
    assert!(convert(json!({"key": "c", "operator": "in", "values": ["d"]})).is_err());
}

#[test]
fn field_selectors_keep_spaces_and_escapes() {
    assert_eq!(
        fields(r",b==x\,y\=\\,a!= z,=").to_string(),
        r"a!= z,b=x\,y\=\\"
    );
    assert_eq!(
        FieldSelector::default().with_term("b", true, r"x,y=\"),
        fields(r"b=x\,y\=\\")
    );
    for text in ["a", " ", "a=b=c", "a!==b", r"a=\", r"a=\n", "=b"] {
        assert!(text.parse::<FieldSelector>().is_err(), "{text:?}");
    }
    let selector = fields("a=a,b!=a");
    assert!(selector.matches_with(str::to_owned));
    assert!(!selector.matches_with(|_| "a".into()));
    assert!(selector.implies(&fields("a==a")) && !fields("a=a").implies(&selector));
    assert_eq!(
        selector
            .without(&fields("a=a"))
            .fields()
            .collect::<Vec<_>>(),
        ["b"]
    );
    assert_eq!(selector.shared_with(&fields("a=a,b=a")), fields("a=a"));
}

#[test]
fn length_is_limited() {
    let text = "a=b,".repeat(MAX_BYTES / 4) + "c=d";
    assert!(matches!(
        text.parse::<LabelSelector>(),
        Err(SelectorError::TooLong { .. })
    ));
    assert!(matches!(
        text.parse::<FieldSelector>(),
        Err(SelectorError::TooLong { .. })
    ));
    assert_eq!(labels(&text[4..]), labels("a=b,c=d"));
}

#[test]
fn what_parses_after_mutation_prints_as_itself() {
    let samples = [
        "a.b/c in (d, e,),!f",
        "g!=h,i>10,j notin (k)",
        r"l.m==n\,o,p!=\\\=",
    ];
    let mut accepted = [0, 0];
    for text in crate::mutation::mutants(&samples, 10_000) {
        if let Ok(selector) = text.parse::<LabelSelector>() {
            assert_eq!(labels(&selector.to_string()), selector, "{text:?}");
            accepted[0] += 1;
        }
        if let Ok(selector) = text.parse::<FieldSelector>() {
            assert_eq!(fields(&selector.to_string()), selector, "{text:?}");
            accepted[1] += 1;
        }
    }
    assert!(accepted.iter().all(|count| *count > 100), "{accepted:?}");
}

#[test]
fn what_is_said_to_imply_or_contradict_does_so_for_all_labels() {
    let texts = [
        "",
        "a",
        "!a",
        "a=1",
        "a!=1",
        "a in (1,2)",
        "a notin (1,2)",
        "a>1",
        "a<2",
        "a=x,b",
        "!b",
    ];
    let selectors = texts.map(|text| text.parse::<super::LabelSelector>().unwrap());
    let values = [None, Some("1"), Some("2"), Some("3"), Some("x")];
    let objects = Vec::from_iter(values.iter().flat_map(|a| values.map(|b| (*a, b))));
    let matched = |selector: &super::LabelSelector| {
        let matches =
            |(a, b): &(_, _)| selector.matches_with(|key| if key == "a" { *a } else { *b });
        Vec::from_iter(objects.iter().map(matches))
    };
    for (one, other) in selectors
        .iter()
        .flat_map(|one| selectors.iter().map(move |other| (one, other)))
    {
        let both = || matched(one).into_iter().zip(matched(other));
        assert!(
            !one.implies(other) || both().all(|(one, other)| !one || other),
            "{one} / {other}"
        );
        assert!(
            !one.contradicts(other) || both().all(|(one, other)| !(one && other)),
            "{one} / {other}"
        );
    }
    assert!(selectors[3].implies(&selectors[5]) && selectors[6].implies(&selectors[4]));
    assert!(selectors[3].contradicts(&selectors[6]) && selectors[1].contradicts(&selectors[2]));
}
