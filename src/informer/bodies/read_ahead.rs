//! Lists the bodies that are likely to be read next, once gets have cost as much as that list.
//!
//! Nothing tells how much of a kind will be read. A list at that point is never much worse than going
//! on with gets, and far better if the reads go on. It asks for what all the fetched objects have in
//! common, and what nobody then reads soon goes again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};

use super::store;
use crate::{
    error::Failure,
    feed::{Feed, FeedId, Pace, let_others_run},
    informer::Informer,
    store::{Entry, Header},
    syntax::{json, selector::LabelSelector},
    transport::ListFilter,
};

/// A request costs a server as much as this many small items of a list.
pub(super) const REQUEST: usize = 32;
/// So many bytes of an object cost as much as one item.
const ITEM_BYTES: usize = 4 << 10;
/// A kind of which fewer bodies have lately been fetched is not listed.
const LEAST_FETCHES: usize = 256;
/// A list must bring at least this many bodies that are missing.
const LEAST_GAIN: usize = 8;
/// A controller reads all its children, so a list of such objects is made this many times sooner.
const OWNED: usize = 4;
/// A list also takes memory and our own CPU for what nobody reads, which multiplies its price.
const WASTE: usize = 2;
/// A list is given up once it has brought this many times the expected bytes, and an object is
/// passed over if it is this many times larger than any that was asked for.
const SURPRISE: usize = 4;
/// The count begins anew after this many ticks without a fetch.
const PAUSE_TICKS: u16 = 6;
/// For how long a reader waits for a list that may bring its body.
const PATIENCE: Duration = Duration::from_secs(5);

/// A feed, and the kind of the objects' controlling owner, which is empty if they have none.
type Family = (FeedId, String);

#[derive(Default)]
pub(super) struct ReadAhead {
    bursts: HashMap<Family, Burst>,
    fetches: usize,
    idle_ticks: u16,
}

/// The recent fetches of one family.
#[derive(Clone)]
struct Burst {
    /// What all the objects have in common.
    namespace: Option<String>,
    labels: Vec<(String, String)>,
    fetches: usize,
    bytes: usize,
    largest: usize,
    /// The number of fetches that earlier lists have used up, and that at which to weigh another.
    spent: usize,
    due_at: usize,
    /// This channel closes when a list has been weighed, and if it was made, has ended. Its value says
    /// that it is being made.
    list: Option<watch::Receiver<bool>>,
}

impl ReadAhead {
    pub(super) fn tick(&mut self) {
        self.idle_ticks += 1;
        if self.idle_ticks > PAUSE_TICKS {
            *self = Self::default();
        }
    }
}

impl Burst {
    fn new(first: &Entry) -> Self {
        let labels = first.labels().filter(|(key, value)| {
            let selector = LabelSelector::of_labels([(*key, *value)]);
            selector
                .to_string()
                .parse()
                .is_ok_and(|parsed: LabelSelector| parsed == selector)
        });
        Self {
            namespace: Some(first.namespace().to_owned()).filter(|name| !name.is_empty()),
            labels: labels
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            fetches: 0,
            bytes: 0,
            largest: 0,
            spent: 0,
            due_at: 2,
            list: None,
        }
    }

    fn add(&mut self, body: &Entry) {
        self.namespace.take_if(|name| name != body.namespace());
        self.labels
            .retain(|(key, value)| body.label(key) == Some(value));
        self.fetches += 1;
        self.bytes += body.json_len();
        self.largest = self.largest.max(body.json_len());
    }

    fn covers(&self, entry: &Entry) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|name| name == entry.namespace())
            && self
                .labels
                .iter()
                .all(|(key, value)| entry.label(key) == Some(value))
    }

    fn running_list(&self) -> Option<&watch::Receiver<bool>> {
        self.list.as_ref().filter(|list| list.has_changed().is_ok())
    }

    /// How many gets cost as much as so many requests that list so many items.
    fn gets_worth(&self, requests: usize, items: usize) -> usize {
        let (bytes, request) = (self.bytes / self.fetches, REQUEST * ITEM_BYTES);
        let list = (requests * request).saturating_add(items.saturating_mul(ITEM_BYTES + bytes));
        list.div_ceil(request + bytes)
    }
}

fn owner_kind(entry: &Entry) -> String {
    let references = entry.owner_references().unwrap_or_default();
    let mut owners = json::children(&references).map_while(Result::ok);
    let controller = owners.find(|owner| json::member(owner.value, "controller") == Some(b"true"));
    let kind = controller.and_then(|owner| json::text(json::member(owner.value, "kind")?));
    kind.unwrap_or_default().into_owned()
}

/// Waits a little for a list that is under way, if that may bring the entry's body.
pub(super) async fn wait_for(informer: &Informer, entry: &Entry) {
    let feed =
        informer.read(|state| Some(state.routing.slot(entry.namespace()).served.as_ref()?.feed));
    let list = feed
        .map(|feed| (feed, owner_kind(entry)))
        .and_then(|family| {
            let read_ahead = informer.bodies.read_ahead.lock();
            let burst = read_ahead
                .bursts
                .get(&family)
                .filter(|burst| burst.covers(entry))?;
            burst.running_list().filter(|list| *list.borrow()).cloned()
        });
    if let Some(mut list) = list {
        drop(timeout(PATIENCE, list.wait_for(|_| false)).await);
    }
}

/// Counts a body that was fetched and kept, and starts a list if one may be due.
pub(super) fn note_fetch(informer: &Arc<Informer>, feed: &Arc<Feed>, body: &Entry) {
    let family = (feed.id, owner_kind(body));
    let mut read_ahead = informer.bodies.read_ahead.lock();
    (read_ahead.fetches, read_ahead.idle_ticks) = (read_ahead.fetches + 1, 0);
    let is_burst = read_ahead.fetches >= LEAST_FETCHES;
    let burst = (read_ahead.bursts.entry(family.clone())).or_insert_with(|| Burst::new(body));
    burst.add(body);
    if !is_burst || burst.fetches < burst.due_at || burst.running_list().is_some() {
        return;
    }
    let (is_listing, list) = watch::channel(false);
    burst.list = Some(list);
    let ahead = Ahead {
        informer: informer.clone(),
        feed: feed.clone(),
        burst: burst.clone(),
        family,
    };
    drop(read_ahead);
    informer.context().runtime.spawn(ahead.run(is_listing));
}

/// One list, from when it is weighed.
struct Ahead {
    informer: Arc<Informer>,
    feed: Arc<Feed>,
    family: Family,
    burst: Burst,
}

impl Ahead {
    async fn run(self, is_listing: watch::Sender<bool>) {
        let (Burst { fetches, spent, .. }, informer) = (&self.burst, &self.informer);
        let (items, missing) = self.count().await;
        let mut filters = ListFilter::all_of(&self.feed.key.spec, &[]);
        let common = self.burst.labels.iter();
        let common = LabelSelector::of_labels(common.map(|(key, value)| (&**key, &**value)));
        filters
            .iter_mut()
            .for_each(|filter| filter.labels = filter.labels.and(&common));
        let sooner = if self.family.1.is_empty() { 1 } else { OWNED };
        let price = (WASTE * self.burst.gets_worth(filters.len(), items)).div_ceil(sooner);

        let (spent, due_at) = if missing < LEAST_GAIN.max(price) {
            (*spent, 2 * fetches)
        } else if fetches - spent < price {
            (*spent, spent + price)
        } else {
            is_listing.send_replace(true);
            let limit = informer.context().limits.list_timeout;
            let list = async {
                let permit = informer.feeds.list_permit().await;
                permit.run(self.list(&filters, items)).await
            };
            let listed = tokio::select! {
                listed = timeout(limit, list) => listed.ok(),
                () = informer.closed() => return,
            };
            match listed {
                Some(Ok(true)) => (*fetches, fetches + 2),
                _ => (*fetches, SURPRISE * fetches),
            }
        };
        if let Some(burst) = informer
            .bodies
            .read_ahead
            .lock()
            .bursts
            .get_mut(&self.family)
        {
            (burst.spent, burst.due_at) = (spent.min(burst.fetches), due_at);
        }
    }

    fn is_missing(&self, entry: &Entry) -> bool {
        entry.may_have_body()
            && owner_kind(entry) == self.family.1
            && (self.informer.bodies.held.lock().peek(&entry.key(), entry)).is_none()
    }

    /// How many items the list would have, and how many of them are worth having.
    async fn count(&self) -> (usize, usize) {
        let namespace = self.burst.namespace.as_deref();
        let namespaces: Vec<_> = self.informer.read(|state| {
            let objects = state.table.objects();
            match namespace {
                Some(name) => objects.namespace(name).into_iter().cloned().collect(),
                None => objects.namespaces().map(|(_, own)| own.clone()).collect(),
            }
        });
        let (mut items, mut missing) = (0, 0);
        for (number, entry) in (1..).zip(namespaces.iter().flat_map(|objects| objects.iter())) {
            if self.burst.covers(entry) {
                items += 1;
                missing += usize::from(self.is_missing(entry));
            }
            if number % 512 == 0_usize {
                let_others_run().await;
            }
        }
        (items, missing)
    }

    /// Says whether it got to the end.
    async fn list(&self, filters: &[ListFilter], items: usize) -> Result<bool, Failure> {
        let (informer, burst) = (&self.informer, &self.burst);

        let client = informer.context().client_of(self.feed.key.origin);
        let endpoint = self
            .feed
            .endpoint(client, burst.namespace.as_deref(), false);
        let mut allowed =
            (burst.bytes / burst.fetches + ITEM_BYTES).saturating_mul(items * SURPRISE);
        let mut pace = Pace::default();
        for filter in filters {
            let mut list = endpoint.list(filter, None, true);
            while let Some(raw) = pace.read(list.next()).await? {
                allowed = allowed.saturating_sub(raw.json.len());
                let has_room =
                    store::has_room(informer) && informer.bodies.held.lock().has_room_ahead();
                if allowed == 0 || !has_room {
                    return Ok(false);
                }
                if raw.json.len() <= SURPRISE * burst.largest
                    && let Some(header) = Header::read(&raw.json)
                    && informer.is_fed_by(&header.namespace, self.feed.key.origin)
                    && let Some(entry) = informer.held((&header.namespace, &header.name))
                    && self.is_missing(&entry)
                    && let Some(body) = store::of_answer(informer, &header, &raw)
                {
                    informer.bodies.held.lock().expect_ahead(entry.key());
                    store::keep(informer, &entry.key(), &body);
                }
                pace.after(&raw).await;
            }
        }
        Ok(true)
    }
}
