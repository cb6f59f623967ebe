//! Opens a watch, and reads its events.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    ListFilter,
    endpoint::{Endpoint, METADATA, WHOLE},
    http::{Connection, Patience, Response},
    line::Line,
    protobuf::Events,
    split::Assembler,
};
use crate::error::Failure;

impl Endpoint {
    /// A watch from a version, or without one a streaming list that turns into a watch. The server
    /// ends it after `seconds`.
    pub(crate) async fn watch(
        &self,
        filter: &ListFilter,
        from: Option<&str>,
        seconds: u64,
    ) -> Result<Watch, Failure> {
        let opened = Instant::now();
        let timeout = seconds.to_string();
        let mut parameters = vec![
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &*timeout),
        ];
        match from {
            Some(version) => parameters.push(("resourceVersion", version)),
            None => parameters.extend([
                ("sendInitialEvents", "true"),
                ("resourceVersionMatch", "NotOlderThan"),
            ]),
        }
        let accept = if self.metadata_only { METADATA } else { WHOLE };
        let accept = accept.header(self.offer.as_ref());
        let response = self
            .send(filter, &parameters, accept, Connection::Close)
            .await?;
        Ok(Watch {
            protobuf: self
                .agreed(&response)
                .map(|offer| Box::new(Events::new(offer))),
            response,
            // The event's type and brackets come on top of the object.
            lines: Assembler::new(self.limits.object_size + 64),
            due_to_end: opened + Duration::from_secs(seconds.saturating_sub(1)),
            drained_by: None,
            right: self.right(),
        })
    }
}

pub(crate) struct Watch {
    response: Response,
    lines: Assembler,
    /// Takes the place of `lines` if the watch is in protobuf.
    protobuf: Option<Box<Events>>,
    due_to_end: Instant,
    /// By when all must have been read that was on its way at the timeout.
    drained_by: Option<Instant>,
    right: String,
}

impl Watch {
    /// Whether it holds a grown buffer, which a new watch would not.
    pub(crate) fn is_bloated(&self) -> bool {
        self.response.was_long()
    }

    /// For how long it may yet be silent with no harm, if its connection's pings vouch for it.
    pub(crate) fn time_under_pings(&self) -> Duration {
        match self.response.is_http1 {
            true => Duration::ZERO,
            false => self.due_to_end.saturating_duration_since(Instant::now()),
        }
    }

    /// Whether it has been read for `grace` since its timeout. Its events are then older than that,
    /// since a proxy or a slow link holds them back, and there is no telling how much older.
    pub(crate) fn is_overdue(&mut self, grace: Duration) -> bool {
        let now = Instant::now();
        if self.drained_by.is_none() && now >= self.due_to_end {
            self.drained_by = now.checked_add(grace);
        }
        self.drained_by.is_some_and(|limit| now > limit)
    }

    /// The next event, or `None` if the watch ended at its timeout. Cancelling this call loses
    /// nothing.
    pub(crate) async fn next(&mut self, patience: Patience) -> Result<Option<Line>, Failure> {
        let is_between_events = if let Some(events) = &mut self.protobuf {
            match events
                .next(&mut self.response, patience, &self.right)
                .await?
            {
                Some(line) => return Ok(Some(line)),
                None => events.is_between_events(),
            }
        } else {
            while self
                .response
                .fill_event(patience, self.lines.is_empty())
                .await?
            {
                match self.lines.line(&mut self.response.chunk)? {
                    Some(line) if line.json.trim_ascii().is_empty() => {}
                    Some(line) => return Line::parse(&line, &self.right).map(Some),
                    None => {}
                }
            }
            self.lines.is_empty()
        };
        // A server that shuts down ends its watches cleanly too, but early.
        if is_between_events && Instant::now() >= self.due_to_end {
            return Ok(None);
        }
        Err(match is_between_events {
            true => Failure::ENDED_EARLY,
            false => Failure::connection("the watch ended in mid-event"),
        })
    }
}
