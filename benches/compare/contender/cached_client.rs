//! kube-cache in the section `client`.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use kube::client::Body;
use kube::{Api, Resource, ResourceExt};
use kube_cache::controller::{Action, Backoff, Controller};
use kube_cache::testing::ApiServer;
use kube_cache::{Cache, Kind, Reader, Source, SourceEvent, SourceRequest, SourceStream, Target};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::meter::{process_cpu, wait_until_idle};
use super::wait_until;
use crate::cached_client::GOTTEN;
use crate::heap;
use crate::protocol::{ClientJob, Figures, Job};
use crate::workload::{Pods, config_maps, namespace_of};

const PASSES: usize = if cfg!(debug_assertions) { 3 } else { 31 };
/// The events concern this many objects, whatever the number of the others.
const CONCERNED: usize = 20;
/// In each pass, each of those objects gets one event this many times.
const WAVES: usize = 50;

pub fn main(job: &Job, client: ClientJob) -> Result<()> {
    // Counting would tax the gets, which measure no heap.
    if !job.uncounted && matches!(client, ClientJob::Tracking(_)) {
        heap::start_counting();
    }
    let runtime = Runtime::new()?;
    // The first command is the greeting.
    for (index, _) in std::io::stdin().lines().enumerate() {
        let mut figures = match client {
            _ if index == 0 => Figures::new(),
            // In a task, as a reconcile is.
            ClientJob::PodGets => {
                let pods = Pods::new(GOTTEN)
                    .iter()
                    .map(|pod| serde_json::from_str(&pod.json()));
                runtime.block_on(runtime.spawn(gets::<Pod>(pods.collect::<Result<_, _>>()?)))??
            }
            ClientJob::ConfigMapGets => runtime
                .block_on(runtime.spawn(gets::<ConfigMap>(config_maps(GOTTEN).collect())))??,
            ClientJob::Tracking(objects) => runtime.block_on(tracking(objects, !job.uncounted))?,
        };
        figures.insert("pid".into(), std::process::id().into());
        println!("{}", serde_json::to_string(&figures)?);
    }
    std::process::exit(0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A client that only hands out these answers in turn, so that a get costs nothing but kube's part.
fn ready_made(answers: Vec<Bytes>) -> kube::Client {
    let mut answers = answers.into_iter().cycle();
    let answer = move |_| {
        let body = Body::from(answers.next().unwrap_or_default());
        std::future::ready(Ok::<_, kube::Error>(http::Response::new(body)))
    };
    kube::Client::new(tower::service_fn(answer), "default")
}

/// Times `Api::get`, the same with no cache behind it, and a decode of the JSON by itself, in turns.
async fn gets<K>(objects: Vec<Value>) -> Result<Figures>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + std::fmt::Debug + DeserializeOwned + Send + Sync + 'static,
{
    let server = ApiServer::new();
    for mut object in objects {
        object["apiVersion"] = json!(K::api_version(&()));
        object["kind"] = json!(K::kind(&()));
        server.put(&object);
    }
    let cache = Cache::builder().start(server.client()).await?;
    let packed = cache.reader_or_add::<K>().await?.query().objects()?;
    let (client, mut all) = (cache.cached_client(), Vec::new());
    for object in packed {
        let api = Api::<K>::namespaced(client.clone(), object.namespace().context("no namespace")?);
        all.push((
            api,
            object.name().to_owned(),
            String::from_utf8(object.json()?)?,
        ));
    }
    let answers = all.iter().map(|(.., json)| Bytes::from(json.clone()));
    let bare = Api::<K>::default_namespaced(ready_made(answers.collect()));
    let (mut gets, mut floors, mut decodes) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..PASSES {
        let began = Instant::now();
        for (api, name, _) in &all {
            black_box(api.get(name).await?);
        }
        gets.push(began.elapsed().as_secs_f64() / all.len() as f64);
        let began = Instant::now();
        for (_, name, _) in &all {
            black_box(bare.get(name).await?);
        }
        floors.push(began.elapsed().as_secs_f64() / all.len() as f64);
        let began = Instant::now();
        for (.., json) in &all {
            black_box(serde_json::from_str::<K>(json)?);
        }
        decodes.push(began.elapsed().as_secs_f64() / all.len() as f64);
    }
    let answered: u64 = cache
        .client_stats()
        .values()
        .map(|kind| kind.answered)
        .sum();
    ensure!(
        answered as usize == PASSES * GOTTEN,
        "the server answered some gets"
    );
    Ok([
        ("client_get".into(), median(gets)),
        ("client_floor".into(), median(floors)),
        ("client_decode".into(), median(decodes)),
    ]
    .into())
}

/// Brings ConfigMaps with no server, whose work would hide that of the controller.
struct Channel(Mutex<Option<mpsc::UnboundedReceiver<Vec<u8>>>>);

impl Source for Channel {
    fn open(&self, _: &SourceRequest) -> SourceStream {
        let changes = stream::iter(self.0.lock().take())
            .flatten()
            .map(SourceEvent::Apply);
        let first_list = stream::iter([SourceEvent::Init, SourceEvent::InitDone]);
        first_list.chain(changes).map(Ok).boxed()
    }
}

struct Work {
    config_maps: Reader<ConfigMap>,
    reconciled: AtomicUsize,
}

fn name_of(index: usize) -> String {
    format!("storefront-{index:06}")
}

/// No two objects read the same, which is the case that takes the most memory.
async fn reconcile(object: Arc<ServiceAccount>, work: Arc<Work>) -> kube_cache::Result<Action> {
    let (namespace, name, reader) = (object.namespace(), object.name_any(), &work.config_maps);
    reader.get(&namespace, &format!("{name}-settings"))?;
    reader.get(&namespace, &format!("{name}-tls"))?;
    let labelled = reader.query().labels(format!("app={name}"));
    labelled.namespace(&namespace).count()?;
    work.reconciled.fetch_add(1, Relaxed);
    Ok(Action::await_change())
}

/// It may block, since the runtime's workers are other threads.
async fn tracking(objects: usize, is_counted: bool) -> Result<Figures> {
    let server = ApiServer::new();
    for index in 0..objects {
        let metadata = json!({"namespace": namespace_of(index), "name": name_of(index)});
        server.put(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    }
    let (changes, receiver) = mpsc::unbounded();
    // Otherwise the second controller would leave its objects decoded, and they would count as reads.
    let cache = Cache::builder()
        .decoded_budget(0)
        .kind(Kind::<ServiceAccount>::new())
        .kind(Kind::<ConfigMap>::new())
        .source_for(
            Target::other_namespaces().kind("configmaps"),
            Channel(Mutex::new(Some(receiver))),
        )
        .start(server.client())
        .await?;
    cache.ready().await?;
    let work = Arc::new(Work {
        config_maps: cache.reader()?,
        reconciled: AtomicUsize::new(0),
    });

    // The heap that a controller has added once it has reconciled every object.
    let start = |controller: Controller<ServiceAccount>| -> Result<(JoinHandle<usize>, f64)> {
        wait_until_idle()?;
        let before = heap::live();
        work.reconciled.store(0, Relaxed);
        let results = controller.run_with_backoff(reconcile, Backoff::default(), work.clone());
        let task = tokio::spawn(results.count());
        wait_until(|| work.reconciled.load(Relaxed) >= objects);
        wait_until_idle()?;
        Ok((task, (heap::live() - before) as f64))
    };
    let (plain, untracked) = start(Controller::new(cache.reader()?))?;
    plain.abort();
    let (_running, tracked) = start(Controller::new(cache.reader()?).track_reads())?;

    let (mut version, mut costs) = (0, Vec::new());
    for _ in 0..PASSES {
        let began = process_cpu();
        for _ in 0..WAVES {
            for index in 0..CONCERNED {
                version += 1;
                let metadata = json!({
                    "namespace": namespace_of(index),
                    "name": name_of(index) + "-settings",
                    "uid": name_of(index),
                    "resourceVersion": version.to_string(),
                });
                changes.unbounded_send(json!({"metadata": metadata}).to_string().into())?;
            }
            // So that no two events of one object share a reconcile.
            while work.reconciled.load(Relaxed) < objects + version {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        costs.push((process_cpu() - began) / (WAVES * CONCERNED) as f64);
    }
    wait_until_idle()?;
    let reconciled = work.reconciled.load(Relaxed) - objects;
    ensure!(
        reconciled == version,
        "{version} events caused {reconciled} reconciles"
    );
    let mut figures = Figures::from([("tracked_event".into(), median(costs))]);
    if is_counted {
        figures.insert(
            "tracked_read".into(),
            (tracked - untracked) / (3 * objects) as f64,
        );
    }
    Ok(figures)
}
