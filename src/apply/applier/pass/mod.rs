//! One call of an applier: what it reads, whether it writes, and what it learns for the next call.

mod write;

use std::time::Duration;

use kube::core::DynamicObject;
use serde::Serialize;
use serde_json::Value;

use super::{
    Applier,
    memos::{IdleApply, Memo},
};
use crate::{
    Object, Path,
    apply::{
        Applied, Comparison, Difference, Error, Outcome,
        compare::{
            CLAIM_FIELD, Intent, Part, added_owners, changes_string_data, name_of_owner, owner_of,
        },
        endpoint::Name,
        objects::{Cached, json_of, version_of},
    },
    cache::hooks::{Delays, Guard, Header, Verb},
    syntax::path::Step,
};

/// How many times a write is tried while other writers keep changing the object first.
pub(super) const ATTEMPTS: u8 = 8;
pub(super) const CONFLICTS: Delays = Delays {
    first: Duration::from_millis(1),
    longest: Duration::from_millis(100),
};

/// What the caller needs to be told.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Outcome,
    /// The whole object too, even if that takes a GET.
    Object,
}

/// The answer of a call, with the live object if that was found unchanged. Under [`Need::Object`]
/// the object is whole, and is missing only if there was a write.
pub(super) type Answer = (Applied, Option<Value>);

pub(super) struct Pass<'a> {
    applier: &'a Applier,
    pub(super) name: Name,
    intent: Intent<'a>,
    need: Need,
    /// Whether the applier itself has added a precondition to a write. If so, it must retry a
    /// conflict, and not pass it to the caller.
    is_guarded: bool,
    /// Whether a write takes fields from other managers.
    is_forced: bool,
    /// Whether the object was last seen not to exist.
    is_absent: bool,
    /// What this call has done, or may have done before an answer was lost, over all its attempts.
    outcome: Outcome,
    /// The differences that made it write.
    differences: Vec<Difference>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        applier: &'a Applier,
        part: Part,
        desired: &impl Serialize,
        need: Need,
    ) -> Result<Self, Error> {
        let (name, desired) = applier.objects.endpoint.identify(desired)?;
        let intent = Intent::new(desired, part, &applier.manager, &applier.ignore)?;
        let mut intent = intent.for_applier(applier.adopt, applier.take_over);
        if applier.status_endpoints.lock().get(&name.origin) == Some(&true) {
            intent.set_status_endpoint();
        }
        Ok(Self {
            applier,
            name,
            is_guarded: false,
            is_forced: false,
            intent,
            need,
            is_absent: false,
            outcome: Outcome::Unchanged,
            differences: Vec::new(),
        })
    }

    pub(super) async fn run(&mut self) -> Result<Answer, Error> {
        let (objects, mut attempts) = (&self.applier.objects, 0);
        let is_followed = objects.track(&self.name, self.intent.labels()).await;
        loop {
            attempts += 1;
            match self.attempt().await {
                Err(error) if attempts < ATTEMPTS && self.is_guarded && is_overtaken(&error) => {
                    tokio::time::sleep(CONFLICTS.after(attempts, fastrand::f64())).await;
                }
                result => {
                    if !is_followed {
                        objects.track_if_unwatched(&self.name);
                    }
                    return result.inspect(|(applied, _)| self.warn(applied));
                }
            }
        }
    }

    async fn attempt(&mut self) -> Result<Answer, Error> {
        let objects = &self.applier.objects;
        let idle = self.recall(|memo| memo.idle[self.intent.part as usize].clone());
        (self.is_guarded, self.is_forced) = (self.intent.is_guarded(), self.applier.force);
        let cached = match objects.cached(&self.name) {
            Cached::Current(object) => {
                match self.known_answer(idle.as_deref(), object.resource_version()) {
                    Some(applied) => return Ok((applied, None)),
                    None => match self.usable(&object) {
                        None => object.body().await.and_then(|body| self.usable(&body)),
                        usable => usable,
                    },
                }
            }
            Cached::Late(version) => match self.known_answer(idle.as_deref(), &version) {
                Some(applied) => return Ok((applied, None)),
                None => None,
            },
            Cached::Absent if !self.intent.has_preconditions() => return self.create().await,
            Cached::Absent | Cached::Unknown => None,
        };

        let is_fetched = cached.is_none();
        let live = match cached {
            None => objects.fetch_to_write(&self.name, self.intent.part).await?,
            cached => cached,
        };
        let Some(live) = live else {
            return self.create().await;
        };
        self.is_absent = false;
        if !self.intent.may_write(&live) {
            return Err(self.not_ours(&live));
        }
        self.intent.check_if_absent(&live)?;
        self.note_labelled(&live);

        if self.outcome == Outcome::Created && !self.intent.may_have_made(&live) {
            // The answer to our create was lost, and the object turns out to be someone else's
            // work.
            self.outcome = Outcome::Unchanged;
        }

        let residue = idle.and_then(|idle| idle.residue);
        let fits = self.intent.fits(&live);
        let is_idle = |comparison: &Comparison| {
            fits && (comparison.is_unchanged() || residue == Some(comparison.fingerprint))
        };
        let mut comparison = self.intent.against(&live)?;
        if !is_idle(&comparison) && self.intent.may_lose_status(&live) && self.has_status().await {
            self.intent.set_status_endpoint();
            comparison = self.intent.against(&live)?;
        }
        let is_explained = !is_idle(&comparison) && self.is_explained(&comparison).await;
        if !is_idle(&comparison) && !is_explained {
            // No retry mends a precondition of the caller's.
            self.is_guarded &= fits;
            return self.update(&live, comparison).await;
        }
        if self.outcome != Outcome::Unchanged {
            return Ok(self.finish(live, Some(comparison)).await);
        }
        if is_fetched || is_explained {
            self.learn(&live, &comparison);
        }
        Ok((Applied::unchanged(&comparison), Some(live)))
    }

    async fn create(&mut self) -> Result<Answer, Error> {
        // The server overlooks a resource version when an apply creates an object.
        if self.intent.part == Part::Object && self.intent.has_preconditions() {
            let object = self.applier.objects.endpoint.describe(&self.name);
            return Err(Error::Deleted { object });
        }
        self.is_absent = true;
        self.write(None).await
    }

    async fn update(&mut self, live: &Value, comparison: Comparison) -> Result<Answer, Error> {
        let endpoint = &self.applier.objects.endpoint;
        if let Some(field) = self.wiped(live) {
            let object = endpoint.describe(&self.name);
            return Err(Error::WouldWipe { object, field });
        }
        // The garbage collector takes an owner out of its orphans only after that owner's deletion
        // has begun. So this comes after `live` was read, whose version the write then requires.
        for reference in added_owners(&comparison.body, live) {
            let owner = endpoint.owner(&self.name, reference).await?;
            if owner.is_none_or(|owner| !owner["deletionTimestamp"].is_null()) {
                return Err(Error::OwnerDeleted {
                    object: endpoint.describe(&self.name),
                    owner: name_of_owner(reference),
                });
            }
        }
        let is_held_back =
            self.is_forced && !self.intent.may_force(live) && !self.has_labelled(live);
        self.is_forced &= !is_held_back;
        if is_held_back && changes_string_data(&comparison.body, live) {
            return Err(self.not_ours(live));
        }
        match self.write(Some((live, comparison))).await {
            Err(error) if is_held_back && is_field_conflict(&error) => Err(self.not_ours(live)),
            result => result,
        }
    }

    /// The pointer to a part of `live` that the write would wipe, if the desired object came from a
    /// reader that was not shown that part.
    fn wiped(&self, live: &Value) -> Option<String> {
        let desired = self.intent.as_read()?;
        let endpoint = &self.applier.objects.endpoint;
        let kind = (&*endpoint.resource.group, &*endpoint.resource.plural);
        let (text, is_status) = (desired.to_string(), self.intent.part == Part::Status);
        let parts: &[&[&str]] = if is_status { &[&["status"]] } else { &[&[]] };
        let (object, header) = (self.name.key.parts(), Header::read(text.as_bytes())?);
        let informers = endpoint.cache.informers_with_readers(kind).into_iter();
        let mut guards =
            informers.filter_map(|informer| Guard::new(&informer, object.0, &header, parts));
        guards.find_map(|guard| {
            guard.wiped(live, Verb::Apply(&self.applier.manager), desired, is_status)
        })
    }

    fn not_ours(&self, live: &Value) -> Error {
        Error::NotOurs {
            object: self.applier.objects.endpoint.describe(&self.name),
            owner: owner_of(live),
        }
    }

    /// Whether the kind's published schema shows all the differences to be the server's doing.
    async fn is_explained(&self, comparison: &Comparison) -> bool {
        let (applier, questions) = (self.applier, &comparison.questions);
        let endpoint = &applier.objects.endpoint;
        !questions.is_empty()
            && applier
                .schemas
                .explain(endpoint, &self.name, questions)
                .await
    }

    /// Returns the answer that the same apply got earlier, if the object was then at `version`.
    fn known_answer(&self, idle: Option<&IdleApply>, version: &str) -> Option<Applied> {
        let idle = idle.filter(|_| self.need == Need::Outcome)?;
        let is_same = *idle.version == *version && idle.intent == self.intent.fingerprint();
        (is_same && self.intent.allows_version(version)).then(|| idle.answer.clone())
    }

    /// Returns the cached object, if it has all that this call needs. One that fails the caller's
    /// preconditions is not used, since the cache may merely be behind.
    fn usable(&self, object: &Object<DynamicObject>) -> Option<Value> {
        let is_whole = || object.spares(&Path::from_steps(vec![Step::Any]));
        if self.need == Need::Object && !is_whole() {
            return None;
        }
        let live = json_of(object).filter(|live| self.intent.fits(live))?;
        let can_judge = self.intent.can_judge(&live, &|path| object.spares(path));
        can_judge.then_some(live)
    }

    /// Whether the kind has a status subresource. If the server does not say, it is taken to have none.
    async fn has_status(&self) -> bool {
        let known = &self.applier.status_endpoints;
        if let Some(known) = known.lock().get(&self.name.origin) {
            return *known;
        }
        let endpoint = &self.applier.objects.endpoint;
        let Ok(has_status) = endpoint.has_status(&self.name).await else {
            return false;
        };
        known.lock().insert(self.name.origin, has_status);
        has_status
    }

    fn recall<T>(&self, read: impl FnOnce(&Memo) -> Option<T>) -> Option<T> {
        self.applier.memos.lock().get(&self.name).and_then(read)
    }

    fn remember(&self, change: impl FnOnce(&mut Memo)) {
        let is_cached = |name: &Name| self.applier.objects.is_cached(name);
        change(self.applier.memos.lock().edit(&self.name, is_cached));
    }

    /// Whether we send only metadata, to an object that has had it before.
    fn has_labelled(&self, live: &Value) -> bool {
        let is_it = |memo: &Memo| Some(*memo.labelled.as_deref()? == live["metadata"]["uid"]);
        !self.intent.sends_content(live) && self.recall(is_it) == Some(true)
    }

    fn note_labelled(&self, live: &Value) {
        if self.intent.needs_memory_of(live) && !self.has_labelled(live) {
            self.remember(|memo| memo.labelled = live["metadata"]["uid"].as_str().map(Into::into));
        }
    }

    /// Remembers that this apply has nothing left to do to `live`, even if `comparison` still lists
    /// differences.
    fn learn(&self, live: &Value, comparison: &Comparison) {
        let idle = version_of(live).map(|version| IdleApply {
            version: version.into(),
            intent: self.intent.fingerprint(),
            answer: Applied::unchanged(comparison),
            residue: (!comparison.is_unchanged()).then_some(comparison.fingerprint),
        });
        self.remember(|memo| memo.idle[self.intent.part as usize] = idle.map(Box::new));
    }

    fn warn(&self, applied: &Applied) {
        let Applier {
            objects,
            warnings,
            ignore,
            ..
        } = self.applier;
        let kind = &objects.endpoint.resource.kind;
        warnings.of_typos(kind, &self.name, ignore, applied);
        if !applied.withheld.is_empty() {
            warnings.of_withheld(kind, &self.name, self.intent.fingerprint(), applied);
        }
    }
}

/// Whether the error says that a precondition failed, which a retry can mend. A conflict over the
/// ownership of fields is a 409 too, but would only come again.
fn is_overtaken(error: &Error) -> bool {
    (error.code() == Some(409) && !is_field_conflict(error)) || error.is_replaced()
}

/// Whether the server refused to take fields from other managers. A claim that another manager has
/// just made does not count, since the next attempt sees it and makes none.
fn is_field_conflict(error: &Error) -> bool {
    let mut causes = error.causes();
    causes.any(|cause| cause.reason == "FieldManagerConflict" && cause.field != CLAIM_FIELD)
}
