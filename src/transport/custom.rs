//! Users' own sources of objects.

use std::{error::Error, fmt, sync::Arc};

use futures::{Stream, StreamExt, stream::BoxStream};
use kube::core::ApiResource;
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    plan::WatchSpec,
    syntax::selector::{FieldSelector, LabelSelector},
};

/// What a [`Source`] yields.
pub type SourceStream = BoxStream<'static, Result<SourceEvent, Box<dyn Error + Send + Sync>>>;

/// Your own supply of objects for a branch, which replaces the cache's list and watch. Install it
/// with [`Builder::source_for`](crate::Builder::source_for).
///
/// The cache applies the branch's selectors and transforms to all that a source yields, and ignores
/// objects of other namespaces. So a source may filter by its [`SourceRequest`], but need not.
///
/// ```
/// use futures::{StreamExt, stream};
/// use kube_cache::{Source, SourceEvent, SourceRequest, SourceStream};
///
/// struct Fixed(Vec<String>);
///
/// impl Source for Fixed {
///     fn open(&self, _: &SourceRequest) -> SourceStream {
///         let objects = self.0.iter().map(|json| SourceEvent::Apply(json.clone().into()));
///         let mut events = vec![SourceEvent::Init];
///         events.extend(objects.chain([SourceEvent::InitDone]));
///         stream::iter(events).map(Ok).chain(stream::pending()).boxed()
///     }
/// }
/// ```
#[doc(alias("NewInformer", "ListerWatcher", "ListWatch"))]
pub trait Source: Send + Sync + 'static {
    /// Starts a stream: [`Init`](SourceEvent::Init), all objects, [`InitDone`](SourceEvent::InitDone),
    /// and then changes. A later `Init` starts a new full state.
    ///
    /// An error shows in the branch's health until the next event, and the stream is polled again
    /// after a back-off. `open` is called again when the stream ends or panics, and whenever the
    /// cache needs the full state anew.
    fn open(&self, request: &SourceRequest) -> SourceStream;

    /// Whether [`open`](Self::open) may be called while an earlier stream is still good. If not,
    /// a refresh fails, and after a change of its rule the branch fails until the stream's next
    /// `Init`. A sharded cache refuses such a source for namespaces that are shared out.
    fn can_reopen(&self) -> bool {
        true
    }
}

/// One step of a [`Source`]. Objects are JSON, and need at least `metadata.name`.
#[derive(Clone)]
#[non_exhaustive]
pub enum SourceEvent {
    /// A full state begins. Readers see the previous one until it is done.
    Init,
    /// An object exists: as part of the full state, or as a change after it.
    Apply(Vec<u8>),
    /// An object is gone; this is its last state.
    Delete(Vec<u8>),
    /// The full state is whole, and whatever was not in it is gone.
    InitDone,
}

impl fmt::Debug for SourceEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Init => "Init",
            Self::Apply(_) => "Apply(..)",
            Self::Delete(_) => "Delete(..)",
            Self::InitDone => "InitDone",
        })
    }
}

/// What a branch wants of its [`Source`].
#[derive(Debug, Clone)]
pub struct SourceRequest {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) spec: Arc<WatchSpec>,
}

impl SourceRequest {
    /// The kind.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// The namespace; `None` for a catch-all or a cluster-scoped kind.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// A selector that all wanted objects match.
    pub fn labels(&self) -> LabelSelector {
        let any = self.spec.labels.iter().cloned();
        any.reduce(|all, one| all.shared_with(&one))
            .unwrap_or_default()
    }

    /// A field selector that all wanted objects match.
    pub fn fields(&self) -> &FieldSelector {
        &self.spec.fields
    }

    /// Whether the metadata is enough.
    pub fn is_metadata_only(&self) -> bool {
        self.spec.metadata_only
    }
}

/// A [`Source`] made of kube-runtime's [`watcher::Event`]s.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let api = Api::<Pod>::all(server.client());
/// let source = WatcherSource::new(move |_| kube::runtime::watcher(api.clone(), Default::default()));
/// let builder = Cache::builder().source_for(Target::other_namespaces(), source);
/// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
/// cache.ready().await?;
/// assert_eq!(cache.reader::<Pod>()?.query().count()?, 3);
/// # Ok(()) });
/// ```
pub struct WatcherSource {
    open: Box<dyn Fn(&SourceRequest) -> SourceStream + Send + Sync>,
    can_reopen: bool,
}

impl WatcherSource {
    /// Calls `open` for each branch that it feeds, and again whenever one needs a new stream.
    pub fn new<S, K, E>(open: impl Fn(&SourceRequest) -> S + Send + Sync + 'static) -> Self
    where
        S: Stream<Item = Result<watcher::Event<K>, E>> + Send + 'static,
        K: Serialize,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        Self {
            open: Box::new(move |request| encode(open(request))),
            can_reopen: true,
        }
    }

    /// Feeds one branch from a stream that cannot be opened again. That branch cannot be refreshed,
    /// and fails if the stream ends or the branch's selectors change.
    pub fn once<S, K, E>(stream: S) -> Self
    where
        S: Stream<Item = Result<watcher::Event<K>, E>> + Send + 'static,
        K: Serialize,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let stream = Mutex::new(Some(encode(stream)));
        let used = || futures::stream::iter([Err("its one stream is used up".into())]).boxed();
        Self {
            open: Box::new(move |_| stream.lock().take().unwrap_or_else(used)),
            can_reopen: false,
        }
    }
}

fn encode<K: Serialize, E: Into<Box<dyn Error + Send + Sync>>>(
    stream: impl Stream<Item = Result<watcher::Event<K>, E>> + Send + 'static,
) -> SourceStream {
    use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
    // An object that does not serialize is passed on as no JSON at all, which counts as unreadable.
    let json = |object: K| serde_json::to_vec(&object).unwrap_or_default();
    let convert = move |event| match event {
        Init => SourceEvent::Init,
        Apply(object) | InitApply(object) => SourceEvent::Apply(json(object)),
        Delete(object) => SourceEvent::Delete(json(object)),
        InitDone => SourceEvent::InitDone,
    };
    stream
        .map(move |event| event.map(convert).map_err(Into::into))
        .boxed()
}

impl Source for WatcherSource {
    fn open(&self, request: &SourceRequest) -> SourceStream {
        (self.open)(request)
    }

    fn can_reopen(&self) -> bool {
        self.can_reopen
    }
}

impl fmt::Debug for WatcherSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WatcherSource").finish_non_exhaustive()
    }
}
