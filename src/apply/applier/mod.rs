//! Server-side apply that first asks the cache.

mod memos;
mod pass;
mod prune;
mod schemas;
mod warnings;

use std::{collections::HashMap, fmt, sync::Arc};

use kube::{Resource, core::ApiResource, discovery::Scope};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::{
    memos::Memos,
    pass::{Need, Pass},
    schemas::Schemas,
    warnings::Warnings,
};
use super::{
    Applied, Error, Ignore, TakeOver, compare::Part, endpoint::scope_of, objects::Objects,
};
use crate::{Cache, syntax::json};

/// Writes objects of one kind by server-side apply, and sends nothing if that would change nothing.
///
/// It compares what you want with the cached object and its `managedFields`. It also remembers its
/// last writes, so make one at the start and share its clones. It keeps its cache running. The
/// manual's page on [writes](crate::guide::writes) shows how to use it, and [`apply`](Self::apply)
/// says how a write fails.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// use kube_cache::apply::{Applier, Outcome};
///
/// let config_maps = Applier::new::<ConfigMap>(&cache, "my-controller");
/// let desired = json!({
///     "metadata": {"namespace": "team-a", "name": "limits"},
///     "data": {"users": "10"},
/// });
/// assert_eq!(config_maps.apply(&desired).await?.outcome(), Outcome::Created);
///
/// server.take_requests();
/// assert_eq!(config_maps.apply(&desired).await?.outcome(), Outcome::Unchanged);
/// assert!(server.requests().is_empty());
/// # Ok(()) });
/// ```
///
/// # What counts as a change
///
/// The comparison follows the server's rules for merging. The server merges a *keyed* list, such as
/// `ports`, element by element. It replaces an *atomic* list or map as a whole, and one manager
/// owns all of it.
///
/// | not a change | a change |
/// | --- | --- |
/// | defaults, and the fields of other managers | a value of ours that someone changed or removed |
/// | the elements of others between ours, in a keyed list | another order of our elements, in any list |
/// | `0.5` for `500m`, where a built-in kind has a quantity | another spelling anywhere else, custom resources included |
/// | `stringData` that equals what is in `data` | an equal value that we do not own yet |
/// | `""`, `false`, `0`, `[]` and `{}` where the server drops them | a field that we own and no longer send |
/// | a default inside an atomic value: any in a custom resource's schema, and those in `fieldRef`, ports, `volumeClaimTemplates`, role subjects, webhook rules, device requests and more | any other field inside an atomic value that we did not send |
/// | a `status` that you send with `apply`, for a built-in kind or a custom resource with a status subresource, since the server ignores it | a `status` on any other custom resource |
/// | the `rules` of an aggregated ClusterRole, which its controller writes | the `rules` of any other role |
///
/// For a custom resource, the applier learns the defaults from the server's OpenAPI document of
/// that group and version. It fetches that only when all the differences may be defaults, at most
/// once a minute. Every authenticated user may read it.
///
/// # The requests that it sends
///
/// | the cache | nothing differs | something differs |
/// | --- | --- | --- |
/// | holds all that the comparison reads | none | PATCH |
/// | knows that the object does not exist | | PATCH |
/// | has it [on demand](crate::guide::memory), or lacks only some of its metadata, such as `managedFields` | a GET, once for each object | that GET, PATCH |
/// | holds only its metadata, or a copy that a transform function changed, or one without a field that we send, own or ignore | a GET, once for each version of the object | GET, PATCH |
/// | has filtered it out, does not cover it, or has lost touch with the server | GET | GET, PATCH |
/// | has not yet seen our last write | none if the desired object is the same as last time; a GET if it differs, or after a create | GET, PATCH |
///
/// "Our last write" is any through an applier, a tracker or a cached client of this cache.
///
/// Without the right to `get`, an applier reads the object by a dry run of an empty patch. If you
/// send a custom resource with a `status` that nobody has written, the applier asks the discovery
/// API once whether the kind has a status subresource.
///
/// Appliers and trackers send each request with the client that the cache uses for the object's
/// kind and namespace, so they follow [`client_for`](crate::guide::reading). That also holds for an
/// object that is not cached.
///
/// They retry requests as the next table says. It holds for the [HTTP/2
/// client](crate::guide::connections), and for kube's own with `default_retry = false`. By default
/// kube's client repeats a request after a 429, 503 or 504 by itself, and the applier does not see
/// those answers. If they go on, the call ends at the response time-out, with an error that has no
/// code.
///
/// | a request meets | it is |
/// | --- | --- |
/// | no answer within `Limits::response_timeout`, 30 s by default | given up, though a write may have landed |
/// | 429, or a server error with a `Retry-After` | sent again with back-off, for up to a minute |
/// | a broken connection, 401, or a server error | sent again for up to 4 s |
/// | a 500 that blames the request, as for a misspelt field or an object that is too large | an error at once |
/// | any other refusal | an error at once |
///
/// If a write reached the server, or may have before the applier sent it again, the outcome is
/// `Created` or `Patched`, and never `Unchanged`. If you set a `resourceVersion` yourself,
/// repeating a write that had already succeeded fails with 409.
///
/// An applier remembers a name, a version and a few hashes for each object that it wrote or
/// fetched. Whenever the number of those objects has doubled, it forgets the ones that the cache
/// does not hold, except for the newest 4,096.
///
/// # Limits
///
/// - In a custom resource, the server may refuse with 422 an apply that empties a map, such as
///   `spec`, by sending `{}`. Leave the map out instead; a later apply may send it as `{}`. For
///   `status: {}` the applier takes these two steps itself.
/// - No apply removes a field that has no owner. A key that was dropped from `stringData` in an
///   apply without the applier is such a field, and so is all that was written while the object had
///   no `managedFields`.
/// - In `managedFields`, a map in a custom resource that we once sent as `{}` looks atomic. If we
///   then send exactly the defaults that filled it, we do not come to own them until the next
///   write.
/// - The server's error messages quote the values that it refuses. So for a Secret, most errors
///   give the code and the names of the fields, but not all of the message.
#[doc(alias("CreateOrUpdate", "CreateOrPatch", "ServerSideApply"))]
#[derive(Clone)]
pub struct Applier {
    objects: Arc<Objects>,
    memos: Arc<Mutex<Memos>>,
    warnings: Arc<Warnings>,
    /// Whether the kind has a status subresource, for each origin whose discovery was asked.
    status_endpoints: Arc<Mutex<HashMap<usize, bool>>>,
    schemas: Arc<Schemas>,
    manager: Arc<str>,
    ignore: Ignore,
    force: bool,
    adopt: Option<bool>,
    take_over: TakeOver,
}

impl Applier {
    /// Makes an applier for the kind of `K`. `manager` is its *field manager*: the name under which
    /// the server records the fields that it owns. Keep that name the same from release to release.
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
            memos: Arc::default(),
            warnings: Arc::default(),
            status_endpoints: Arc::default(),
            schemas: Arc::default(),
            manager: manager.into(),
            ignore: Ignore::new(),
            force: true,
            adopt: None,
            take_over: TakeOver::default(),
        }
    }

    /// Adds rules for values that are left to others. To use them for one call only, add them to a
    /// clone: `applier.clone().ignore(..).apply(..)`.
    #[must_use]
    pub fn ignore(mut self, ignore: Ignore) -> Self {
        self.ignore = self.ignore.and(ignore);
        self
    }

    /// Whether to take fields from other managers in an object that is [ours](Self::adopt), and in
    /// a status, rather than fail with 409. Default: `true`.
    #[doc(alias = "ForceOwnership")]
    #[must_use]
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Sets what becomes of an object that exists and is not ours. It has no bearing on a status.
    ///
    /// - `true`: it is written as if it were ours.
    /// - `false`: the apply fails with [`Error::NotOurs`].
    /// - By default, a desired object with owner references is treated as under `false`. One without
    ///   them may add to the object, as a label does. But until our field manager has written that
    ///   object, and more of it than metadata, an apply that would change a field of another manager fails in the same way.
    ///
    /// Whether an object is ours is decided by the first of these that applies:
    ///
    /// - If the live object has a controller, the desired object must name it among its owner
    ///   references.
    /// - If both objects have owner references, the live one must have the desired controller, or
    ///   one of the desired owners if none of them is a controller.
    /// - Otherwise our field manager must have written it, and more than its metadata if we send
    ///   more. An apply of nothing but a name is always allowed.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # use kube_cache::{Cache, apply::{Applier, Error}};
    /// # async fn f(cache: Cache, secret: Secret) -> Result<(), Error> {
    /// let secrets = Applier::new::<Secret>(&cache, "my-controller");
    /// match secrets.apply(&secret).await {
    ///     Err(error @ Error::NotOurs { .. }) => println!("the name is taken: {error}"),
    ///     result => println!("{}", result?.outcome()),
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// The server forgets a manager once others have changed every field that it sent. So that an
    /// object which we made stays ours then, each apply of it also sends an empty
    /// `metadata.generateName`. That shows in `managedFields`, and stores no value.
    ///
    /// When the other object goes and its name is free, `owns` does not trigger your reconcile,
    /// since you do not own that object. The next retry takes the name, and [tracked
    /// reads](crate::guide::controllers) do so at once.
    #[must_use]
    pub fn adopt(mut self, adopt: bool) -> Self {
        self.adopt = Some(adopt);
        self
    }

    /// Sets when the applier takes over the fields that its field manager wrote by a create, an
    /// update or a patch. The apply then removes those of them that it does not send. Default:
    /// [`TakeOver::Never`].
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # use kube_cache::{Cache, apply::{Applier, TakeOver}};
    /// # fn f(cache: Cache) {
    /// // An earlier version of this controller wrote its Secrets by create and update.
    /// let secrets = Applier::new::<Secret>(&cache, "my-controller").take_over(TakeOver::OnFirstApply);
    /// # }
    /// ```
    ///
    /// A take-over costs one more PATCH. Taking over fields of a status needs the right to `patch`
    /// the object itself. Without it, those fields stay and a warning is logged.
    #[must_use]
    pub fn take_over(mut self, take_over: TakeOver) -> Self {
        self.take_over = take_over;
        self
    }

    /// Applies `desired`, unless that would change nothing.
    ///
    /// `desired` is the kind's type, or anything else that serializes as a part of such an object.
    /// It needs a name, and a namespace if the kind has them. Where the cache cannot tell what the
    /// object holds, a GET comes first. A write waits up to a second for the cache to show it.
    ///
    /// What this manager applied before and does not send now is removed. What it wrote by a
    /// create, an update or a patch stays, unless you ask for a [`take_over`](Self::take_over).
    ///
    /// A Secret's `stringData` is sent as `data`, so a key that you drop goes. That also holds for
    /// the keys that the manager applied as `stringData` before.
    ///
    /// A `uid` or `resourceVersion` in the desired object is a precondition. If the live object has
    /// another, the apply fails with 409 or 422, even if all else is equal. If the object does not
    /// exist, it fails with `Error::Deleted`, whose code is 409.
    ///
    /// An apply of an object that came from a `Reader` fails with `Error::WouldWipe` if it would
    /// remove or overwrite what a rule or `without` hid from that reader.
    ///
    /// Before it adds an owner to an object that exists, the applier asks the server for that
    /// owner, which takes the right to `get` or `list` it. If the owner is gone or is being
    /// deleted, the apply fails with `Error::OwnerDeleted`. So the children stay after
    /// `kubectl delete --cascade=orphan`, even if a reconcile is still running.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidObject`] if `desired` is not such an object.
    /// - [`Error::NotOurs`] if the name is taken by [someone else's](Self::adopt) object.
    /// - [`Error::OwnerDeleted`] if it would add an owner that is gone or is being deleted.
    /// - [`Error::Deleted`] if `desired` has a uid or a resource version, and the object is gone.
    /// - [`Error::WouldWipe`] if `desired` came from a reader that was not shown all that we own.
    /// - [`Error::AmbiguousElement`], [`Error::NotAQuantity`] or [`Error::Unmatched`] from a rule.
    /// - [`Error::Refused`] or [`Error::Request`] if a request fails.
    pub async fn apply(&self, desired: &impl Serialize) -> Result<Applied, Error> {
        self.run(Part::Object, desired).await
    }

    /// Like [`apply`](Self::apply), but applies the `status` of `desired` to the status subresource.
    ///
    /// If `desired` has no `status`, that removes the status fields that the manager owns.
    ///
    /// # Errors
    ///
    /// As for [`apply`](Self::apply), and with 404 if the object does not exist.
    pub async fn apply_status(&self, desired: &impl Serialize) -> Result<Applied, Error> {
        self.run(Part::Status, desired).await
    }

    /// Like [`apply`](Self::apply), and also gives the resulting object, whether or not there was a
    /// write.
    ///
    /// An unchanged object comes from the cache if that holds all of it. If a rule strips or
    /// changes any part, or the cache has yet to see our last write, it takes a GET.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Service;
    /// # use kube_cache::apply::{Applier, Error};
    /// # async fn f(services: Applier, desired: Service) -> Result<(), Error> {
    /// let (applied, service): (_, Service) = services.apply_and_get(&desired).await?;
    /// let address = service.spec.and_then(|spec| spec.cluster_ip);
    /// println!("{} at {address:?}", applied.outcome());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`apply`](Self::apply), and [`Error::Decode`] if the object does not fit `K`.
    pub async fn apply_and_get<K: DeserializeOwned>(
        &self,
        desired: &impl Serialize,
    ) -> Result<(Applied, K), Error> {
        self.run_and_get(Part::Object, desired).await
    }

    /// [`apply_and_get`](Self::apply_and_get), for the status subresource.
    ///
    /// # Errors
    ///
    /// As for [`apply_status`](Self::apply_status), and [`Error::Decode`] if the object does not
    /// fit `K`.
    pub async fn apply_status_and_get<K: DeserializeOwned>(
        &self,
        desired: &impl Serialize,
    ) -> Result<(Applied, K), Error> {
        self.run_and_get(Part::Status, desired).await
    }

    async fn run(&self, part: Part, desired: &impl Serialize) -> Result<Applied, Error> {
        let mut pass = Pass::new(self, part, desired, Need::Outcome)?;
        Ok(pass.run().await?.0)
    }

    async fn run_and_get<K: DeserializeOwned>(
        &self,
        part: Part,
        desired: &impl Serialize,
    ) -> Result<(Applied, K), Error> {
        let mut pass = Pass::new(self, part, desired, Need::Object)?;
        let (applied, unchanged) = pass.run().await?;
        let object = applied.written().or(unchanged.as_ref());
        // Decoding from text names the field that does not fit, and quotes no value.
        let text = object.map(Value::to_string).unwrap_or_default();
        let object = json::decode(text.as_bytes()).map_err(|misfit| Error::Decode {
            object: self.objects.endpoint.describe(&pass.name),
            field: misfit.field,
            reason: misfit.reason,
        })?;
        Ok((applied, object))
    }
}

impl fmt::Debug for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applier")
            .field("kind", &self.objects.endpoint.resource.kind)
            .field("manager", &self.manager)
            .field("ignore", &self.ignore)
            .field("force", &self.force)
            .field("adopt", &self.adopt)
            .field("take_over", &self.take_over)
            .finish_non_exhaustive()
    }
}
