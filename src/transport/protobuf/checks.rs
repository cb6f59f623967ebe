//! What must hold for the reader of protobuf on any input.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::{
    Unfit,
    frames::{EventSplitter, Frame, ListSplitter},
    kind::Kind,
    reader,
    transcode::Transcoder,
};
use crate::{
    store::Header,
    syntax::json::Scanner,
    transport::{Line, Raw, split::PageEnd},
};

const CHUNK_SIZES: [usize; 3] = [1, 7, 64];
/// Kinds that, between them, have every type of field.
pub(super) const KINDS: [(&str, &str); 6] = [
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("apps/v1", "StatefulSet"),
    ("events.k8s.io/v1", "Event"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

/// The JSON of each object, and whether it is truncated.
pub(super) type Objects = Vec<(Bytes, bool)>;

fn cut(
    body: &[u8],
    size: usize,
    mut next: impl FnMut(&mut Bytes) -> Result<Option<Frame>, Unfit>,
    transcode: impl Fn(&Frame) -> Result<Raw, Unfit>,
) -> Result<Objects, Unfit> {
    let mut objects = Vec::new();
    for mut chunk in body.chunks(size).map(Bytes::copy_from_slice) {
        while !chunk.is_empty() {
            if let Some(frame) = next(&mut chunk)? {
                let raw = transcode(&frame)?;
                objects.push((raw.json, raw.truncated));
            }
        }
    }
    Ok(objects)
}

/// Reads a page that comes in chunks of `size`.
pub(super) fn page(
    transcoder: Transcoder,
    body: &[u8],
    size: usize,
) -> Result<(Objects, Option<PageEnd>), Unfit> {
    let mut splitter = ListSplitter::new(transcoder.kind, transcoder.limit);
    let item = |frame: &Frame| transcoder.item(frame.item());
    let items = cut(body, size, |chunk| splitter.item(chunk), item)?;
    Ok((items, splitter.finish()))
}

/// Reads a watch that comes in chunks of `size`.
pub(super) fn watch(transcoder: Transcoder, body: &[u8], size: usize) -> Result<Objects, Unfit> {
    let mut splitter = EventSplitter::new(transcoder.limit);
    let event = |frame: &Frame| {
        let (name, object) = reader::event(&transcoder, frame)?;
        drop(Line::new(name, object.clone(), ""));
        Ok(object)
    };
    cut(body, size, |chunk| splitter.event(chunk), event)
}

/// Where chunks end makes no difference, and what comes out is one JSON object or is marked as cut.
pub(crate) fn responses(body: &[u8]) {
    let named = KINDS
        .into_iter()
        .filter(|(_, name)| memchr::memmem::find(body, name.as_bytes()).is_some());
    for (api_version, name) in named {
        for limit in [150, 1 << 20] {
            let transcoder = Transcoder {
                kind: Kind::find(api_version, name).expect("the table has the kind"),
                limit,
                release: Some(33),
            };
            let read = |size| (page(transcoder, body, size), watch(transcoder, body, size));
            let whole = read(usize::MAX);
            for size in CHUNK_SIZES {
                assert_eq!(read(size), whole);
            }
            let items = whole.0.unwrap_or_default().0;
            assert!(items.iter().all(|(json, _)| json.len() <= limit));
            for (json, truncated) in items.into_iter().chain(whole.1.unwrap_or_default()) {
                Header::read(&json);
                assert!(truncated || Scanner::default().feed(&json) == Some(json.len()));
                // Of a set of managed fields only the brackets and quotes are checked.
                let is_checked = !truncated && memchr::memmem::find(&json, b"fieldsV1").is_none();
                assert!(!is_checked || serde_json::from_slice::<IgnoredAny>(&json).is_ok());
            }
        }
    }
}
