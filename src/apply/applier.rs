//! Server-side apply that first asks the cache.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use kube::{Resource, api::PatchParams, core::ApiResource, discovery::Scope};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::{
    Applied, Comparison, Error, Fingerprint, Ignore, IgnoreRule, Outcome,
    compare::{Intent, Part},
    endpoint::{Name, scope_of},
    objects::{Objects, Sight, json_of, version_of},
};
use crate::cache::Cache;

/// How often a write is tried while others keep getting in before it.
const ATTEMPTS: u32 = 8;

/// The most rules that are watched for typos. Rules given per call could be without number.
const WATCHED_RULES: usize = 1024;

/// Applies objects of one kind, unless that would change nothing.
///
/// It remembers its last writes, so make one at the start and share its clones.
///
/// ```no_run
/// # use k8s_openapi::api::apps::v1::Deployment;
/// # use kube_cache::{Cache, apply::{Applier, Ignore}};
/// # async fn f(cache: Cache, web: Deployment) -> Result<(), Box<dyn std::error::Error>> {
/// let deployments = Applier::new::<Deployment>(&cache, "my-controller")
///     .ignore(Ignore::new().path("/spec/replicas".parse()?));
/// println!("{}", deployments.apply(&web).await?.outcome());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Applier {
    objects: Arc<Objects<Lessons>>,
    /// Those that have matched, or were warned of.
    seen_rules: Arc<Mutex<HashSet<IgnoreRule>>>,
    manager: Arc<str>,
    ignore: Ignore,
    force: bool,
}

/// What the server taught us about an object and about its status.
#[derive(Default)]
struct Lessons([Option<Box<Lesson>>; 2]);

#[derive(Clone)]
struct Lesson {
    /// At this version of the object, this intent changes nothing.
    version: Box<str>,
    intent: Fingerprint,
    unmatched: Box<[IgnoreRule]>,
    /// The differences that were still there after our write, and so are no reason for another.
    residue: Option<Fingerprint>,
}

impl Applier {
    /// An applier for `K` that writes as the field manager `manager`.
    pub fn new<K>(cache: &Cache, manager: &str) -> Self
    where
        K: Resource<DynamicType = (), Scope: 'static>,
    {
        Self::dynamic(
            cache,
            &ApiResource::erase::<K>(&()),
            scope_of::<K>(),
            manager,
        )
    }

    /// An applier for a kind that is known only at run time.
    pub fn dynamic(cache: &Cache, resource: &ApiResource, scope: Scope, manager: &str) -> Self {
        Self {
            objects: Arc::new(Objects::new(cache, resource.clone(), scope)),
            seen_rules: Arc::default(),
            manager: manager.into(),
            ignore: Ignore::new(),
            force: true,
        }
    }

    /// Adds rules. For one call only, add them to a clone: `applier.clone().ignore(..).apply(..)`.
    #[must_use]
    pub fn ignore(mut self, ignore: Ignore) -> Self {
        self.ignore = self.ignore.and(ignore);
        self
    }

    /// Whether to take fields from other managers, rather than fail with 409. Default: `true`.
    #[must_use]
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Applies `desired`, unless that would change nothing.
    ///
    /// `desired` is the kind's type, or anything else that serializes as a part of such an object.
    /// It needs a name, and a namespace if the kind has them. Where the cache cannot tell what the
    /// object holds, a GET comes first. A write waits up to a second for the cache to show it.
    ///
    /// # Errors
    ///
    /// If `desired` is not such an object, or a request fails.
    pub async fn apply(&self, desired: &impl Serialize) -> Result<Applied, Error> {
        self.run(Part::Object, desired).await
    }

    /// Like [`apply`](Self::apply), but applies the `status` of `desired` to the status subresource.
    ///
    /// # Errors
    ///
    /// As for [`apply`](Self::apply), and with 404 if the object does not exist.
    pub async fn apply_status(&self, desired: &impl Serialize) -> Result<Applied, Error> {
        self.run(Part::Status, desired).await
    }

    async fn run(&self, part: Part, desired: &impl Serialize) -> Result<Applied, Error> {
        let (name, desired) = self.objects.endpoint.identify(desired)?;
        let intent = Intent::new(desired, part, &self.manager, &self.ignore)?;
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.attempt(&name, &intent).await {
                Err(error)
                    if attempts < ATTEMPTS && intent.is_guarded() && is_overtaken(&error) =>
                {
                    let most = (1 << attempts) - 2;
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=most))).await;
                }
                result => return result.inspect(|applied| self.warn_of_typos(&name, applied)),
            }
        }
    }

    async fn attempt(&self, name: &Name, intent: &Intent<'_>) -> Result<Applied, Error> {
        let lesson = self.lesson(name, intent.part());
        let known_idle_at = |version: &str| {
            let lesson = lesson.as_ref()?;
            (*lesson.version == *version && lesson.intent == intent.fingerprint())
                .then(|| Applied::unchanged(lesson.unmatched.to_vec()))
        };
        let required = intent.carried_version();
        let cached = match self.objects.sight(name) {
            Sight::Current(object) => {
                if let Some(applied) = known_idle_at(object.resource_version()) {
                    return Ok(applied);
                }
                let fits = required.is_none_or(|version| version == object.resource_version());
                let live = json_of(&object).filter(|_| fits);
                live.filter(|live| intent.can_judge(live, &|path| object.is_intact(path)))
            }
            Sight::Late(version) => match known_idle_at(&version) {
                Some(applied) => return Ok(applied),
                None => None,
            },
            Sight::Absent if required.is_none() => return self.write(name, intent, None).await,
            Sight::Absent | Sight::Blind => None,
        };

        let is_fetched = cached.is_none();
        let live = match cached {
            Some(live) => Some(live),
            None => match self.objects.fetch(name, false).await {
                // Without rules, the right to patch is enough.
                Err(error) if error.code() == Some(403) && self.ignore.rules().is_empty() => None,
                live => live?,
            },
        };
        let Some(live) = live else {
            return self.write(name, intent, None).await;
        };
        let comparison = intent.against(&live)?;
        let residue = lesson.and_then(|lesson| lesson.residue);
        if !comparison.is_unchanged() && residue != Some(comparison.fingerprint) {
            return self.write(name, intent, Some(comparison)).await;
        }
        if is_fetched {
            self.learn(name, intent, &live, &comparison);
        }
        Ok(Applied::unchanged(comparison.unmatched))
    }

    async fn write(
        &self,
        name: &Name,
        intent: &Intent<'_>,
        before: Option<Comparison>,
    ) -> Result<Applied, Error> {
        let (body, differences) = match before {
            Some(comparison) => (comparison.body, comparison.differences),
            None => (intent.for_create()?, Vec::new()),
        };
        let mut params = PatchParams::apply(&self.manager);
        params.force = self.force;
        let request = self
            .objects
            .endpoint
            .apply(name, intent.part(), &params, &body);
        let (is_new, written) = self.objects.write(name, request).await?;
        if let Ok(after) = intent.against(&written) {
            self.learn(name, intent, &written, &after);
        }
        self.objects.wait_for(&written).await;
        Ok(Applied {
            outcome: if is_new {
                Outcome::Created
            } else {
                Outcome::Patched
            },
            differences: if is_new { Vec::new() } else { differences },
            unmatched: intent.unmatched(&written),
            written: Some(written),
        })
    }

    fn lesson(&self, name: &Name, part: Part) -> Option<Box<Lesson>> {
        self.objects.notes().get(name)?.extra.0[part as usize].clone()
    }

    /// Notes that `intent` has nothing left to do to `live`, whatever `comparison` still lists.
    fn learn(&self, name: &Name, intent: &Intent<'_>, live: &Value, comparison: &Comparison) {
        let lesson = version_of(live).map(|version| Lesson {
            version: version.into(),
            intent: intent.fingerprint(),
            unmatched: comparison.unmatched().into(),
            residue: (!comparison.is_unchanged()).then_some(comparison.fingerprint),
        });
        if let Some(lessons) = self.objects.notes().extra(name) {
            lessons.0[intent.part() as usize] = lesson.map(Box::new);
        }
    }

    fn warn_of_typos(&self, name: &Name, applied: &Applied) {
        for rule in self.ignore.rules() {
            let mut seen = self.seen_rules.lock();
            let is_new =
                seen.len() < WATCHED_RULES && !seen.contains(rule) && seen.insert(rule.clone());
            if is_new && applied.unmatched.contains(rule) {
                let (kind, namespace) = (
                    &self.objects.endpoint.resource.kind,
                    name.namespace.as_deref(),
                );
                tracing::warn!(
                    kind,
                    namespace,
                    name = &*name.name,
                    "the {rule} matches nothing"
                );
            }
        }
    }
}

/// Whether a precondition failed. A conflict over fields is 409 too, and would only come again.
fn is_overtaken(error: &Error) -> bool {
    let Error::Refused { status, .. } = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 409 && !causes.any(|cause| cause.reason == "FieldManagerConflict")
}

impl fmt::Debug for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applier")
            .field("kind", &self.objects.endpoint.resource.kind)
            .field("manager", &self.manager)
            .field("ignore", &self.ignore)
            .field("force", &self.force)
            .finish_non_exhaustive()
    }
}
