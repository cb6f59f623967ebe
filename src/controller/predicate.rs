//! Which updates are worth a reconcile.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{Object, cache::hooks::MetaField};

/// Picks the updates that trigger a reconcile; see [`Reader::when`](crate::Reader::when).
///
/// It is asked about updates only. An object that appears, goes, is recreated or resynced, or gets a
/// deletion timestamp, always triggers. So does a change of the finalizers of a primary object, which
/// kube's `finalizer` relies on.
///
/// The built-in predicates decode nothing, and go by what the server sent, whatever a transform did.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
/// // A change of the status alone does not trigger a reconcile.
/// let controller = Controller::new(pods.when(Predicate::generation().or(Predicate::labels())));
/// # Ok(()) });
/// ```
#[doc(alias("predicate_filter", "predicates", "WithEventFilter"))]
pub struct Predicate<K>(Vec<Test<K>>);

type Function<K> = dyn Fn(&Object<K>, &Object<K>) -> bool + Send + Sync;

enum Test<K> {
    Generation,
    Labels,
    Field(MetaField),
    Function(Box<Function<K>>),
}

impl<K> Predicate<K> {
    /// Passes an update that changes `metadata.generation`. For an object that has none, such as a
    /// ConfigMap, every update passes.
    #[doc(alias = "GenerationChangedPredicate")]
    pub fn generation() -> Self {
        Self(vec![Test::Generation])
    }

    /// Passes an update that changes the labels.
    #[doc(alias = "LabelChangedPredicate")]
    pub fn labels() -> Self {
        Self(vec![Test::Labels])
    }

    /// Passes an update that changes the annotations.
    #[doc(alias = "AnnotationChangedPredicate")]
    pub fn annotations() -> Self {
        Self::field(MetaField::Annotations)
    }

    /// Passes an update that changes the finalizers.
    pub fn finalizers() -> Self {
        Self::field(MetaField::Finalizers)
    }

    /// Passes an update if `passes(old, new)` returns `true`. If the function panics, the update
    /// passes too.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Service;
    /// # use kube_cache::{Object, controller::Predicate};
    /// let spec = |service: &Object<Service>| service.decode().ok().map(|own| own.spec.clone());
    /// let spec_changed = Predicate::function(move |old, new| spec(old) != spec(new));
    /// ```
    pub fn function(
        passes: impl Fn(&Object<K>, &Object<K>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(vec![Test::Function(Box::new(passes))])
    }

    /// Passes what either of the two passes.
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn field(field: MetaField) -> Self {
        Self(vec![Test::Field(field)])
    }

    pub(super) fn passes(&self, old: &Object<K>, new: &Object<K>) -> bool {
        // A new rule has changed how much of the object is cached, which its metadata need not
        // show.
        let reshaped = old.resource_version() == new.resource_version()
            || old.is_metadata_only() != new.is_metadata_only();
        if reshaped {
            return true;
        }
        let (Some(before), Some(after)) = (old.meta_digests(), new.meta_digests()) else {
            return true;
        };
        let changed = |field| before.get(field) != after.get(field);
        let passes = |test: &Test<K>| match test {
            Test::Generation => {
                changed(MetaField::Generation) || after.get(MetaField::Generation).is_none()
            }
            Test::Labels => old.labels().ne(new.labels()),
            Test::Field(field) => changed(*field),
            Test::Function(passes) => {
                catch_unwind(AssertUnwindSafe(|| passes(old, new))).unwrap_or(true)
            }
        };
        changed(MetaField::DeletionTimestamp) || self.0.iter().any(passes)
    }
}

impl<K> fmt::Debug for Predicate<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.iter().map(|test| match test {
            Test::Generation => "generation",
            Test::Labels => "labels",
            Test::Field(field) => field.name(),
            Test::Function(_) => "function",
        });
        f.debug_list().entries(names).finish()
    }
}
