//! A `Reader` from a list of objects.

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube_cache::{Event, Index, Lookup, Reader, State};
use serde_json::json;

use crate::support::objects::{config_map, object, value_of};

fn three() -> [ConfigMap; 3] {
    [
        config_map("b/web", "app=web", "1"),
        config_map("a/web", "app=web", "2"),
        config_map("a/db", "app=db", "2"),
    ]
}

#[test]
fn it_answers_every_sort_of_read_without_a_runtime() {
    let reader = Reader::<ConfigMap>::from_objects(three());
    assert_eq!(*reader.get("b", "web").unwrap().unwrap(), three()[0]);
    assert!(matches!(reader.lookup("c", "web"), Ok(Lookup::Absent)));
    let names: Vec<_> = reader
        .list()
        .unwrap()
        .iter()
        .map(|o| o.name_any())
        .collect();
    assert_eq!(names, ["db", "web", "web"]);
    assert_eq!(
        reader
            .query()
            .namespace("a")
            .labels("app=web")
            .count()
            .unwrap(),
        1
    );

    let by_value = Index::function(|object: &ConfigMap| [value_of(object).to_owned()]);
    reader.add_index(&by_value);
    assert_eq!(reader.query().by(&by_value, "2").count().unwrap(), 2);
    let metadata = reader.metadata_view::<PartialObjectMeta<ConfigMap>>();
    assert_eq!(metadata.list().unwrap().len(), 3);
    assert!(reader.is_fresh("a"));
    assert_eq!(reader.health()[0].state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn it_works_inside_a_runtime_and_nothing_waits() {
    let reader = Reader::<ConfigMap>::from_objects(three().iter());
    reader.ready().await.unwrap();
    reader.refresh(None).await.unwrap();
    assert!(reader.get_live("a", "missing").await.unwrap().is_none());
    let events: Vec<_> = reader.subscribe().take(4).collect().await;
    assert!(
        events[..3]
            .iter()
            .all(|event| matches!(event, Event::Added(_)))
    );
    assert!(events[3].object().is_none());
}

#[test]
fn the_scope_comes_from_the_type_or_else_from_the_objects() {
    let nodes = Reader::<Node>::from_objects([object::<Node>("ignored/one", "", json!({}))]);
    assert!(nodes.get(None, "one").unwrap().is_some());

    let twice = [config_map("a", "", "1"), config_map("a", "", "2")];
    let placed = Reader::<ConfigMap>::from_objects(twice).get("default", "a");
    assert_eq!(value_of(&placed.unwrap().unwrap()), "2");

    let resource = ApiResource::erase::<Node>(&());
    let one = DynamicObject::new("one", &resource);
    for (objects, namespaced) in [
        (vec![one.clone()], false),
        (vec![one.within("a")], true),
        (vec![], true),
    ] {
        let reader = Reader::<DynamicObject>::from_objects_with(&objects, &resource);
        assert_eq!(
            (reader.is_namespaced(), reader.list().unwrap().len()),
            (namespaced, objects.len())
        );
    }
}

/// So many that they are committed on the blocking pool.
#[test]
fn it_takes_many_objects() {
    let objects = (0..1000).map(|n| config_map(&format!("n{}/o{n}", n % 7), "", "v"));
    assert_eq!(
        Reader::<ConfigMap>::from_objects(objects)
            .list()
            .unwrap()
            .len(),
        1000
    );
}

#[test]
#[should_panic = "the ConfigMap at index 1 has no name"]
fn an_object_needs_a_name() {
    Reader::<ConfigMap>::from_objects([config_map("a/a", "", ""), ConfigMap::default()]);
}
