//! One call of an applier: what it reads, whether it writes, and what it learns for the next call.

use std::time::Duration;

use kube::{api::PatchParams, core::DynamicObject};
use serde::Serialize;
use serde_json::{Value, json};

use super::Applier;
use crate::{
    apply::{
        Applied, Comparison, Difference, Error, Fingerprint, Outcome, Reason,
        compare::{Intent, Part, owner_of},
        endpoint::Name,
        objects::{Sight, json_of, version_of},
    },
    path::{Path, Step},
    read::Object,
};

/// How often a write is tried while others keep getting in before it.
const ATTEMPTS: u32 = 8;

/// What the server taught us about an object and about its status.
#[derive(Default)]
pub(super) struct Lessons([Option<Box<Lesson>>; 2]);

#[derive(Clone)]
struct Lesson {
    /// At this version of the object, this intent changes nothing, and gets this answer.
    version: Box<str>,
    intent: Fingerprint,
    answer: Applied,
    /// The differences that were still there after our write, and so are no reason for another.
    residue: Option<Fingerprint>,
}

/// What the caller needs to be told.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Outcome,
    /// The whole object too, even if that takes a GET.
    Object,
}

/// An answer, with the object that was found unchanged. Under [`Need::Object`], that is whole, and
/// missing only if there was a write.
pub(super) type Answer = (Applied, Option<Value>);

pub(super) struct Pass<'a> {
    applier: &'a Applier,
    pub(super) name: Name,
    intent: Intent<'a>,
    need: Need,
    /// Whether a write has had a precondition of our making, so that a conflict is ours to resolve.
    is_guarded: bool,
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
        let mut intent = intent.for_applier(applier.adopt);
        if applier.status_endpoints.lock().get(&name.origin) == Some(&true) {
            intent.set_status_endpoint();
        }
        Ok(Self {
            applier,
            name,
            is_guarded: intent.is_guarded(),
            intent,
            need,
        })
    }

    pub(super) async fn run(&mut self) -> Result<Answer, Error> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.attempt().await {
                Err(error) if attempts < ATTEMPTS && self.is_guarded && is_overtaken(&error) => {
                    let most = (1 << attempts) - 2;
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=most))).await;
                }
                result => return result.inspect(|(applied, _)| self.warn(applied)),
            }
        }
    }

    async fn attempt(&mut self) -> Result<Answer, Error> {
        let objects = &self.applier.objects;
        let lesson = self.lesson();
        let cached = match objects.sight(&self.name) {
            Sight::Current(object) => {
                match self.known_answer(lesson.as_deref(), object.resource_version()) {
                    Some(applied) => return Ok((applied, None)),
                    None => self.usable(&object),
                }
            }
            Sight::Late(version) => match self.known_answer(lesson.as_deref(), &version) {
                Some(applied) => return Ok((applied, None)),
                None => None,
            },
            Sight::Absent if !(self.intent.needs_live() && self.intent.has_version()) => {
                return self.write(None).await;
            }
            Sight::Absent | Sight::Blind => None,
        };

        let is_fetched = cached.is_none();
        let live = match cached {
            Some(live) => Some(live),
            None => match objects.fetch(&self.name, false).await {
                // Where the body does not depend on the live object, the right to patch is enough.
                Err(error) if error.code() == Some(403) && !self.intent.needs_live() => None,
                live => live?,
            },
        };
        let Some(live) = live else {
            return self.write(None).await;
        };
        if !self.intent.may_write(&live) {
            return Err(Error::NotOurs {
                object: objects.endpoint.describe(&self.name),
                owner: owner_of(&live),
            });
        }

        let residue = lesson.and_then(|lesson| lesson.residue);
        let fits = self.intent.fits(&live);
        let is_idle = |comparison: &Comparison| {
            fits && (comparison.is_unchanged() || residue == Some(comparison.fingerprint))
        };
        let mut comparison = self.intent.against(&live)?;
        if !is_idle(&comparison) && self.intent.may_lose_status(&live) && self.has_status().await {
            self.intent.set_status_endpoint();
            comparison = self.intent.against(&live)?;
        }
        if !is_idle(&comparison) {
            return self.write(Some((&live, comparison))).await;
        }
        if is_fetched {
            self.learn(&live, &comparison);
        }
        Ok((Applied::unchanged(&comparison), Some(live)))
    }

    /// The answer that this very call got when the object was at `version`.
    fn known_answer(&self, lesson: Option<&Lesson>, version: &str) -> Option<Applied> {
        let lesson = lesson.filter(|_| self.need == Need::Outcome)?;
        let is_same = *lesson.version == *version && lesson.intent == self.intent.fingerprint();
        (is_same && self.intent.allows_version(version)).then(|| lesson.answer.clone())
    }

    /// The cached object, if it has all that this call needs. A precondition that it does not meet
    /// may only show that the cache is behind.
    fn usable(&self, object: &Object<DynamicObject>) -> Option<Value> {
        let is_whole = || object.is_intact(&Path::from_steps(vec![Step::Any]));
        if self.need == Need::Object && !is_whole() {
            return None;
        }
        let live = json_of(object).filter(|live| self.intent.fits(live))?;
        let can_judge = self.intent.can_judge(&live, &|path| object.is_intact(path));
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

    /// `before` is the live object with its comparison, if it was seen.
    async fn write(&mut self, before: Option<(&Value, Comparison)>) -> Result<Answer, Error> {
        let (body, mut differences) = match before {
            Some((live, comparison)) => self.take_over(live, comparison).await?,
            None => (self.intent.for_create()?, Vec::new()),
        };
        let (is_new, mut written) = self.send(&body).await?;
        let mut after = self.intent.against(&written).ok();
        let is_left =
            |after: &mut Comparison| self.intent.fits(&written) && needs_more(&differences, after);
        if let Some(rest) = after.take_if(is_left) {
            let (body, more) = self.take_over(&written, rest).await?;
            differences.extend(more);
            (_, written) = self.send(&body).await?;
            after = self.intent.against(&written).ok();
        }
        if let Some(after) = &after {
            self.learn(&written, after);
        }
        self.applier.objects.wait_for(&self.name, &written).await;
        let applied = Applied {
            outcome: if is_new {
                Outcome::Created
            } else {
                Outcome::Patched
            },
            differences: if is_new { Vec::new() } else { differences },
            unmatched: self.intent.unmatched(&written),
            withheld: after.map(|after| after.withheld).unwrap_or_default(),
            written: Some(written),
        };
        Ok((applied, None))
    }

    /// Whether the object was created, and the object.
    async fn send(&self, body: &Value) -> Result<(bool, Value), Error> {
        let (objects, name) = (&self.applier.objects, &self.name);
        let mut params = PatchParams::apply(&self.applier.manager);
        params.force = self.applier.force;
        let request = objects
            .endpoint
            .apply(name, self.intent.part, &params, body);
        objects.write(name, request).await
    }

    /// Writes the `managedFields` that the comparison has assumed, if they are not the live ones.
    /// Gives the body to apply after that, and why.
    async fn take_over(
        &mut self,
        live: &Value,
        comparison: Comparison,
    ) -> Result<(Value, Vec<Difference>), Error> {
        let (mut body, differences) = (comparison.body, comparison.differences);
        let Some(managed_fields) = comparison.managed_fields else {
            return Ok((body, differences));
        };
        let patch = json!({"metadata": {
            "resourceVersion": version_of(live),
            "managedFields": managed_fields,
        }});
        self.is_guarded |= !self.intent.has_version();
        let (objects, name) = (&self.applier.objects, &self.name);
        let request = objects.endpoint.merge(name, &self.applier.manager, &patch);
        match objects.write(name, request).await {
            Ok((_, written)) => {
                if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
                    *version = written["metadata"]["resourceVersion"].clone();
                }
            }
            // The right to write a status does not include the right to write `managedFields`.
            Err(error) if error.code() == Some(403) && self.intent.part == Part::Status => {
                tracing::warn!(
                    kind = objects.endpoint.resource.kind,
                    namespace = name.namespace.as_deref(),
                    name = &*name.name,
                    "status fields that this manager wrote by an update cannot be removed without \
                     the right to patch the object itself"
                );
            }
            Err(error) => return Err(error),
        }
        Ok((body, differences))
    }

    fn lesson(&self) -> Option<Box<Lesson>> {
        let notes = self.applier.objects.notes();
        notes.get(&self.name)?.extra.0[self.intent.part as usize].clone()
    }

    /// Notes that the intent has nothing left to do to `live`, whatever `comparison` still lists.
    fn learn(&self, live: &Value, comparison: &Comparison) {
        let lesson = version_of(live).map(|version| Lesson {
            version: version.into(),
            intent: self.intent.fingerprint(),
            answer: Applied::unchanged(comparison),
            residue: (!comparison.is_unchanged()).then_some(comparison.fingerprint),
        });
        if let Some(lessons) = self.applier.objects.notes().extra(&self.name) {
            lessons.0[self.intent.part as usize] = lesson.map(Box::new);
        }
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

/// Whether what is left `after` an apply that was sent for the reasons `before` is work for a second
/// one, and not the server's own doing.
fn needs_more(before: &[Difference], after: &Comparison) -> bool {
    // An object that was not seen may turn out to have fields to take over.
    let was_blind = before.is_empty() && after.managed_fields.is_some();
    // The server removes a keyed list together with its last element, even if it is sent as `[]`.
    let was_emptied = |left: &Difference| {
        let mut dropped = before.iter().filter(|d| d.reason() == Reason::Unwanted);
        let is_inside =
            |path: &Path| path != left.path() && path.steps().starts_with(left.path().steps());
        left.reason() == Reason::Value && dropped.any(|d| is_inside(d.path()))
    };
    was_blind || after.differences.iter().any(was_emptied)
}

/// Whether a precondition failed. A conflict over fields is 409 too, and would only come again.
fn is_overtaken(error: &Error) -> bool {
    let Error::Refused { status, .. } = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 409 && !causes.any(|cause| cause.reason == "FieldManagerConflict")
}
