//! One object under test, on a site whose requests are counted and whose watches can be held back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use kube::Client;
use kube::client::Body;
use kube::discovery::Scope;
use kube_cache::apply::Applier;
use kube_cache::{Cache, Kind, Lookup, Rule};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::objects::{ME, Remote, placed, resource_of};
use crate::rig::Site;
use crate::support::{RealServer, eventually};

pub enum Fate {
    Answered,
    /// It lands, and then the connection breaks.
    AnswerLost,
    /// Another manager writes just before it.
    Overtaken,
    /// It does not reach the server.
    Refused(u16),
}

pub struct Trial {
    pub site: Site<'static>,
    pub namespace: String,
    /// The object under test, as it is first wanted.
    pub object: Value,
    pub remote: Remote,
    held: watch::Sender<bool>,
    cut: watch::Sender<bool>,
    counted: usize,
}

impl std::ops::Deref for Trial {
    type Target = Site<'static>;

    fn deref(&self) -> &Self::Target {
        &self.site
    }
}

impl Trial {
    pub async fn new(object: Value) -> Self {
        Self::on(RealServer::shared().await, object).await
    }

    pub async fn on(server: &'static RealServer, object: Value) -> Self {
        let site = Site::on(server, server.superuser()).await;
        let namespace = site.namespace().to_owned();
        let object = placed(object, &namespace);
        Self {
            site,
            namespace,
            remote: Remote::new(server, &object),
            object,
            held: watch::Sender::new(false),
            cut: watch::Sender::new(false),
            counted: 0,
        }
    }

    /// A new cache of the object's kind, as after a restart.
    pub async fn cache(&self, rule: Rule) -> Cache {
        let builder = Cache::builder()
            .namespace(&self.namespace, rule)
            .kind(Kind::named(&resource_of(&self.object)));
        let cache = builder.start(self.client()).await.unwrap();
        cache.ready().await.unwrap();
        cache
    }

    pub async fn applier(&self, rule: Rule) -> (Cache, Applier) {
        let cache = self.cache(rule).await;
        let applier = Applier::dynamic(&cache, &resource_of(&self.object), Scope::Namespaced, ME);
        (cache, applier)
    }

    fn client(&self) -> Client {
        let client = self.server.client(&self.user);
        let switches = (self.held.subscribe(), self.cut.subscribe());
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (client, (held, mut cut)) = (client.clone(), switches.clone());
            let query = request.uri().query().unwrap_or_default();
            let is_watch = query.contains("watch=");
            let is_refused = *cut.borrow() && !request.uri().path().contains("/object-");
            let hold = move |frame| {
                let mut held = held.clone();
                async move {
                    let _ = held.wait_for(|held| !(is_watch && *held)).await;
                    frame
                }
            };
            let end = async move { drop(cut.wait_for(|cut| is_watch && *cut).await) };
            async move {
                if is_refused {
                    return Err(kube::Error::Service("cut".into()));
                }
                let response = client.send(request).await?;
                Ok(response
                    .map(|body| StreamBody::new(BodyStream::new(body).then(hold).take_until(end))))
            }
        });
        Client::new(service, "default")
    }

    /// An applier that caches nothing. `fate` says what becomes of each PATCH, counted from 0.
    pub async fn faulty(&self, fate: fn(usize) -> Fate) -> Applier {
        let (client, patches) = (self.server.admin(), Arc::new(AtomicUsize::new(0)));
        let object = self.object.clone();
        let server = self.server;
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let is_patch = request.method() == http::Method::PATCH;
            let number = is_patch.then(|| patches.fetch_add(1, Ordering::Relaxed));
            let (client, remote) = (client.clone(), Remote::new(server, &object));
            async move {
                match number.map_or(Fate::Answered, fate) {
                    Fate::Answered => client.send(request).await,
                    Fate::AnswerLost => {
                        client.send(request).await?;
                        Err(kube::Error::Service("reset".into()))
                    }
                    Fate::Overtaken => {
                        let label = json!({"metadata": {"labels": {"overtaken": "1"}}});
                        remote.merge("other", label).await;
                        client.send(request).await
                    }
                    Fate::Refused(code) => {
                        let response = http::Response::builder().status(code);
                        Ok(response.body(Body::empty()).unwrap())
                    }
                }
            }
        });
        let cache = Cache::builder().start(Client::new(service, "default"));
        let cache = cache.await.unwrap();
        Applier::dynamic(&cache, &resource_of(&self.object), Scope::Namespaced, ME)
    }

    /// Ends the watches, and from then on lets through only requests for the object.
    pub fn cut_watches(&self) {
        self.cut.send_replace(true);
    }

    /// While `held`, the cache hears of nothing, and does not know.
    pub fn hold(&self, held: bool) {
        self.held.send_replace(held);
    }

    /// Waits until `cache` has the object as the server has it, or knows that it is gone.
    pub async fn settle(&self, cache: &Cache) {
        let live = self.remote.find().await;
        let version = live
            .as_ref()
            .and_then(|live| live["metadata"]["resourceVersion"].as_str());
        let reader = cache.dynamic(&resource_of(&self.object)).unwrap();
        let name = self.object["metadata"]["name"].as_str().unwrap();
        eventually("the cache catches up", || {
            match reader.lookup(&self.namespace, name).unwrap() {
                Lookup::Found(object) => Some(object.resource_version()) == version,
                _ => version.is_none(),
            }
        })
        .await;
    }

    /// The verbs of the requests for single objects since the last call, from the audit log.
    pub fn requests(&mut self) -> Vec<String> {
        let events = self.server.audit(&self.user).into_iter();
        let mut verbs: Vec<_> = events
            .filter(|e| !e.name.is_empty())
            .map(|e| e.verb)
            .collect();
        let counted = std::mem::replace(&mut self.counted, verbs.len());
        verbs.split_off(counted)
    }

    /// The object with owners from words such as `db!`, where `!` marks the controller. Each is a
    /// ConfigMap, which is made if it is missing.
    pub async fn owned_by(&self, words: &str) -> Value {
        let mut references = Vec::new();
        for word in words.split_whitespace() {
            let name = word.trim_end_matches('!');
            let mut owner = json!({"apiVersion": "v1", "kind": "ConfigMap"});
            owner["metadata"] = json!({"namespace": self.namespace, "name": name});
            let live = Remote::new(self.server, &owner).apply("user", &owner).await;
            references.push(json!({
                "apiVersion": "v1", "kind": "ConfigMap", "name": name,
                "uid": live.unwrap()["metadata"]["uid"], "controller": word != name,
            }));
        }
        self.with("/metadata/ownerReferences", references)
    }

    /// The object with `value` at `pointer`, whose parent may be missing.
    pub fn with(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let mut object = self.object.clone();
        let place =
            pointer
                .split('/')
                .skip(1)
                .fold(&mut object, |at, key| match key.parse::<usize>() {
                    Ok(index) => &mut at[index],
                    Err(_) => &mut at[key],
                });
        *place = value.into();
        object
    }
}
