//! A [`Reader`] of a fixed list of objects.

use std::{any::TypeId, borrow::Borrow, io, sync::Arc};

use futures::{StreamExt, stream};
use kube::{
    Client, Resource,
    client::Body,
    core::{ApiResource, ClusterResourceScope, DynamicResourceScope},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{strategy::set, value::text};
use crate::{
    config::{Config, Kind, Limits},
    feed::Context,
    informer::{Informer, follow_plan, ready},
    plan::Planner,
    read::Reader,
    syntax::kind::{KindName, ServedKind},
    transport::{Origin, Origins, Source, SourceEvent, SourceRequest, SourceStream, Target},
};

/// These methods need the feature `testing`.
impl<K> Reader<K>
where
    K: Resource<Scope: 'static> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// A reader of just these objects, for a unit test of a mapper or of other code that reads.
    ///
    /// It needs no server, and works with or without a tokio runtime. It is synced, covers all
    /// namespaces and never changes. Queries, indexes and views work as on a cache. An object of a
    /// namespaced kind that names no namespace is put into `default`, and of two with one name the
    /// later counts.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::ConfigMap;
    /// use kube_cache::Reader;
    ///
    /// let mut settings = ConfigMap::default();
    /// settings.metadata.namespace = Some("team-a".into());
    /// settings.metadata.name = Some("settings".into());
    ///
    /// let config_maps = Reader::<ConfigMap>::from_objects([settings]);
    /// assert!(config_maps.get("team-a", "settings")?.is_some());
    /// assert_eq!(config_maps.query().namespace("team-b").count()?, 0);
    /// # Ok::<(), kube_cache::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If an object has no name or does not serialize, since that is a mistake in the test.
    #[track_caller]
    pub fn from_objects(objects: impl IntoIterator<Item: Borrow<K>>) -> Self
    where
        K: Resource<DynamicType = ()>,
    {
        Self::from_objects_with(objects, &())
    }

    /// [`from_objects`](Self::from_objects) for a type whose kind is given at run time, such as
    /// `DynamicObject`. That kind is cluster-scoped if there are objects and none has a namespace.
    ///
    /// # Panics
    ///
    /// If an object has no name or does not serialize.
    #[track_caller]
    pub fn from_objects_with(
        objects: impl IntoIterator<Item: Borrow<K>>,
        dynamic_type: &K::DynamicType,
    ) -> Self {
        let resource = ApiResource::erase::<K>(dynamic_type);
        let mut all = Vec::new();
        for (index, object) in objects.into_iter().enumerate() {
            // The error is dropped, because serde's message may quote a Secret.
            let object = serde_json::to_value(object.borrow()).unwrap_or_default();
            let has_name = !text(&object["metadata"]["name"]).is_empty();
            assert!(
                has_name,
                "the {} at index {index} has no name, or does not serialize",
                resource.kind
            );
            all.push(object);
        }
        let has_namespace = |object: &Value| !text(&object["metadata"]["namespace"]).is_empty();
        let namespaced = match TypeId::of::<K::Scope>() {
            scope if scope == TypeId::of::<DynamicResourceScope>() => {
                all.is_empty() || all.iter().any(has_namespace)
            }
            scope => scope != TypeId::of::<ClusterResourceScope>(),
        };
        for object in &mut all {
            if !namespaced || !has_namespace(object) {
                set(
                    &mut object["metadata"],
                    "namespace",
                    namespaced.then_some("default").into(),
                );
            }
        }

        let api_version = resource.api_version.clone();
        let served = ServedKind {
            resource,
            namespaced,
            watchable: true,
            aliases: Vec::new(),
        };
        // The work needs a runtime of its own. The caller's thread may be inside one already, as in
        // an async test, and then must not block on another.
        let informer = std::thread::spawn(|| frozen_informer(served, Fixed(all))).join();
        let informer = informer.expect("an informer syncs from a fixed list");
        Self::primary(informer, !K::metadata_api(), api_version)
    }
}

struct Fixed(Vec<Value>);

impl Source for Fixed {
    fn open(&self, _: &SourceRequest) -> SourceStream {
        let mut events = vec![SourceEvent::Init];
        events.extend(
            self.0
                .iter()
                .map(|object| SourceEvent::Apply(object.to_string().into())),
        );
        events.push(SourceEvent::InitDone);
        stream::iter(events)
            .map(Ok)
            .chain(stream::pending())
            .boxed()
    }
}

/// Fills an informer as a cache would, so that reads behave the same. The runtime ends once the
/// objects are in.
fn frozen_informer(served: ServedKind, objects: Fixed) -> Arc<Informer> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    runtime.expect("a runtime starts").block_on(async {
        let (name, mut origins) = (KindName::from(&served.resource), Origins::default());
        let target = if served.namespaced {
            Target::other_namespaces()
        } else {
            Target::cluster_scoped()
        };
        origins.add(target, Origin::Custom(Arc::new(objects)));
        let context = Arc::new(Context::new(
            unconnected_client(),
            origins,
            Limits::default(),
        ));
        let informer = Informer::new(&context, None, &name, Some(&served), None);

        let planner = Planner::new(Config::new().kind(Kind::named(name)), &[Some(served)]);
        let followed =
            follow_plan(&informer, move || planner.plan_kind(0, None), 0, None, None).await;
        followed.expect("an informer follows the default plan");
        let synced = ready(&context, || Ok(vec![informer.clone()])).await;
        synced.expect("a fixed list does not fail");
        informer.freeze();
        informer
    })
}

fn unconnected_client() -> Client {
    let refuse = |_: http::Request<Body>| {
        std::future::ready(Err::<http::Response<Body>, _>(io::Error::from(
            io::ErrorKind::NotConnected,
        )))
    };
    Client::new(tower::service_fn(refuse), "default")
}
