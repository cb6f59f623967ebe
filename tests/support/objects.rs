//! Makes objects, and writes them through a client of either server.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, from_value, json};

/// A type that a test can write.
pub trait Writable:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}

impl<K> Writable for K where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}

/// `key` is `namespace/name` or `name`, and `labels` is as `a=1,b=2`.
pub fn metadata(key: &str, labels: &str) -> Value {
    let (namespace, name) = key.split_once('/').unzip();
    let pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
    let labels: Map<_, _> = pairs.map(|(k, v)| (k.to_owned(), v.into())).collect();
    json!({"namespace": namespace, "name": name.unwrap_or(key), "labels": labels})
}

/// An object with this [`metadata`], and the other members of `body`.
pub fn object<K: DeserializeOwned>(key: &str, labels: &str, mut body: Value) -> K {
    body["metadata"] = metadata(key, labels);
    from_value(body).unwrap()
}

/// A ConfigMap whose data is `value` under the key `value`.
pub fn config_map(key: &str, labels: &str, value: &str) -> ConfigMap {
    object(key, labels, json!({"data": {"value": value}}))
}

pub fn value_of(config_map: &ConfigMap) -> &str {
    &config_map.data.as_ref().expect("it has data")["value"]
}

fn api(client: &Client, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

/// Creates or replaces an object, and returns the server's answer.
pub async fn write<K: Writable>(client: &Client, object: &K) -> K {
    let resource = ApiResource::erase::<K>(&());
    let written = write_as(client, &resource, from_value(json!(object)).unwrap()).await;
    written.try_parse().unwrap()
}

/// [`write`], for a kind that has no type.
pub async fn write_as(
    client: &Client,
    resource: &ApiResource,
    mut object: DynamicObject,
) -> DynamicObject {
    object.types = DynamicObject::new("", resource).types;
    let api = api(client, resource, object.metadata.namespace.as_deref());
    let (name, parameters) = (object.name_any(), Default::default());
    match api.get_opt(&name).await.unwrap() {
        Some(old) => {
            object.metadata.resource_version = old.metadata.resource_version;
            api.replace(&name, &parameters, &object).await.unwrap()
        }
        None => api.create(&parameters, &object).await.unwrap(),
    }
}

/// Deletes an object, if it is there.
pub async fn delete_as(client: &Client, resource: &ApiResource, key: &str) {
    let (namespace, name) = key.split_once('/').unzip();
    let api = api(client, resource, namespace);
    match api.delete(name.unwrap_or(key), &Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        deleted => drop(deleted.unwrap()),
    }
}

pub async fn delete<K: Writable>(client: &Client, key: &str) {
    delete_as(client, &ApiResource::erase::<K>(&()), key).await;
}

/// Sets or removes one label of a Namespace.
pub async fn label_namespace(client: &Client, name: &str, key: &str, value: Option<&str>) {
    let patch = Patch::Merge(json!({"metadata": {"labels": {key: value}}}));
    let namespaces = Api::<Namespace>::all(client.clone());
    let patched = namespaces.patch(name, &Default::default(), &patch).await;
    patched.unwrap();
}
