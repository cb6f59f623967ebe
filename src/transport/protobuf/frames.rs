//! Cuts a protobuf response into objects as its chunks arrive, holding one object at a time.
//!
//! An object that stands alone is [`MAGIC`] and an envelope, whose field 1 names the kind and whose
//! field 2 is the object. A list is such an object, with its metadata in field 1 and each item in a
//! field 2. A watch is a series of events, each behind its length in four bytes.

use bytes::{Buf, Bytes};

use super::{
    Unfit,
    kind::Kind,
    transcode::{Encoded, Transcoder},
    wire::{self, Value, bytes_or_empty},
};
use crate::transport::split::{MAX_ENVELOPE, PageEnd, endless};

pub(super) const MAGIC: &[u8; 4] = b"k8s\0";
/// The most bytes of a tag and a length.
const MAX_HEAD: usize = 11;
/// Enough for an event's type and an envelope.
const WRAPPING: usize = 4 << 10;

/// One item of a list, or one event of a watch.
#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) bytes: Bytes,
    /// The frame is far over the size limit, and only its start was kept.
    pub(super) is_cut: bool,
}

impl Frame {
    pub(super) fn item(&self) -> Encoded<'_> {
        Encoded {
            bytes: &self.bytes,
            is_cut: self.is_cut,
        }
    }

    /// The type of an event, and its object in an envelope.
    pub(super) fn event(&self) -> Result<(&[u8], Encoded<'_>), Unfit> {
        let is_cut = self.is_cut;
        let (name, bytes) = if is_cut {
            let mut rest = &*self.bytes;
            let name = wire::cut_field(&mut rest, 1)?;
            (
                name,
                wire::cut_field(&mut wire::cut_field(&mut rest, 2)?, 1)?,
            )
        } else {
            let [name, extension] = wire::fields(&self.bytes)?;
            let [object] = wire::fields(bytes_or_empty(extension)?)?;
            (bytes_or_empty(name)?, bytes_or_empty(object)?)
        };
        Ok((name, Encoded { bytes, is_cut }))
    }
}

/// Takes an object of this kind out of its envelope.
pub(super) fn unwrap(wrapped: Encoded<'_>, kind: Kind) -> Result<Encoded<'_>, Unfit> {
    let mut rest = wrapped.bytes.strip_prefix(MAGIC).ok_or(Unfit::Malformed)?;
    let (names, bytes) = if wrapped.is_cut {
        (
            wire::cut_field(&mut rest, 1)?,
            wire::cut_field(&mut rest, 2)?,
        )
    } else {
        let [names, object, encoding, media_type] = wire::fields(rest)?;
        if !encoding.into_iter().chain(media_type).all(Value::is_zero) {
            return Err(Unfit::Malformed);
        }
        (bytes_or_empty(names)?, bytes_or_empty(object)?)
    };
    check_kind(names, kind, "")?;
    Ok(Encoded { bytes, ..wrapped })
}

fn check_kind(names: &[u8], kind: Kind, suffix: &str) -> Result<(), Unfit> {
    let [api_version, name] = wire::fields(names)?;
    let name = bytes_or_empty(name)?.strip_suffix(suffix.as_bytes());
    let fits = name == Some(kind.name.as_bytes())
        && bytes_or_empty(api_version)? == kind.api_version.as_bytes();
    fits.then_some(()).ok_or(Unfit::OtherKind)
}

/// The few bytes that say how long a frame is, which may come in pieces too.
#[derive(Default)]
struct Head {
    bytes: [u8; MAX_HEAD],
    len: usize,
}

impl Head {
    /// Takes bytes from `chunk` until they are `whole`; `None` if it is used up before.
    fn take(&mut self, chunk: &mut Bytes, whole: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
        while self.len < MAX_HEAD && !whole(&self.bytes[..self.len]) {
            self.bytes[self.len] = chunk.try_get_u8().ok()?;
            self.len += 1;
        }
        Some(&self.bytes[..std::mem::take(&mut self.len)])
    }
}

/// Joins the pieces of one frame, up to a limit.
struct Body {
    start: Vec<u8>,
    missing: usize,
    /// How many of its bytes are kept.
    kept: usize,
    is_cut: bool,
}

impl Body {
    /// `limit` is on the JSON of an object. Its protobuf has the empty fields too, so it may be longer.
    fn of_object(len: u64, limit: usize) -> Result<Self, Unfit> {
        let len = usize::try_from(len)
            .ok()
            .filter(|len| *len <= endless(limit));
        Ok(Self::new(len.ok_or(Unfit::TooLarge)?, limit * 2 + WRAPPING))
    }

    fn of_envelope(len: u64) -> Result<Self, Unfit> {
        let len = usize::try_from(len).ok().filter(|len| *len <= MAX_ENVELOPE);
        Ok(Self::new(len.ok_or(Unfit::Malformed)?, MAX_ENVELOPE))
    }

    fn new(len: usize, most: usize) -> Self {
        Self {
            start: Vec::new(),
            missing: len,
            kept: len.min(most),
            is_cut: len > most,
        }
    }

    /// `None` if `chunk` is used up before the end.
    fn take(&mut self, chunk: &mut Bytes) -> Option<Frame> {
        let mut bytes = chunk.split_to(self.missing.min(chunk.len()));
        self.missing -= bytes.len();
        let room = self.kept - self.start.len();
        bytes.truncate(room);
        if self.missing > 0 || !self.start.is_empty() {
            self.start.reserve_exact(room);
            self.start.extend_from_slice(&bytes);
            if self.missing > 0 {
                return None;
            }
            bytes = std::mem::take(&mut self.start).into();
        }
        let is_cut = self.is_cut;
        Some(Frame { bytes, is_cut })
    }
}

/// Finds the events of a watch. Between two it holds nothing.
pub(super) struct EventSplitter {
    limit: usize,
    head: Head,
    body: Option<Body>,
}

impl EventSplitter {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Head::default(),
            body: None,
        }
    }

    /// The next event, or `None` once `chunk` is used up.
    pub(super) fn event(&mut self, chunk: &mut Bytes) -> Result<Option<Frame>, Unfit> {
        if self.body.is_none() {
            let Some(mut head) = self.head.take(chunk, |head| head.len() == 4) else {
                return Ok(None);
            };
            self.body = Some(Body::of_object(head.get_u32().into(), self.limit)?);
        }
        let frame = self.body.as_mut().and_then(|body| body.take(chunk));
        self.body.take_if(|_| frame.is_some());
        Ok(frame)
    }

    pub(super) fn is_between_events(&self) -> bool {
        self.head.len == 0 && self.body.is_none()
    }
}

/// The parts of a list, in the order in which they come.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Magic,
    Kind,
    /// The tag and length of the field that holds the list's metadata and items.
    List,
    Metadata,
    Item,
    /// The empty fields that end an envelope.
    Trailer,
}

/// Finds the items of one page of a list.
pub(super) struct ListSplitter {
    kind: Kind,
    limit: usize,
    /// The part that is being read, or comes next.
    part: Part,
    head: Head,
    body: Option<Body>,
    /// The bytes of the list that lie beyond the last head that was read, and its body.
    unread: u64,
    end: Option<PageEnd>,
}

impl ListSplitter {
    pub(super) fn new(kind: Kind, limit: usize) -> Self {
        Self {
            kind,
            limit,
            part: Part::Magic,
            head: Head::default(),
            body: None,
            unread: 0,
            end: None,
        }
    }

    /// The next item, or `None` once `chunk` is used up.
    pub(super) fn item(&mut self, chunk: &mut Bytes) -> Result<Option<Frame>, Unfit> {
        loop {
            let Some(body) = &mut self.body else {
                if self.read_head(chunk)? {
                    continue;
                }
                return Ok(None);
            };
            let Some(frame) = body.take(chunk) else {
                return Ok(None);
            };
            self.body = None;
            let next = if self.unread > 0 {
                Part::Item
            } else {
                Part::Trailer
            };
            match std::mem::replace(&mut self.part, next) {
                Part::Kind => {
                    check_kind(&frame.bytes, self.kind, "List")?;
                    self.part = Part::List;
                }
                Part::Metadata => self.end = Some(page_end(&frame)?),
                _ => return Ok(Some(frame)),
            }
        }
    }

    /// `false` if `chunk` is used up before the end of the head.
    fn read_head(&mut self, chunk: &mut Bytes) -> Result<bool, Unfit> {
        let is_whole = |head: &[u8]| match self.part {
            Part::Magic => head.len() == MAGIC.len(),
            _ => matches!(head, [_, .., ..0x80]),
        };
        let Some(head) = self.head.take(chunk, is_whole) else {
            return Ok(false);
        };
        if self.part == Part::Magic {
            self.part = Part::Kind;
            return (head == MAGIC).then_some(true).ok_or(Unfit::Malformed);
        }
        let mut rest = head;
        let (tag, len) = (wire::varint(&mut rest)?, wire::varint(&mut rest)?);
        if matches!(self.part, Part::Metadata | Part::Item) {
            let unread = self
                .unread
                .checked_sub(len.saturating_add(head.len() as u64));
            self.unread = unread.ok_or(Unfit::Malformed)?;
        }
        match (self.part, tag >> 3, len) {
            _ if tag & 7 != 2 => return Err(Unfit::Malformed),
            (Part::Kind | Part::Metadata, 1, _) => self.body = Some(Body::of_envelope(len)?),
            (Part::List, 2, 1..) => (self.part, self.unread) = (Part::Metadata, len),
            (Part::Item, 2, _) => self.body = Some(Body::of_object(len, self.limit)?),
            (Part::Trailer, 3 | 4, 0) => {}
            _ => return Err(Unfit::Malformed),
        }
        Ok(true)
    }

    /// Call it at the end of the body. `None` if the page was not whole.
    pub(super) fn finish(&mut self) -> Option<PageEnd> {
        let is_whole = self.part == Part::Trailer && self.head.len == 0;
        self.end.take().filter(|_| is_whole)
    }
}

fn page_end(frame: &Frame) -> Result<PageEnd, Unfit> {
    let transcoder = Transcoder {
        kind: Kind::LIST_METADATA,
        limit: MAX_ENVELOPE,
        release: None,
    };
    let json = transcoder.item(frame.item())?.json;
    let end = serde_json::from_slice(&json).map(PageEnd::normalized);
    end.or(Err(Unfit::Malformed))
}
