//! A panic in a user's code fails its object or its branch, visibly, and nothing else.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube_cache::{
    Cache, Error, Index, Kind, Rule, Source, SourceEvent, SourceRequest, SourceStream, State,
    Storage, Target, Transform, WireFormat,
};
use serde::{Deserialize, Deserializer};

use super::{
    assert_alive, branch, config_map, in_both_formats, pass, put, speaking, synced, text,
    two_branches,
};
use crate::support::within;

in_both_formats! {
    in_a_transform
    in_an_index
    in_a_source
    in_a_type_that_is_decoded_on_arrival
}

const POISON: &str = "hunter2";

fn checked(object: &ConfigMap) -> String {
    let text = object.data.as_ref().unwrap()["text"].clone();
    assert!(text != POISON, "a user's code panics on {text}");
    text
}

#[track_caller]
fn assert_unusable<T: std::fmt::Debug>(read: kube_cache::Result<T>, name: &str) {
    let error = read.unwrap_err();
    assert!(
        matches!(&error, Error::Unusable { object, .. } if object.name() == name),
        "{error}"
    );
    assert!(!format!("{error} {error:?}").contains(POISON));
}

async fn in_a_transform(format: WireFormat) {
    let server = speaking(format);
    put(&server, "a", "listed", POISON);
    put(&server, "a", "watched", "fine");
    let transform = Transform::map(|object: ConfigMap| {
        checked(&object);
        object
    });
    let builder = two_branches().defaults(Rule::new().transform(transform));
    let (_cache, reader) = synced(builder, &server).await;
    assert_eq!(text(&reader, "a", "watched").unwrap(), "fine");
    put(&server, "a", "watched", POISON);
    assert_alive(&server, &reader, &["a", "b"]).await;

    assert_unusable(reader.get("a", "listed"), "listed");
    assert_unusable(reader.get("a", "watched"), "watched");
    assert_unusable(reader.list(), "listed");
    assert_eq!(reader.query().namespace("b").list().unwrap().len(), 1);

    put(&server, "a", "listed", "mended");
    server.remove("configmaps", "a", "watched");
    pass(1).await;
    assert_eq!(reader.list().unwrap().len(), 3);
}

async fn in_an_index(format: WireFormat) {
    let server = speaking(format);
    put(&server, "a", "bad", POISON);
    put(&server, "b", "good", "fine");
    let [early, late] = [(); 2].map(|()| Index::function(|object: &ConfigMap| [checked(object)]));
    let (_cache, reader) = synced(two_branches().index("configmaps", &early), &server).await;
    reader.add_index(&late);
    put(&server, "a", "worse", POISON);
    assert_alive(&server, &reader, &["a", "b"]).await;

    assert_eq!(text(&reader, "a", "bad").unwrap(), POISON);
    for index in [&early, &late] {
        let fine = || reader.query().by(index, "fine");
        assert_unusable(fine().count(), "bad");
        assert_eq!(fine().list_partial().unwrap().missing.len(), 2);
        assert_eq!(fine().namespace("b").count().unwrap(), 1);
    }
    put(&server, "a", "bad", "fine");
    server.remove("configmaps", "a", "worse");
    pass(1).await;
    assert_eq!(reader.query().by(&late, "fine").count().unwrap(), 2);
}

/// Panics in `open` the first time, and in its stream the second, after one full state.
struct Flaky(AtomicUsize);

impl Source for Flaky {
    fn open(&self, _: &SourceRequest) -> SourceStream {
        let attempt = self.0.fetch_add(1, Ordering::Relaxed);
        assert!(attempt != 0, "a source panics on {POISON}");
        let object = config_map("a", "own", &attempt.to_string()).to_string();
        let state = [
            SourceEvent::Init,
            SourceEvent::Apply(object.into()),
            SourceEvent::InitDone,
        ];
        let rest = stream::once(async move {
            pass(100).await;
            assert!(attempt != 1, "a stream panics on {POISON}");
            std::future::pending().await
        });
        stream::iter(state).map(Ok).chain(rest).boxed()
    }
}

async fn in_a_source(format: WireFormat) {
    let server = speaking(format);
    let builder = two_branches().source_for(Target::namespace("a"), Flaky(AtomicUsize::new(0)));
    let cache = builder.start(server.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    let reaches = async |state| {
        let mut changes = cache.health_changes();
        while branch(&cache, "a").state != state {
            within("health changes", changes.next()).await;
        }
        branch(&cache, "a")
            .failure
            .map(|failure| failure.to_string())
    };
    let panicked = Some("the source failed: it panicked".to_owned());

    assert_eq!(reaches(State::Failed).await, panicked);
    assert!(matches!(
        reader.get("a", "own"),
        Err(Error::NotSynced { .. })
    ));
    reaches(State::Ready).await;
    pass(50).await;
    assert_eq!(reaches(State::Stale).await, panicked);
    assert_eq!(text(&reader, "a", "own").unwrap(), "1");
    reaches(State::Ready).await;
    assert_eq!(text(&reader, "a", "own").unwrap(), "2");
    assert_alive(&server, &reader, &["b"]).await;
}

/// A ConfigMap whose `Deserialize` panics.
struct Touchy(ConfigMap);

impl<'de> Deserialize<'de> for Touchy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = ConfigMap::deserialize(deserializer)?;
        checked(&object);
        Ok(Self(object))
    }
}

impl kube::Resource for Touchy {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        "ConfigMap".into()
    }
    fn group(_: &()) -> Cow<'_, str> {
        "".into()
    }
    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }
    fn plural(_: &()) -> Cow<'_, str> {
        "configmaps".into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

/// Under `storage: decoded` it is the branch that decodes.
async fn in_a_type_that_is_decoded_on_arrival(format: WireFormat) {
    let server = speaking(format);
    put(&server, "a", "listed", POISON);
    let builder = Cache::builder()
        .defaults(Rule::new().storage(Storage::Decoded))
        .kind(Kind::<Touchy>::new());
    let (_cache, reader) = synced(builder, &server).await;
    put(&server, "a", "watched", POISON);
    assert_alive(&server, &reader, &["a"]).await;
}
