//! What must hold for the splitters on any input.

use bytes::Bytes;
use serde_json::Value;

use super::{
    Line, Raw,
    split::{Assembler, PageEnd, PageSplitter},
};
use crate::error::Failure;

const LIMIT: usize = 300;
const CHUNK_SIZES: [usize; 4] = [1, 7, 64, 65];

type Pieces = Vec<(Bytes, bool)>;

fn cut(
    body: &[u8],
    size: usize,
    mut next: impl FnMut(&mut Bytes) -> Result<Option<Raw>, Failure>,
) -> Result<Pieces, Failure> {
    let mut pieces = Vec::new();
    for mut chunk in body.chunks(size).map(Bytes::copy_from_slice) {
        while !chunk.is_empty() {
            pieces.extend(next(&mut chunk)?.map(|raw| (raw.json, raw.truncated)));
        }
    }
    assert!(pieces.iter().all(|(json, _)| json.len() <= LIMIT));
    Ok(pieces)
}

fn split_page(body: &[u8], size: usize) -> Result<(Pieces, PageEnd), Failure> {
    let mut splitter = PageSplitter::new(LIMIT);
    Ok((
        cut(body, size, |chunk| splitter.item(chunk))?,
        splitter.finish()?,
    ))
}

/// Where chunks end makes no difference, and a page that is accepted has lost no item.
pub(crate) fn page(body: &[u8]) {
    let whole = split_page(body, usize::MAX);
    for size in CHUNK_SIZES {
        assert_eq!(split_page(body, size), whole);
    }
    if let (Ok((items, end)), Ok(list)) = (whole, serde_json::from_slice::<Value>(body)) {
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .filter(|text| *text != "0");
        assert_eq!(version.unwrap_or_default(), end.resource_version);
        let expected = list["items"].as_array().map_or(&[][..], Vec::as_slice);
        assert_eq!(items.len(), expected.len());
        for ((json, truncated), expected) in items.iter().zip(expected) {
            assert!(*truncated || serde_json::from_slice::<Value>(json).unwrap() == *expected);
        }
    }
}

/// Where chunks end makes no difference, and no line makes the parser panic.
pub(crate) fn watch(body: &[u8]) {
    let lines = |size| {
        let mut assembler = Assembler::new(LIMIT);
        cut(body, size, |chunk| assembler.line(chunk))
    };
    let whole = lines(usize::MAX);
    for size in CHUNK_SIZES {
        assert_eq!(lines(size), whole);
    }
    for (json, truncated) in whole.unwrap_or_default() {
        if let Ok(Line::Added(raw) | Line::Modified(raw) | Line::Delete(raw)) =
            Line::parse(&Raw { json, truncated }, "")
        {
            crate::store::Header::read(&raw.json);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"{"items": [{"a":"}\\"}, {"items":[{}]}], "kind":"List",
        "metadata":{"continue":"next","resourceVersion":"7"}}"#;

    #[test]
    fn items_may_come_before_the_metadata() {
        let (items, end) = split_page(PAGE.as_bytes(), 5).unwrap();
        assert_eq!(
            items,
            [
                (r#"{"a":"}\\"}"#.into(), false),
                (r#"{"items":[{}]}"#.into(), false)
            ]
        );
        assert_eq!(
            (&*end.resource_version, end.r#continue.as_deref()),
            ("7", Some("next"))
        );
    }

    #[test]
    fn a_page_that_is_cut_anywhere_is_refused() {
        for len in 0..PAGE.len() {
            assert!(split_page(&PAGE.as_bytes()[..len], 9).is_err(), "{len}");
        }
    }

    #[test]
    fn other_json_does_not_pass_for_an_empty_list() {
        let metadata = r#""metadata":{"resourceVersion":"7"}"#;
        assert!(split_page(format!(r#"{{{metadata},"items":null}}"#).as_bytes(), 9).is_ok());
        let array = r#"[{"resourceVersion":"7"},[]]"#.to_owned();
        for body in [
            "{}".to_owned(),
            array,
            format!("{{{metadata}}}"),
            format!(r#"{{{metadata},"items":[1]}}"#),
        ] {
            assert!(split_page(body.as_bytes(), 9).is_err(), "{body}");
        }
    }
}
