//! One change to a table, and the event that subscribers get for it.

use std::sync::Arc;

use super::Entry;

pub(crate) enum Edit {
    Put {
        old: Option<Arc<Entry>>,
        new: Arc<Entry>,
    },
    Remove {
        old: Arc<Entry>,
        exit: Exit,
    },
}

/// Why an object leaves the table.
#[derive(Clone)]
pub(crate) enum Exit {
    /// The object was deleted. This has its final state, if the server sent that.
    Deleted(Option<Arc<Entry>>),
    Dropped,
}

/// An event, as it waits in a subscriber's queue.
#[derive(Clone)]
pub(crate) enum Delta {
    Added(Arc<Entry>),
    /// Like `Added`, for an object that existed before the subscription or before its branch's
    /// first list.
    Listed(Arc<Entry>),
    Updated(Arc<Entry>, Arc<Entry>),
    Deleted(Arc<Entry>),
    Dropped(Arc<Entry>),
    Resync(Arc<Entry>),
    Synced,
}

impl Edit {
    pub(crate) fn entry(&self) -> &Arc<Entry> {
        match self {
            Self::Put { new: entry, .. } | Self::Remove { old: entry, .. } => entry,
        }
    }

    pub(crate) fn leaving(&self) -> Option<&Arc<Entry>> {
        match self {
            Self::Put { old, .. } => old.as_ref(),
            Self::Remove { old, .. } => Some(old),
        }
    }

    /// The entry that leaves because its object was deleted.
    pub(crate) fn deleting(&self) -> Option<&Arc<Entry>> {
        match self {
            Self::Put { old, new } => old.as_ref().filter(|old| old.uid() != new.uid()),
            Self::Remove { old, exit } => matches!(exit, Exit::Deleted(_)).then_some(old),
        }
    }

    /// The state in which the server deleted the object. It goes to subscribers, not to the table.
    pub(crate) fn last_state(&self) -> Option<&Arc<Entry>> {
        match self {
            Self::Remove {
                exit: Exit::Deleted(last),
                ..
            } => last.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn arriving(&self) -> Option<&Arc<Entry>> {
        match self {
            Self::Put { new, .. } => Some(new),
            Self::Remove { .. } => None,
        }
    }

    pub(super) fn deltas(&self, with_final_state: bool) -> impl Iterator<Item = Delta> + use<> {
        let (first, second) = match self {
            Self::Put { old, new } => match old {
                None => (None, Some(Delta::Added(new.clone()))),
                Some(old) if old.uid() != new.uid() => (
                    Some(Delta::Deleted(old.clone())),
                    Some(Delta::Added(new.clone())),
                ),
                Some(old) if old.reads_as(new) => (None, None),
                Some(old) => (None, Some(Delta::Updated(old.clone(), new.clone()))),
            },
            Self::Remove { old, exit } => match exit {
                Exit::Deleted(last) => {
                    let last = last
                        .as_ref()
                        .filter(|last| with_final_state && last.uid() == old.uid());
                    (Some(Delta::Deleted(last.unwrap_or(old).clone())), None)
                }
                Exit::Dropped => (Some(Delta::Dropped(old.clone())), None),
            },
        };
        first.into_iter().chain(second)
    }
}

impl Delta {
    /// The size, as JSON, of the version that only this event keeps alive, since the table no
    /// longer has it.
    pub(super) fn old_bytes(&self) -> usize {
        match self {
            Self::Updated(old, _) | Self::Deleted(old) | Self::Dropped(old) => old.json_len(),
            Self::Added(_) | Self::Listed(_) | Self::Resync(_) | Self::Synced => 0,
        }
    }
}
