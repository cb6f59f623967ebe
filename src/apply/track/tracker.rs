//! Checks objects against their records, and marks them handled.

use std::{fmt, sync::Arc};

use kube::{Resource, core::ApiResource, discovery::Scope};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Edit, RecordProblem, Records,
    annotation::{Keys, RecordPlace},
    record::{DigestKey, TrackedState, Verdict},
    storage::Location,
    tracked_fields::{edits, tracked_fields},
};
use crate::{
    Cache, IntoPath, Path, PathError,
    apply::{
        Error,
        endpoint::{Name, scope_of},
        objects::{Cached, Objects, json_of},
    },
    syntax::path::Step,
};

/// The field manager that writes the annotation.
const MANAGER: &str = "kube-cache-tracker";

/// Tells whether the objects of one kind changed since they were last handled.
///
/// When you mark an object as handled, the tracker stores a short *record* of it, in the place that
/// [`storage`](Self::storage) names. A later check compares the object with that record. The
/// status, the metadata other than labels and annotations, ignored paths and the records themselves
/// do not count. Make one tracker at the start and share its clones.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// use kube_cache::apply::{Change, Records, Tracker};
///
/// let tracker = Tracker::new(&cache).storage(Records::digest("example.com/last-handled"));
/// let settings = cache.reader::<ConfigMap>()?.get("team-a", "settings")?.unwrap();
///
/// let check = tracker.check(&*settings).await?;
/// assert_eq!(check.change(), Change::Created);
/// // Act on `settings`, and then:
/// check.mark_handled().await?;
///
/// assert_eq!(tracker.check(&*settings).await?.change(), Change::Unchanged);
/// # Ok(()) });
/// ```
///
/// kubectl's last-applied annotation does not count either. The tracker goes by the value that you
/// pass to `check`, so what a transform or your type leaves out does not count.
///
/// # Records
///
/// A record names its format, and later releases will read it. If it is damaged or in a newer
/// format, the object counts as changed, and `Check::problem` and a warning say why. A record is
/// tied to the object's uid, so a copied or restored object counts as created.
///
/// A record can end up on another object, because Kubernetes copies a Deployment's annotations to
/// its ReplicaSet, and some tools mirror objects. A tracker that finds another object's record in
/// its annotation leaves it there. It writes its own to a second annotation whose name has the kind
/// added, such as `example.com/last-handled.replicaset`, and it reads both. A ReplicaSet's record
/// always goes into the second.
///
/// # With a controller
///
/// `mark_handled` writes to the object, which may trigger one more reconcile. The next check says
/// `Unchanged` and writes nothing, even if the cache is behind. The controller's predicate decides
/// whether that extra pass runs at all.
///
/// | the controller's predicate | after a mark in an annotation | after a mark in the status |
/// | --- | --- | --- |
/// | none | one more pass, which finds `Unchanged` | the same |
/// | annotations | one more pass | no pass |
/// | generation | no pass, except for Deployments, whose generation counts annotations | no pass |
/// | labels | no pass | no pass |
///
/// Predicates save passes while the process runs, and the tracker saves work across restarts. A
/// change that a predicate hides is found only on the next pass, so a generation predicate alone
/// does not suit a controller that acts on labels. An object that is being deleted counts as
/// changed.
pub struct Tracker<K> {
    objects: Arc<Objects>,
    records: Arc<Records<K>>,
    ignored: Vec<Result<Path, PathError>>,
    key: Option<Arc<[u8]>>,
}

/// How an object compares with the version that was last handled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It has never been handled.
    Created,
    /// It differs from what was last handled, is being deleted, or that cannot be told.
    Changed,
    /// It is as it was last handled.
    Unchanged,
}

impl<K: Resource<DynamicType = (), Scope: 'static>> Tracker<K> {
    /// Makes a tracker for `K`. Until you set its [`storage`](Self::storage), it records nothing,
    /// and every object counts as changed.
    pub fn new(cache: &Cache) -> Self {
        Self::dynamic(cache, &ApiResource::erase::<K>(&()), scope_of::<K>())
    }
}

impl<K> Tracker<K> {
    /// A tracker for a kind that is known only at run time, with storage off.
    pub fn dynamic(cache: &Cache, resource: &ApiResource, scope: Scope) -> Self {
        Self {
            objects: Arc::new(Objects::new(cache, resource.clone(), scope)),
            records: Arc::default(),
            ignored: Vec::new(),
            key: None,
        }
    }

    /// Where records are kept. Default: [`Records::off`].
    #[must_use]
    pub fn storage(mut self, records: Records<K>) -> Self {
        self.records = Arc::new(records);
        self
    }

    /// Changes at and under `path` do not count. If it does not parse, each check fails with
    /// [`Error::Path`].
    #[must_use]
    pub fn ignore(mut self, path: impl IntoPath) -> Self {
        self.ignored.push(path.into_path());
        self
    }

    /// Sets a secret key for the digest, so that someone who can read only a record cannot test
    /// guesses of the content against it. Secrets require a key. Use about 32 random bytes, the
    /// same at every start.
    #[must_use]
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().into());
        self
    }

    /// Compares `object` with its record. Pass the very version that you are about to handle.
    ///
    /// An annotation is read from the cache, or by a GET where the cache cannot tell.
    ///
    /// # Errors
    ///
    /// [`Error::KeyRequired`] if a Secret is tracked without a key, and [`Error::InvalidObject`] if
    /// `object` has no name or uid. [`Error::Refused`], [`Error::Request`] or [`Error::Store`] if
    /// the record cannot be fetched. A record that cannot be used is not an error: see
    /// [`Check::problem`].
    pub async fn check<'a>(&'a self, object: &'a K) -> Result<Check<'a, K>, Error>
    where
        K: Serialize,
    {
        let endpoint = &self.objects.endpoint;
        let (name, json) = endpoint.identify(object)?;
        let ignored = self
            .ignored
            .iter()
            .cloned()
            .collect::<Result<Vec<_>, _>>()?;
        let mut check = Check {
            tracker: self,
            object,
            change: Change::Changed,
            problem: None,
            diff: None,
            mark: None,
        };
        let key = self.key.as_deref().and_then(DigestKey::new);
        let uid = || {
            if key.is_none() && (self.key.is_some() || endpoint.is_secret()) {
                return Err(Error::KeyRequired);
            }
            let uid = json["metadata"]["uid"].as_str().map(str::to_owned);
            uid.ok_or_else(|| Error::invalid("it has no uid, so it is not from a server"))
        };
        let (uid, record, room, slot, keys) = match &self.records.0 {
            Location::Nowhere => return Ok(check),
            Location::Annotation { key, with_copy } => {
                let (uid, keys) = (uid()?, Keys::new(key, &endpoint.resource));
                let annotations = self.annotations(&name, &keys).await?;
                let annotations = annotations
                    .as_ref()
                    .unwrap_or(&json["metadata"]["annotations"]);
                let (record, slot) = keys.find(annotations, &uid);
                let room = if *with_copy {
                    slot.room_for_copy(annotations)
                } else {
                    0
                };
                (uid, record, room, Some(slot), Some(keys))
            }
            Location::Custom(store) => {
                let uid = uid()?;
                let record = store.fetch(object).await.map_err(Error::store)?;
                (uid, record, store.room_for_copy(), None, None)
            }
        };

        let is_being_deleted = !json["metadata"]["deletionTimestamp"].is_null();
        let own: Vec<_> = keys.iter().flat_map(Keys::both).collect();
        let tracked_fields = tracked_fields(json, &ignored, &own);
        let version = TrackedState::new(&uid, &tracked_fields, key.as_ref());
        match record.map(|record| version.judge(&record)) {
            None | Some(Ok(Verdict::Foreign)) => check.change = Change::Created,
            Some(Ok(Verdict::Same)) => {
                if !is_being_deleted {
                    check.change = Change::Unchanged;
                }
                return Ok(check);
            }
            Some(Ok(Verdict::Differs(copy))) => {
                // A diff holds values, and anyone who may annotate a Secret can plant a copy.
                let copy = copy.filter(|_| !endpoint.is_secret());
                check.diff = copy.map(|copy| edits(&copy, &tracked_fields));
            }
            Some(Err(problem)) => {
                let (kind, namespace) = (&endpoint.resource.kind, name.key.namespace());
                tracing::warn!(
                    kind,
                    namespace,
                    name = name.key.name(),
                    "{problem}; the object counts as changed"
                );
                check.problem = Some(problem);
            }
        }
        let room = if endpoint.is_secret() { 0 } else { room };
        check.mark = Some(Mark {
            name,
            uid,
            version,
            room,
            slot,
        });
        Ok(check)
    }

    /// Returns the object's newest annotations, or `None` if it is gone. Those of the checked
    /// object will not do, since it may be from before our last record was written.
    async fn annotations(&self, name: &Name, keys: &Keys) -> Result<Option<Value>, Error> {
        let paths = keys.both().map(|key| {
            let steps = ["metadata", "annotations", key].map(|step| Step::Key(step.to_owned()));
            Path::from_steps(steps.into())
        });
        let cached = match self.objects.cached(name) {
            Cached::Current(object) if paths.iter().all(|path| object.spares(path)) => {
                json_of(&object)
            }
            Cached::Absent => return Ok(None),
            _ => self.objects.body(name).await,
        };
        let object = match cached {
            Some(object) => Some(object),
            None => self.objects.fetch_metadata(name).await?,
        };
        Ok(object.map(|object| object["metadata"]["annotations"].clone()))
    }

    async fn annotate(&self, mark: &Mark, slot: &RecordPlace, record: &str) -> Result<(), Error> {
        // The uid keeps the record off another object that has taken the name.
        let patch = json!({"metadata": {"uid": mark.uid, "annotations": slot.patch(record)}});
        let (endpoint, in_doubt) = (&self.objects.endpoint, Default::default());
        let request = endpoint.merge(&mark.name, MANAGER, &patch, &in_doubt);
        match self
            .objects
            .write(&mark.name, Some(&patch), request, &in_doubt)
            .await
        {
            Ok(_) => self.objects.wait_for_writes(&mark.name).await,
            Err(error) if error.code() == Some(404) || error.is_replaced() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// The answer of [`Tracker::check`], for one version of one object.
#[must_use = "nothing is recorded until `mark_handled` is called"]
pub struct Check<'a, K> {
    tracker: &'a Tracker<K>,
    object: &'a K,
    change: Change,
    problem: Option<RecordProblem>,
    diff: Option<Vec<Edit>>,
    /// `None` if there is nothing to record.
    mark: Option<Mark>,
}

struct Mark {
    name: Name,
    uid: String,
    version: TrackedState,
    /// How many bytes a record with a copy may take.
    room: usize,
    /// `None` unless records are kept in an annotation.
    slot: Option<RecordPlace>,
}

impl<K> Check<'_, K> {
    /// Whether the object is new, changed or unchanged.
    pub fn change(&self) -> Change {
        self.change
    }

    /// What changed, if the object did and its record has a copy.
    pub fn diff(&self) -> Option<&[Edit]> {
        self.diff.as_deref()
    }

    /// Why the record could not be used, if that is so. It is also logged as a warning.
    pub fn problem(&self) -> Option<RecordProblem> {
        self.problem
    }

    /// Records the version that was checked, so a change since then is still found by the next
    /// check. Nothing is sent for an unchanged object, and one that is gone is no error.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`], [`Error::Request`] or [`Error::Store`] if the record cannot be written.
    pub async fn mark_handled(self) -> Result<(), Error> {
        let Some(mark) = &self.mark else {
            return Ok(());
        };
        let copy = mark.version.copy_record(mark.room);
        let digest = mark.version.digest_record();
        match (&self.tracker.records.0, &mark.slot) {
            (Location::Custom(store), _) => {
                let record = copy.unwrap_or(digest);
                store
                    .store(self.object, &record)
                    .await
                    .map_err(Error::store)
            }
            (_, None) => Ok(()),
            (_, Some(slot)) => {
                if let Some(copy) = copy {
                    // The copy may not fit after all, since other annotations may have grown and
                    // etcd limits the whole object. The digest alone is written then.
                    match self.tracker.annotate(mark, slot, &copy).await {
                        Err(error) if matches!(error.code(), Some(413 | 422 | 500)) => {}
                        result => return result,
                    }
                }
                self.tracker.annotate(mark, slot, &digest).await
            }
        }
    }
}

impl<K> Clone for Tracker<K> {
    fn clone(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            records: self.records.clone(),
            ignored: self.ignored.clone(),
            key: self.key.clone(),
        }
    }
}

impl<K> fmt::Debug for Tracker<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker")
            .field("kind", &self.objects.endpoint.resource.kind)
            .field("storage", &self.records)
            .field("ignored", &self.ignored)
            .finish_non_exhaustive()
    }
}

impl<K> fmt::Debug for Check<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check")
            .field("change", &self.change)
            .field("problem", &self.problem)
            .finish_non_exhaustive()
    }
}
