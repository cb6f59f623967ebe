//! Counts the users of an informer that was opened at run time.

use std::sync::Arc;

use parking_lot::Mutex;

use super::bodies;
use crate::config::{Opened, Purpose};

/// Keeps an opened informer from being closed.
#[derive(Clone)]
pub(crate) struct Hold(Arc<()>);

impl PartialEq for Hold {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(crate) struct Users {
    pub(crate) opened: Opened,
    /// What each user has a clone of, and for how many ticks none has. It is `None` once the informer
    /// is to be closed.
    shared: Mutex<Option<(Hold, u16)>>,
}

impl Users {
    pub(super) fn new(opened: Opened) -> Self {
        let shared = Mutex::new(Some((Hold(Arc::default()), 0)));
        Self { opened, shared }
    }

    /// It is `None` if that comes too late.
    pub(crate) fn hold(&self) -> Option<Hold> {
        let mut shared = self.shared.lock();
        let (hold, idle_ticks) = shared.as_mut()?;
        *idle_ticks = 0;
        Some(hold.clone())
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.shared.lock().is_none()
    }

    /// Gives the informer up at once unless somebody holds it, and says whether it did.
    pub(super) fn expire_if_unused(&self) -> bool {
        let is_unused = |(hold, _): &mut (Hold, u16)| Arc::strong_count(&hold.0) == 1;
        self.shared.lock().take_if(is_unused).is_some()
    }

    pub(super) fn tick(&self) {
        // A reconcile that opens a reader on each run, or returns early once, costs no new list.
        let grace = match self.opened.purpose {
            Purpose::Reader | Purpose::Read { .. } => 2,
            Purpose::Kind => bodies::IDLE_TICKS,
        };
        self.shared.lock().take_if(|(hold, idle_ticks)| {
            *idle_ticks = if Arc::strong_count(&hold.0) == 1 {
                *idle_ticks + 1
            } else {
                0
            };
            *idle_ticks > grace
        });
    }
}
