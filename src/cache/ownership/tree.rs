//! The walk down from an object.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use kube::core::DynamicObject;

use super::Relative;
use crate::{
    cache::{Cache, kinds::not_cached},
    error::{Error, Result},
    informer::{Availability, Extent, Informer, InformerState, Shortfall},
    read::{
        Object, Partial,
        tracking::{Read, Until, track},
    },
    store::{Entry, Extractor, Unreadable},
    syntax::{key::Span, path::Path},
};

/// One object of a [`tree`](Object::tree).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Owned {
    /// How many owners are between it and the top of the tree, that one included.
    pub depth: usize,
    /// The object, still packed.
    pub object: Object<DynamicObject>,
}

/// The objects of one depth by uid, each with its place in the tree.
type Level = HashMap<String, usize>;

struct Walk<'a> {
    /// Where the objects of the tree can be.
    span: Span<'a>,
    sees_deleted: bool,
    by_owner: Extractor,
    /// Each object, with the places of those under it.
    nodes: Vec<(Relative, Vec<usize>)>,
    /// The hashes of their uids.
    seen: HashSet<u64>,
    missing: Vec<Error>,
}

/// One kind that a walk goes through.
struct Searched {
    informer: Arc<Informer>,
    /// What it lacks has been reported.
    has_gap: bool,
}

/// What has to be looked at, outside the lock, to find the children of a level in one kind.
#[derive(Default)]
struct Candidates {
    entries: Vec<Arc<Entry>>,
    /// How many objects the kind has, if no index has narrowed them down.
    unindexed: Option<usize>,
}

impl<K> Object<K> {
    /// The object and all that it owns, at any depth. Each follows its owner, and one that has several
    /// owners in the tree or is in a cycle comes once. The garbage collector would spare an object that
    /// also has an owner outside the tree.
    ///
    /// `missing` says where there may be more: the errors of each kind that cannot be read,
    /// [`Error::PartlyCached`] for one that is filtered, and [`Error::KindNotCached`] for each name
    /// that leaves kinds out, or for `*` unless the config has that pattern.
    ///
    /// It knows only the kinds that the cache has found, which for a pattern is [a little
    /// behind](crate::Kind#patterns) the server.
    ///
    /// A first call goes through the object's namespace. Once such calls have paid for an index of owners,
    /// the cost depends only on the size of the tree and on the number of kinds.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let tree = pods.lookup("team-a", "web")?.found().unwrap().tree()?;
    /// for owned in &tree.items {
    ///     println!("{}{} {}", "  ".repeat(owned.depth), owned.object.kind(), owned.object.name());
    /// }
    /// assert!(matches!(&tree.missing[..], [Error::KindNotCached { .. }]));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails as [`owners`](Self::owners) does.
    pub fn tree(&self) -> Result<Partial<Owned>> {
        let (cache, own) = (self.cache()?, self.reader.informer());
        track(|tracker| tracker.kinds(own));
        let span = Span::of(self.entry.namespace());
        let (informers, missing) = cache.kinds_for_tree(span);
        track(|tracker| tracker.follow_kinds(&informers, span.as_str()));
        let mut kinds = Vec::from_iter(informers.into_iter().map(|informer| Searched {
            informer,
            has_gap: false,
        }));
        let mut walk = Walk {
            span,
            sees_deleted: self.sees_deleted,
            by_owner: Extractor::Path(Path::owner_uids()),
            nodes: vec![(self.as_relative(), Vec::new())],
            seen: HashSet::from([self.entry.uid()]),
            missing,
        };
        let mut level = Level::from_iter(uid_of(self)?.map(|uid| (uid, 0)));
        while !level.is_empty() {
            let uids = Vec::from_iter(level.keys().map(String::as_str));
            track(|tracker| tracker.owned_by(own, self.entry.namespace(), &uids));
            let start = walk.nodes.len();
            kinds.iter_mut().for_each(|kind| walk.search(kind, &level));
            level.clear();
            for (place, (object, _)) in walk.nodes.iter().enumerate().skip(start) {
                match uid_of(object) {
                    Ok(uid) => level.extend(uid.map(|uid| (uid, place))),
                    Err(error) => walk.missing.push(error),
                }
            }
        }
        Ok(walk.depth_first())
    }
}

fn uid_of<K>(object: &Object<K>) -> Result<Option<String>> {
    let uid = object.value_at::<String>(Path::of_uid())?;
    Ok(uid.filter(|uid| !uid.is_empty()))
}

impl Cache {
    /// The informers that may have objects in the span, and an error for the kinds that are not cached.
    fn kinds_for_tree(&self, span: Span<'_>) -> (Vec<Arc<Informer>>, Vec<Error>) {
        let inputs = self.supervisor().inputs.lock();
        let kinds = (inputs.served()).filter(|(kind, _)| kind.namespaced || span == Span::All);
        let informers = kinds.map(|(_, informer)| informer.clone()).collect();
        let planner = inputs.planner.clone();
        drop(inputs);

        let mut missing = Vec::from_iter(
            planner
                .left_out()
                .iter()
                .map(|name| not_cached(&planner, name)),
        );
        let branches = self.supervisor().unavailable_groups();
        missing.extend((!branches.is_empty()).then_some(Error::NotSynced { branches }));
        (informers, missing)
    }
}

impl Walk<'_> {
    /// Adds the objects of one kind that those of `level` own.
    fn search(&mut self, kind: &mut Searched, level: &Level) {
        let (informer, start) = (&kind.informer, self.nodes.len());
        let (candidates, gaps) = informer.read(|state| {
            let gaps = (!kind.has_gap).then(|| self.gaps(state));
            (self.candidates(state, level), gaps.unwrap_or_default())
        });
        if !gaps.is_empty() {
            kind.has_gap = true;
            if !matches!(gaps[..], [Error::PartlyCached { .. }]) {
                track(|tracker| tracker.wait(informer, self.span.as_str(), Until::Readable));
            }
            self.missing.extend(gaps);
        }
        if let Some(total) = candidates.unindexed {
            informer.index_if_due(&self.by_owner, candidates.entries.len(), total);
        }
        for entry in candidates.entries {
            match entry.owner_uids() {
                Ok(uids) => self.adopt(
                    informer,
                    entry,
                    uids.iter().filter_map(|uid| level.get(uid)),
                ),
                Err(why) => self.note_unreadable(informer, &entry, why),
            }
        }
        // This holds a reconcile back while the kind is stale, which the kinds that have no part in the
        // tree must not do.
        if let Some((child, _)) = self.nodes.get(start) {
            track(|tracker| {
                tracker.read(informer, child.entry.namespace(), Read::Get(child.name()))
            });
        }
    }

    /// Puts an object under the first of its `owners` that it can be owned by.
    fn adopt<'a>(
        &mut self,
        kind: &Arc<Informer>,
        entry: Arc<Entry>,
        mut owners: impl Iterator<Item = &'a usize>,
    ) {
        let may_own = |place: &&usize| {
            let namespace = self.nodes[**place].0.namespace();
            namespace.is_none_or(|namespace| namespace == entry.namespace())
        };
        if let Some(&owner) = owners.find(may_own)
            && self.seen.insert(entry.uid())
        {
            let (object, place) = (self.nodes[0].0.relative(kind, entry), self.nodes.len());
            self.nodes.push((object, Vec::new()));
            self.nodes[owner].1.push(place);
        }
    }

    fn note_unreadable(&mut self, kind: &Informer, entry: &Entry, why: Unreadable) {
        if self.seen.insert(entry.uid()) {
            (self.missing).push(why.about(kind.object_name(entry.namespace(), entry.name())));
        }
    }

    /// Why a kind may have objects in the span that the table lacks.
    fn gaps(&self, state: &InformerState) -> Vec<Error> {
        let (errors, extent) = (state.errors(self.span), Extent::new(state, self.span));
        let is_whole = || {
            extent.takes_all(&Default::default(), &Default::default())
                && (self.span != Span::All || extent.check() != Err(Shortfall::Namespace))
        };
        match state.availability_of_kind() {
            Availability::NotInstalled => Vec::new(),
            _ if errors.is_empty() && !is_whole() => vec![Error::PartlyCached {
                kind: state.label(),
            }],
            _ => errors,
        }
    }

    fn candidates(&self, state: &InformerState, level: &Level) -> Candidates {
        let (table, span) = (state.table(), self.span);
        let count = match span {
            Span::All => table.objects().len(),
            Span::Namespace(name) => table.objects().count_in(name),
        };
        if count == 0 && !self.sees_deleted {
            return Candidates::default();
        }
        let mut found = Candidates::default();
        let is_readable = state.availability(span).serves_objects();
        let add = |entry: &Arc<Entry>| {
            let namespace = Span::of(entry.namespace());
            if (span == Span::All || span == namespace)
                && (is_readable || state.availability(namespace).serves_objects())
                && state.shows(entry, self.sees_deleted)
            {
                found.entries.push(entry.clone());
            }
        };
        if let Some(index) = table.index(&self.by_owner) {
            let owned = level.keys().flat_map(|uid| index.get(uid));
            owned.chain(index.failed()).for_each(add);
            found.entries.sort_by(|a, b| a.order().cmp(&b.order()));
            return found;
        }
        let deleted = self.sees_deleted.then(|| state.deleted_in(span, None));
        let deleted = deleted.into_iter().flatten();
        match span {
            Span::All => table.objects().iter().chain(deleted).for_each(add),
            Span::Namespace(name) => table
                .objects()
                .in_namespace(name)
                .chain(deleted)
                .for_each(add),
        }
        found.unindexed = Some(table.objects().len().max(found.entries.len()));
        found
    }

    fn depth_first(self) -> Partial<Owned> {
        let mut nodes = Vec::from_iter(self.nodes.into_iter().map(Some));
        let (mut items, mut stack) = (Vec::with_capacity(nodes.len()), vec![(0, 0)]);
        while let Some((place, depth)) = stack.pop()
            && let Some((object, children)) = nodes[place].take()
        {
            items.push(Owned { depth, object });
            stack.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
        }
        Partial::new(items, self.missing)
    }
}
