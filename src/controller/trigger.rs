//! A kind as a controller follows it. A *slice* is the part of a kind that a label selector picks.

use std::fmt;

use super::Predicate;
use crate::{
    IntoLabelSelector, LabelSelector, Object, Reader, Result,
    cache::hooks::{Delta, MetaField},
};

/// A kind whose changes trigger a controller: a [`Reader`], or what [`Reader::when`] or
/// [`Reader::matching`] makes of one.
pub struct Trigger<K> {
    pub(super) reader: Reader<K>,
    /// The selector of the slice. It is empty for the whole kind.
    pub(super) selector: LabelSelector,
    predicate: Option<Predicate<K>>,
}

/// An event, as it looks from within a slice.
pub(super) enum SliceChange<K> {
    /// The object is not new: it was there before the controller started or its branch synced.
    Listed(Object<K>),
    Entered(Object<K>),
    Updated {
        old: Object<K>,
        new: Object<K>,
    },
    /// The object was deleted or has left the slice. This is its last version inside it.
    Left(Object<K>),
    Resync(Object<K>),
}

impl<K> Reader<K> {
    /// Makes a [`Trigger`] for a [`Controller`](super::Controller), which only the updates that
    /// pass `predicate` set off.
    pub fn when(&self, predicate: Predicate<K>) -> Trigger<K> {
        Trigger::from(self).when(predicate)
    }

    /// Makes a [`Trigger`] for a [`Controller`](super::Controller), which sees only the objects
    /// whose labels match `selector`.
    ///
    /// An object that starts to match counts as new, and one that stops counts as gone. The selector
    /// is applied here and not on the server, so controllers with different ones share a watch.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # use kube_cache::{Reader, controller::Controller};
    /// # fn example(config_maps: Reader<ConfigMap>) -> kube_cache::Result<()> {
    /// let dashboards = Controller::new(config_maps.matching("role=dashboard")?);
    /// let alerts = Controller::new(config_maps.matching("role=alert")?);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// That an object starts or stops matching counts whatever the predicate says. So a primary
    /// object that leaves is not reconciled again, and a secondary object that leaves triggers once
    /// more, with its last version that matched.
    ///
    /// # Errors
    ///
    /// [`Error::Selector`](crate::Error::Selector) if the selector does not parse.
    pub fn matching(&self, selector: impl IntoLabelSelector) -> Result<Trigger<K>> {
        Ok(Trigger {
            selector: selector.into_label_selector()?,
            ..self.into()
        })
    }
}

impl<K> Trigger<K> {
    /// Only the updates that pass `predicate` trigger. It takes the place of an earlier predicate.
    #[must_use]
    pub fn when(mut self, predicate: Predicate<K>) -> Self {
        self.predicate = Some(predicate);
        self
    }

    /// Lets a change of this field through any predicate.
    pub(super) fn also_pass(&mut self, field: MetaField) {
        let predicate = self.predicate.take();
        self.predicate = predicate.map(|predicate| predicate.or(Predicate::field(field)));
    }

    pub(super) fn passes(&self, old: &Object<K>, new: &Object<K>) -> bool {
        self.predicate
            .as_ref()
            .is_none_or(|predicate| predicate.passes(old, new))
    }

    /// Translates a change for the slice, or gives `None` if it does not touch the slice. The
    /// predicate is not applied here.
    pub(super) fn change(&self, delta: Delta) -> Option<SliceChange<K>> {
        let within = |entry| Some(self.reader.object(entry)).filter(|o| o.matches(&self.selector));
        match delta {
            Delta::Listed(entry) => within(entry).map(SliceChange::Listed),
            Delta::Added(entry) => within(entry).map(SliceChange::Entered),
            Delta::Updated(old, new) => match (within(old), within(new)) {
                (Some(old), Some(new)) => Some(SliceChange::Updated { old, new }),
                (Some(old), None) => Some(SliceChange::Left(old)),
                (None, new) => new.map(SliceChange::Entered),
            },
            Delta::Deleted(entry) | Delta::Dropped(entry) => within(entry).map(SliceChange::Left),
            Delta::Resync(entry) => within(entry).map(SliceChange::Resync),
            Delta::Synced => None,
        }
    }
}

impl<K> From<Reader<K>> for Trigger<K> {
    fn from(reader: Reader<K>) -> Self {
        Self {
            reader,
            selector: LabelSelector::default(),
            predicate: None,
        }
    }
}

impl<K> From<&Reader<K>> for Trigger<K> {
    fn from(reader: &Reader<K>) -> Self {
        reader.clone().into()
    }
}

impl<K> fmt::Debug for Trigger<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trigger")
            .field("reader", &self.reader)
            .field("selector", &self.selector)
            .field("predicate", &self.predicate)
            .finish()
    }
}
