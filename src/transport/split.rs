//! Cuts a response into objects as its chunks arrive, holding one object at a time.

use bytes::{Buf, Bytes};
use serde::{Deserialize, de::IgnoredAny};

use crate::{error::Failure, syntax::json::Scanner};

/// The most bytes that a list may have apart from its items. A real one has about 200.
pub(super) const MAX_ENVELOPE: usize = 1 << 20;
/// An object this many times over the size limit is taken never to end.
const ENDLESS: usize = 8;
/// However low the limit, an object of a size that servers do send must not stop its branch.
const LEAST_ENDLESS: usize = 32 << 20;

/// The length past which an object is taken never to end.
pub(super) fn endless(limit: usize) -> usize {
    limit.saturating_mul(ENDLESS).max(LEAST_ENDLESS)
}

/// The text of one object.
#[derive(Clone)]
pub(crate) struct Raw {
    pub(crate) json: Bytes,
    /// It was over the size limit, and this is only its start.
    pub(crate) truncated: bool,
}

impl Raw {
    /// A copy to keep. The original keeps the whole of its connection's buffer alive.
    pub(crate) fn copied(&self) -> Self {
        Self {
            json: Bytes::copy_from_slice(&self.json),
            truncated: self.truncated,
        }
    }
}

impl From<Bytes> for Raw {
    fn from(json: Bytes) -> Self {
        Self {
            json,
            truncated: false,
        }
    }
}

/// Joins the pieces of one object or line, up to the limit.
pub(super) struct Assembler {
    start: Vec<u8>,
    len: usize,
    limit: usize,
}

impl Assembler {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            start: Vec::new(),
            len: 0,
            limit,
        }
    }

    /// Takes `chunk` up to `end`, or all of it if the end is not in it.
    fn take(&mut self, chunk: &mut Bytes, end: Option<usize>) -> Result<Option<Raw>, Failure> {
        let piece = chunk.split_to(end.unwrap_or(chunk.len()));
        if end.is_some() && self.len == 0 && piece.len() <= self.limit {
            return Ok(Some(piece.into()));
        }
        self.len += piece.len();
        if self.len > endless(self.limit) {
            let limit = self.limit;
            let what = format!("an object goes on far past the size limit of {limit} bytes");
            return Err(Failure::malformed(what));
        }
        self.start
            .extend_from_slice(&piece[..piece.len().min(self.limit - self.start.len())]);
        Ok(end.map(|_| Raw {
            json: std::mem::take(&mut self.start).into(),
            truncated: std::mem::take(&mut self.len) > self.limit,
        }))
    }

    /// The next line of a watch, or `None` once `chunk` is used up.
    pub(super) fn line(&mut self, chunk: &mut Bytes) -> Result<Option<Raw>, Failure> {
        let end = memchr::memchr(b'\n', chunk).map(|at| at + 1);
        self.take(chunk, end)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// Finds the items of one page of a list, whether they come before its metadata or after.
pub(super) struct PageSplitter {
    /// What is not an item, without white space.
    envelope: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaping: bool,
    in_items: bool,
    item: Option<Scanner>,
    assembler: Assembler,
}

#[derive(Deserialize)]
struct Envelope {
    metadata: serde_json::Map<String, serde_json::Value>,
    /// This member is required, or any JSON object would pass for an empty list.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<IgnoredAny>>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageEnd {
    /// Some aggregated APIs give no version.
    #[serde(default)]
    pub(super) resource_version: String,
    pub(super) r#continue: Option<String>,
    /// A server counts the remaining items only for a list without selectors.
    pub(super) remaining_item_count: Option<i64>,
}

impl PageEnd {
    /// What a [`Failure::Malformed`] says of a page whose end is missing.
    pub(super) const MISSING: &str = "a list ends before it is whole";

    pub(super) fn normalized(mut self) -> Self {
        // A watch from version 0 may start anywhere, so 0 counts as no version.
        if self.resource_version == "0" {
            self.resource_version.clear();
        }
        self
    }
}

impl PageSplitter {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            envelope: Vec::new(),
            depth: 0,
            in_string: false,
            escaping: false,
            in_items: false,
            item: None,
            assembler: Assembler::new(limit),
        }
    }

    /// The next item, or `None` once `chunk` is used up.
    pub(super) fn item(&mut self, chunk: &mut Bytes) -> Result<Option<Raw>, Failure> {
        while let Some(&byte) = chunk.first() {
            if self.item.is_none() && self.between_items() && byte == b'{' {
                self.item = Some(Scanner::default());
            }
            if let Some(scanner) = &mut self.item {
                let end = scanner.feed(chunk);
                self.item.take_if(|_| end.is_some());
                return self.assembler.take(chunk, end);
            }
            self.envelope_byte(byte);
            chunk.advance(1);
            if self.envelope.len() > MAX_ENVELOPE {
                return Err(Failure::malformed("a list has over 1 MiB beside its items"));
            }
        }
        Ok(None)
    }

    fn between_items(&self) -> bool {
        self.in_items && self.depth == 2 && !self.in_string
    }

    fn envelope_byte(&mut self, byte: u8) {
        match byte {
            _ if self.escaping => self.escaping = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaping = byte == b'\\',
            b',' if self.between_items() => return,
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == 2 {
                    self.in_items = byte == b'[' && self.envelope.ends_with(b"\"items\":");
                }
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ if byte.is_ascii_whitespace() => return,
            _ => {}
        }
        self.envelope.push(byte);
    }

    /// Checks, at the end of the body, that the page was whole.
    pub(super) fn finish(&self) -> Result<PageEnd, Failure> {
        let not_a_list = || Failure::malformed("it is not a list of objects");
        // Serde would also read a struct from an array.
        let is_object = self.envelope.starts_with(b"{");
        match serde_json::from_slice::<Envelope>(&self.envelope) {
            Ok(page) if is_object && page.items.as_ref().is_none_or(Vec::is_empty) => {
                let end = PageEnd::deserialize(serde_json::Value::Object(page.metadata));
                end.map(PageEnd::normalized).map_err(|_| not_a_list())
            }
            Err(error) if error.is_eof() => Err(Failure::malformed(PageEnd::MISSING)),
            _ => Err(not_a_list()),
        }
    }
}
