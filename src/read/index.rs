//! Says what an index goes by.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube::Resource;
use serde::de::DeserializeOwned;

use crate::{
    error::Result,
    store::{Extractor, Unreadable},
    syntax::{
        json,
        path::{IntoPath, Path},
    },
};

/// Finds the objects of a kind by a value, without looking at all of them.
///
/// Add it with [`Builder::index`](crate::Builder::index) or
/// [`Reader::add_index`](crate::Reader::add_index), and query it with
/// [`Query::by`](crate::Query::by). It sees objects as they are cached, after transforms. A query by
/// a path that a rule strips fails, as [`Query::at`](crate::Query::at) does.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// let by_node = Index::function(|pod: &Pod| pod.spec.as_ref()?.node_name.clone());
/// pods.add_index(&by_node);
/// assert_eq!(pods.query().by(&by_node, "node-2").count()?, 2);
/// # Ok(()) });
/// ```
///
/// # What an index costs and saves
///
/// Without an index, a query's `at`, `fields` and `owned_by` must unpack each object that passes
/// the other filters. An index takes up to about 300 bytes for each value of each object, and
/// [`KindHealth::index_bytes`](crate::KindHealth::index_bytes) has the sum for each kind.
///
/// # Indexes that the cache makes
///
/// The cache makes an index for a path or a label once the queries for it have looked at one and a
/// half times as many objects as the kind has, within a minute. That is usually on the second
/// query. It makes none where there are too few objects to gain by it. It keeps up to 16 such
/// indexes for a kind, and drops each after a minute without use.
#[doc(alias("Indexer", "FieldIndexer"))]
#[derive(Clone)]
pub struct Index(pub(crate) Extractor);

impl Index {
    /// Indexes objects by the uids of their owners, as the server sent them, whatever a transform
    /// did. [`Query::owned_by`](crate::Query::owned_by) uses this index.
    pub fn owner() -> Self {
        Self(Extractor::Path(Path::owner_uids()))
    }

    /// Indexes objects by the strings, numbers and booleans that a [`Path`] leads to.
    /// [`Query::at`](crate::Query::at) uses this index for the same path.
    ///
    /// # Errors
    ///
    /// [`Error::Path`](crate::Error::Path) if the path does not parse.
    pub fn path(path: impl IntoPath) -> Result<Self> {
        Ok(Self(Extractor::Path(path.into_path()?)))
    }

    /// Indexes objects by the values that a function gives. Each version of each object is decoded
    /// for it once, and the copy is not kept. Two calls make two different indexes, so keep the
    /// `Index`, or a clone of it, for your queries.
    ///
    /// Keep it quick: reads go on while it runs, but the kind's changes wait, in all namespaces.
    ///
    /// If an object does not decode or the function panics, queries that might have found it fail.
    /// The function may read the cache, but must not add its own index again.
    #[doc(alias = "IndexerFunc")]
    pub fn function<K, I>(function: impl Fn(&K) -> I + Send + Sync + 'static) -> Self
    where
        K: Resource + DeserializeOwned,
        I: IntoIterator<Item: Into<String>>,
    {
        let call = move |json: &[u8]| {
            let values = || {
                let object = json::decode(json).map_err(Unreadable::Misfit)?;
                Ok(function(&object).into_iter().map(Into::into).collect())
            };
            let panicked = |_| {
                Err(Unreadable::Broken(
                    "the index's function panicked".to_owned(),
                ))
            };
            catch_unwind(AssertUnwindSafe(values)).unwrap_or_else(panicked)
        };
        Self(Extractor::Function {
            call: Arc::new(call),
            needs_body: !K::metadata_api(),
        })
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Extractor::Path(path) => write!(f, "Index({path})"),
            _ => f.write_str("Index(..)"),
        }
    }
}
