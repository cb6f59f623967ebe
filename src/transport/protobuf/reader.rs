//! Reads the items of a list and the events of a watch from a response in protobuf.

use tokio::time::Instant;

use super::{
    MAX_STATUS, Offer, Unfit,
    frames::{self, EventSplitter, Frame, ListSplitter},
    kind::Kind,
    transcode::Transcoder,
};
use crate::{
    error::Failure,
    transport::{Line, Patience, Raw, http::Response, split::PageEnd},
};

/// Transcodes the objects of one response.
struct Reader {
    offer: Offer,
    began: Instant,
    transcoder: Transcoder,
}

impl Reader {
    fn new(offer: &Offer) -> Self {
        Self {
            offer: offer.clone(),
            began: Instant::now(),
            transcoder: Transcoder {
                kind: offer.kind,
                limit: offer.limits.object_size,
                release: None,
            },
        }
    }

    /// Asks for the server's version only once an object depends on it, which most never do.
    async fn read<T>(
        &mut self,
        transcode: impl Fn(&Transcoder) -> Result<T, Unfit>,
    ) -> Result<T, Failure> {
        match transcode(&self.transcoder) {
            Err(Unfit::ReleaseUnknown) => {}
            outcome => return outcome.map_err(|reason| self.offer.withdraw(reason)),
        }
        // Boxed, so that an idle watch does not hold the space that a request needs.
        self.transcoder.release = Box::pin(self.offer.release(self.began)).await;
        transcode(&self.transcoder).map_err(|reason| self.offer.withdraw(reason))
    }
}

/// The items of one page.
pub(in crate::transport) struct Items {
    reader: Reader,
    splitter: ListSplitter,
}

impl Items {
    pub(in crate::transport) fn new(offer: &Offer) -> Self {
        Self {
            reader: Reader::new(offer),
            splitter: ListSplitter::new(offer.kind, offer.limits.object_size),
        }
    }

    /// The next item, or `None` once `chunk` is used up.
    pub(in crate::transport) async fn item(
        &mut self,
        chunk: &mut bytes::Bytes,
    ) -> Result<Option<Raw>, Failure> {
        let frame = self.splitter.item(chunk);
        let Some(frame) = frame.map_err(|reason| self.reader.offer.withdraw(reason))? else {
            return Ok(None);
        };
        let item = self.reader.read(|transcoder| transcoder.item(frame.item()));
        item.await.map(Some)
    }

    /// Checks, at the end of the body, that the page was whole.
    pub(in crate::transport) fn finish(&mut self) -> Result<PageEnd, Failure> {
        let end = self.splitter.finish();
        end.ok_or_else(|| Failure::malformed(PageEnd::MISSING))
    }
}

/// The events of one watch.
pub(in crate::transport) struct Events {
    reader: Reader,
    splitter: EventSplitter,
    /// The event that waits for the server's version.
    held: Option<Frame>,
}

impl Events {
    pub(in crate::transport) fn new(offer: &Offer) -> Self {
        Self {
            reader: Reader::new(offer),
            splitter: EventSplitter::new(offer.limits.object_size),
            held: None,
        }
    }

    /// The next event, or `None` at the end of the body. Cancelling this call loses nothing.
    pub(in crate::transport) async fn next(
        &mut self,
        response: &mut Response,
        patience: Patience,
        right: &str,
    ) -> Result<Option<Line>, Failure> {
        while self.held.is_none()
            && response
                .fill_event(patience, self.is_between_events())
                .await?
        {
            let frame = self.splitter.event(&mut response.chunk);
            self.held = frame.map_err(|reason| self.reader.offer.withdraw(reason))?;
        }
        let Some(frame) = &self.held else {
            return Ok(None);
        };
        let event = self.reader.read(|transcoder| event(transcoder, frame));
        let line = (event.await).and_then(|(name, object)| Line::new(name, object, right));
        self.held = None;
        line.map(Some)
    }

    pub(in crate::transport) fn is_between_events(&self) -> bool {
        self.splitter.is_between_events()
    }
}

/// The type of an event, and its object as JSON.
pub(super) fn event<'a>(
    transcoder: &Transcoder,
    frame: &'a Frame,
) -> Result<(&'a [u8], Raw), Unfit> {
    let (name, wrapped) = frame.event()?;
    // Errors and bookmarks are not stored, so neither the size limit nor the way an empty field is
    // written matters for them.
    let passing = |kind| Transcoder {
        kind,
        limit: MAX_STATUS,
        release: Some(u8::MAX),
    };
    let transcoder = match name {
        b"ERROR" => passing(Kind::STATUS),
        b"BOOKMARK" => passing(transcoder.kind),
        _ => *transcoder,
    };
    let object = frames::unwrap(wrapped, transcoder.kind)?;
    Ok((name, transcoder.object(object)?))
}
