//! Finds the branches whose filters pass a test, without a look at each of a thousand namespaces.

use std::{collections::HashSet, sync::OnceLock};

use super::InformerState;
use crate::{error::Scope, plan::Filter};

/// Each different filter that a route has. They are gathered when first needed, and must be
/// forgotten whenever the plan changes the routes.
pub(super) type DistinctFilters = OnceLock<Vec<Filter>>;

impl InformerState {
    /// The filter that the objects of one namespace have passed.
    pub(crate) fn filter_of(&self, namespace: &str) -> Option<&Filter> {
        let route = self.routing.slot(namespace).served.as_ref()?;
        Some(&route.rule.settings.filter)
    }

    /// The first branch that serves, for which `is_spanned` holds and `test` gives something.
    pub(crate) fn find_by_filter<T>(
        &self,
        is_spanned: impl Fn(&str) -> bool,
        test: impl Fn(&Filter) -> Option<T>,
    ) -> Option<(Scope, T)> {
        let distinct = self.filters.get_or_init(|| {
            let routes = self.routing.slots().flat_map(|(_, slot)| slot.routes());
            let filters: HashSet<_> = routes.map(|route| &route.rule.settings.filter).collect();
            filters.into_iter().cloned().collect()
        });
        distinct.iter().find_map(&test)?;
        let slots = self.routing.slots();
        let mut spanned = slots.filter(|(name, _)| name.is_none_or(|name| is_spanned(name)));
        spanned.find_map(|(name, slot)| {
            let found = test(&slot.served.as_ref()?.rule.settings.filter)?;
            Some((self.scope(name), found))
        })
    }
}
