//! Which reconciles made the recent versions of a kind's objects. It has no I/O, lock or clock.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::BuildHasher,
    sync::Arc,
    time::Duration,
};

use kube::core::ApiResource;
use tokio::time::Instant;

use super::effect::Field;
use crate::{store::Version, syntax::key::Key};

/// For how long a version's author is remembered, unless the table has yet to show it.
const AUTHOR_LIFE: Duration = Duration::from_secs(30);
/// A fight is remembered through the longest pauses of both sides.
const FIGHT_LIFE: Duration = Duration::from_secs(11 * 60);
/// A write may be part of a fight if its reconcile is deeper than this.
const SHALLOW: u8 = 5;
/// An outside change may be an answer to our write if it comes this soon after it.
const PROMPT: Duration = Duration::from_secs(10);
const MOST_VERSIONS: usize = 1024;
const MOST_FIELDS: usize = 256;
/// An estimate of what is remembered of an object that was written once.
const OBJECT_BYTES: usize = 500;

/// A reconcile, as the maker of a version.
#[derive(Clone)]
pub(crate) struct Author {
    /// Its controller's primary kind. The address tells controllers apart.
    pub(crate) controller: Arc<ApiResource>,
    pub(crate) object: Key,
    /// How many writes of reconciles led up to it, one after the other.
    pub(crate) depth: u8,
}

/// Stands for all reconciles of one object by one controller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct AuthorId(u64);

impl AuthorId {
    pub(crate) fn new(controller: &Arc<ApiResource>, object: &Key) -> Self {
        let parts = (Arc::as_ptr(controller), object);
        Self(foldhash::quality::FixedState::default().hash_one(parts))
    }
}

impl Author {
    pub(crate) fn id(&self) -> AuthorId {
        AuthorId::new(&self.controller, &self.object)
    }
}

/// Who made a change.
pub(crate) enum Writer {
    Outside,
    /// Somebody outside, who seems to answer the writes of some reconciles, as on an earlier occasion.
    Rival {
        /// It has changed the very fields that they write.
        is_contested: bool,
        opponents: Arc<HashMap<AuthorId, Instant>>,
    },
    Reconcile {
        author: Author,
        /// The change has nothing of anybody else's.
        is_alone: bool,
    },
}

/// What one write has made of its object.
pub(super) struct Made {
    pub(super) author: Author,
    /// The version in the answer. It is `None` if the object is gone from the server.
    pub(super) version: Option<Version>,
    /// The uid, if the write takes the object out of the table.
    pub(super) removes: Option<u64>,
    /// The version since which nobody else has changed the object, if that is certain. The inner
    /// `None` is the time before it existed.
    pub(super) alone_since: Option<Option<Version>>,
    /// A later reconcile of its author may have read what it replaced.
    pub(super) is_disowned: bool,
}

/// A change of the table.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Put { old: Option<Version>, new: Version },
    Remove { uid: u64, last: Version },
}

struct Written {
    /// The oldest comes first.
    versions: VecDeque<(Made, Instant)>,
    /// The latest come first.
    fields: Vec<Field>,
    /// Whether the latest write changed more than metadata and status.
    has_written_content: bool,
    /// Each with when it last wrote.
    authors: Arc<HashMap<AuthorId, Instant>>,
    written_at: Instant,
    is_deep: bool,
    /// The fields that outsiders have changed, each with the version in which that was first seen.
    answers: HashMap<Field, Version>,
}

#[derive(Default)]
pub(super) struct Authors(HashMap<Key, Written>);

impl Authors {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len() * OBJECT_BYTES
    }

    pub(super) fn note(&mut self, key: Key, mut made: Made, fields: HashSet<Field>, now: Instant) {
        let written = self.0.entry(key).or_insert_with(|| Written {
            versions: VecDeque::with_capacity(1),
            fields: Vec::new(),
            has_written_content: false,
            authors: Arc::default(),
            written_at: now,
            is_deep: false,
            answers: HashMap::new(),
        });
        let id = made.author.id();
        written.is_deep |= made.author.depth > SHALLOW;
        let earlier = made.alone_since.flatten().and_then(|since| {
            let mut versions = written.versions.iter().rev();
            let (earlier, _) = versions.find(|(earlier, _)| earlier.version == Some(since))?;
            earlier
                .alone_since
                .filter(|_| earlier.author.id() == id && !earlier.is_disowned)
        });
        made.alone_since = earlier.or(made.alone_since);
        if written.versions.len() == MOST_VERSIONS {
            written.versions.pop_front();
        }
        written.versions.push_back((made, now));
        written.has_written_content = fields.iter().any(|field| field.is_content);
        written.fields.retain(|field| !fields.contains(field));
        written.fields.splice(..0, fields);
        written.fields.truncate(MOST_FIELDS);
        Arc::make_mut(&mut written.authors).insert(id, now);
        written.written_at = now;
    }

    pub(super) fn author_of(&self, key: &Key, step: Step) -> Option<Writer> {
        let versions = self.0.get(key)?.versions.iter().map(|(made, _)| made);
        let judge = |made: &Made| match step {
            Step::Put { old, new } => (made.version == Some(new))
                .then(|| old < Some(new) && made.alone_since.is_some_and(|since| since <= old)),
            Step::Remove { uid, last } => {
                let is_it = made.removes == Some(uid) && made.version.is_none_or(|own| last <= own);
                is_it.then_some(true)
            }
        };
        // A write that changed nothing may have been answered with the same version.
        let matching = versions.filter_map(|made| Some((judge(made)?, made)));
        let (is_alone, made) = matching.max_by_key(|(is_alone, _)| *is_alone)?;
        let author = made.author.clone();
        let is_alone = is_alone && !made.is_disowned;
        Some(Writer::Reconcile { author, is_alone })
    }

    /// Keeps the writes to an object so far from counting as their authors' alone.
    pub(super) fn disown(&mut self, key: &Key) {
        let versions = self
            .0
            .get_mut(key)
            .into_iter()
            .flat_map(|own| &mut own.versions);
        versions.for_each(|(made, _)| made.is_disowned = true);
    }

    pub(super) fn may_have_rival(&self, key: &Key, now: Instant) -> bool {
        (self.0.get(key)).is_some_and(|own| own.is_deep || now < own.written_at + PROMPT)
    }

    /// Judges a change of these fields that no reconcile has made.
    pub(super) fn outsider(
        &mut self,
        key: &Key,
        (version, fields): (Version, &HashSet<Field>),
        now: Instant,
    ) -> Writer {
        let Some(written) = self.0.get_mut(key) else {
            return Writer::Outside;
        };
        let mut is_known = !fields.is_empty();
        for field in fields {
            is_known &= written
                .answers
                .get(field)
                .is_some_and(|first| *first != version);
            if written.answers.len() < MOST_FIELDS {
                written.answers.entry(*field).or_insert(version);
            }
        }
        let is_contested = fields
            .iter()
            .any(|field| !field.is_in_list && written.fields.contains(field));
        // A new spec that follows our status is a new wish, however quickly it comes.
        let is_wish = fields.iter().any(|field| field.is_content) && !written.has_written_content;
        // A replica that is slowed down as we are answers late.
        match is_known && (is_contested || !is_wish && now < written.written_at + PROMPT) {
            true => Writer::Rival {
                is_contested,
                opponents: written.authors.clone(),
            },
            false => Writer::Outside,
        }
    }

    /// `is_late` says that the table has yet to show some write of an object.
    pub(super) fn sweep(&mut self, is_late: impl Fn(&Key) -> bool, now: Instant) {
        self.0.retain(|key, written| {
            if !is_late(key) {
                written.versions.retain(|(_, at)| now < *at + AUTHOR_LIFE);
                written.versions.shrink_to_fit();
            }
            Arc::make_mut(&mut written.authors).retain(|_, at| now < *at + FIGHT_LIFE);
            !written.versions.is_empty() || written.is_deep && now < written.written_at + FIGHT_LIFE
        });
        self.0.shrink_to(2 * self.0.len());
    }
}
