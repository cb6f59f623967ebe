//! Opens a feed's watches, and applies their events.

use std::time::Duration;

use futures::{
    StreamExt,
    future::{BoxFuture, OptionFuture, try_join_all},
    stream::FuturesUnordered,
};

use tokio::time::{Instant, sleep_until};

use super::Shell;
use crate::{
    error::Failure,
    feed::{Destination, Report, catch_up::Lack, machine::Outcome},
    store::Version,
    syntax::key::Key,
    transport::{Line, Patience, Watch},
};

/// An HTTP/1.1 connection keeps the buffer that a large object or a burst has made it grow. A watch
/// on such a connection is opened anew once it has been quiet for this long.
const QUIET: Duration = Duration::from_secs(10);

/// A server writes each event at once, so something on the way is holding back the rest of one that
/// takes this long. A brief watch ends sooner, and that empties a proxy's buffer.
const MID_EVENT: Duration = Duration::from_secs(7);

/// Once one watch of a feed has ended, the others get this long to bring what they have.
const LAST_CALL: Duration = Duration::from_secs(2);

pub(super) enum Heard {
    Line(Line),
    /// The watch has ended at its timeout, as it should.
    End,
    /// Nothing more has come, and the watch holds a large buffer.
    Bloat,
}

/// The number of a watch, and what it has brought.
type Numbered = (usize, Result<Heard, Failure>);

#[derive(Default)]
pub(super) struct Watches {
    lines: Option<FuturesUnordered<BoxFuture<'static, (Numbered, Watch)>>>,
    count: usize,
    patience: Duration,
    /// Silence counts only from their timeout on, if their connection has pings.
    relies_on_pings: bool,
    /// Whether new watches could resume from these ones' cursors, with no list.
    are_resumable: bool,
    /// If they were opened to catch up: what the feed lacked, and which of them have sent nothing.
    catch_up: Option<(Lack, Vec<bool>)>,
    /// When they count as ended, since one of them has.
    end_at: Option<Instant>,
}

impl Watches {
    fn new(
        watches: Vec<Watch>,
        (patience, relies_on_pings): (Duration, bool),
        are_resumable: bool,
        lack: Option<Lack>,
    ) -> Self {
        let mut all = Self {
            lines: Some(FuturesUnordered::new()),
            count: watches.len(),
            patience,
            relies_on_pings,
            are_resumable,
            catch_up: lack.map(|lack| (lack, vec![true; watches.len()])),
            end_at: None,
        };
        for (number, watch) in watches.into_iter().enumerate() {
            all.read(number, watch);
        }
        all
    }

    fn read(&mut self, number: usize, mut watch: Watch) {
        let sheds_buffer = self.are_resumable && watch.is_bloated() && QUIET < self.patience;
        let patience = Patience {
            between_events: match (sheds_buffer, self.relies_on_pings) {
                (true, _) => QUIET,
                (_, true) => self.patience.saturating_add(watch.time_under_pings()),
                _ => self.patience,
            },
            mid_event: MID_EVENT,
        };
        let is_overdue = watch.is_overdue(self.patience / 3);
        let next = async move {
            if is_overdue {
                return ((number, Err(Failure::timeout("the end of a watch"))), watch);
            }
            let heard = match watch.next(patience).await {
                Err(failure) if failure == Failure::SILENT_WATCH && sheds_buffer => {
                    Ok(Heard::Bloat)
                }
                line => line.map(|line| line.map_or(Heard::End, Heard::Line)),
            };
            ((number, heard), watch)
        };
        if let Some(lines) = &self.lines {
            lines.push(Box::pin(next));
        }
    }

    /// Waits for any of the watches to bring something. It never returns if none is open.
    /// Cancelling it loses nothing.
    pub(super) async fn next(&mut self) -> Numbered {
        while let Some(lines) = &mut self.lines {
            let end = OptionFuture::from(self.end_at.map(|at| Box::pin(sleep_until(at))));
            let (line, watch) = tokio::select! {
                biased;
                Some(next) = lines.next() => next,
                Some(()) = end => return (0, Ok(Heard::End)),
                else => break,
            };
            match (&line.1, &mut self.catch_up) {
                // As proof of having caught up, each has to come to its own end.
                (Ok(Heard::End), Some(_)) if !lines.is_empty() => continue,
                (Ok(Heard::End), None) if !lines.is_empty() => {
                    self.end_at.get_or_insert(Instant::now() + LAST_CALL);
                    continue;
                }
                (Ok(Heard::Line(_)), Some((_, silent))) => silent[line.0] = false,
                _ => {}
            }
            self.read(line.0, watch);
            return line;
        }
        std::future::pending().await
    }
}

impl<D: Destination> Shell<D> {
    pub(super) async fn open(&mut self, seconds: u64) -> Result<Outcome, Failure> {
        self.choose_exclusions();
        let filters = self.machine.exclusions.filters(&self.feed.key.spec);
        let (endpoint, cursors) = (self.endpoint(None), self.feed.progress(|p| p.cursors()));
        let from = |number: usize| cursors.get(number).map_or("", String::as_str);
        let each = filters.iter().enumerate();
        let watches =
            each.map(|(number, filter)| endpoint.watch(filter, Some(from(number)), seconds));
        self.follow(try_join_all(watches).await?, self.demand.lack);
        self.feed.group.note_sign_of_life();
        Ok(Outcome::Opened {
            watches: filters.len(),
        })
    }

    pub(super) fn follow(&mut self, watches: Vec<Watch>, lack: Option<Lack>) {
        // A quiet kind gets no bookmarks, and its branches must not all give their watches up at once.
        let patience = self.feed.group.context.limits.watch_silence;
        let patience = patience - (patience / 10).mul_f64(fastrand::f64());
        let are_resumable = self.feed.progress(|progress| progress.is_resumable())
            && self.feed.status(|status| status.unidentified == 0);
        self.watches = Watches::new(
            watches,
            (patience, self.demand.is_matched),
            are_resumable,
            lack,
        );
    }

    /// Takes the end of the watches, which may show that the feed has caught up.
    pub(super) fn note_end(&mut self) -> Outcome {
        if let Some((Lack::Proof(goal, moment), silent)) = self.watches.catch_up.take()
            && self
                .feed
                .progress(|progress| progress.has_reached(goal, &silent))
        {
            self.feed.note_reached(moment);
        }
        Outcome::WatchEnded
    }

    pub(super) async fn apply(&mut self, watch: usize, line: Line) -> Result<Outcome, Failure> {
        let (feed, is_alone) = (&self.feed, self.watches.count == 1);
        let heard = |is_bookmark, is_news| Outcome::Heard {
            watch,
            is_bookmark,
            is_news,
            is_behind: is_alone
                && feed.progress(|progress| progress.applied() < progress.reached()),
        };
        let (raw, deleted) = match line {
            Line::Added(raw) | Line::Modified(raw) => (raw, false),
            Line::Delete(raw) => (raw, true),
            Line::Bookmark { version, .. } if version.is_empty() => return Ok(heard(false, false)),
            Line::Bookmark { version, .. } => {
                let is_news =
                    feed.advance(None, |progress| progress.advance(watch, &version, true));
                return Ok(heard(true, is_news));
            }
        };
        let mut report = Report::read(&feed.kind, &raw, deleted)?;
        report.as_of = Version::parse(&report.header.version).filter(|_| self.watches.count > 1);
        let header = &report.header;
        let (namespace, name) = (&*header.namespace, &*header.name);
        if header.version.is_empty() && feed.progress(|progress| progress.is_resumable()) {
            return Err(Failure::malformed("an object has no resource version"));
        }
        if !deleted || feed.key.spec.labels.len() == 1 {
            self.destination.observe(feed, &report).await?;
        } else if self.destination.holds(feed.id, namespace, name)
            && !feed.progress(|progress| progress.has_passed(namespace, name, report.as_of))
        {
            self.deletes.add(Key::new(namespace, name), &raw);
            feed.progress(|progress| progress.hold());
        }
        feed.advance(Some(header), |progress| {
            progress.advance(watch, &header.version, false)
        });
        self.pace.after(&raw).await;
        Ok(heard(false, true))
    }
}
