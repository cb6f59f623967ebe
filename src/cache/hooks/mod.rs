//! The one door through which the features reach what is not public.
//!
//! The core does not know which features are on. A feature imports the public API, `syntax` and
//! this module, and nothing else.

mod clients;
mod write;

use std::sync::{Arc, Weak};

pub(crate) use self::write::Write;
pub(crate) use super::Supervisor;
use super::{Cache, Running};
pub(crate) use crate::{
    config::{Group, Members, Need, Share},
    error::without_plugin_output,
    feed::{Context, ListPermits},
    informer::{
        Availability, Extent, Guard, Handout, Held, Hold, Informer, InformerState, Repeat,
        Shortfall, Verb, bodies, failures, first_list, has_masks,
        membership::{Goal, Membership, Permit, Permits, Status},
        refresh, writes,
    },
    plan::local_field,
    read::tracking,
    store::{Delta, Entry, Extractor, Header, MetaField, Notice, Sweeps, Version},
    transport::{Delays, NoRetries, Trouble, blames_request, discover, send_with_retries},
};

/// A cache that is not kept running.
pub(crate) struct WeakCache(Weak<Running>);

impl WeakCache {
    pub(crate) fn upgrade(&self) -> Option<Cache> {
        self.0.upgrade().map(Cache)
    }
}

impl Cache {
    /// The cache that has this kind, unless it has been dropped.
    pub(crate) fn of(kind: &Informer) -> Option<Self> {
        Self::with_context(kind.context())
    }

    pub(crate) fn with_context(context: &Context) -> Option<Self> {
        context.owner.get()?.upgrade()?.downcast().ok().map(Self)
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.supervisor().context
    }

    pub(crate) fn is_sharded(&self) -> bool {
        self.supervisor().planner().config().is_sharded()
    }

    pub(crate) fn downgrade(&self) -> WeakCache {
        WeakCache(Arc::downgrade(&self.0))
    }

    /// The cache's one value of this type, which is made on first use.
    pub(crate) fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut extensions = self.supervisor().extensions.lock();
        extensions.get_or_insert_default::<Arc<T>>().clone()
    }
}
