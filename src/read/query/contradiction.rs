//! Tells whether a query asks only for objects that the rule of a branch leaves out.

use super::{
    Query,
    pick::{NAME, NAMESPACE, Term},
};
use crate::{
    error::Error,
    informer::{Extent, InformerState},
    plan::{Filter, field_of},
    store::Extractor,
    syntax::{
        key::Span,
        path::{Path, Step},
        selector::LabelSelector,
    },
};

impl<K> Query<'_, K> {
    /// An error if the query contradicts the filter of a branch that it spans.
    pub(super) fn contradiction(
        &self,
        state: &InformerState,
        span: Span<'_>,
        terms: &[Term],
    ) -> Option<Error> {
        let test = |filter: &Filter| self.contradicted_setting(state, filter, terms);
        let is_spanned = |name: &str| self.allows(NAMESPACE, name);
        let (scope, setting) = Extent::new(state, span).find_by_filter(is_spanned, test)?;
        Some(Error::FilteredOut {
            kind: state.label(),
            scope,
            setting,
        })
    }

    /// Whether the query's field selector lets an object have this name, or this namespace.
    pub(super) fn allows(&self, field: &str, value: &str) -> bool {
        let mut terms = self.fields.terms();
        terms.all(|(own, is_wanted, wanted)| own != field || (wanted == value) == is_wanted)
    }

    fn contradicted_setting(
        &self,
        state: &InformerState,
        filter: &Filter,
        terms: &[Term],
    ) -> Option<&'static str> {
        let extended = terms
            .iter()
            .fold(None, |labels: Option<LabelSelector>, term| {
                let Some(key) = term.label() else {
                    return labels;
                };
                let labels = labels.unwrap_or_else(|| self.labels.clone());
                Some(labels.with_label(key, term.is_wanted, &term.value))
            });
        let labels = extended.as_ref().unwrap_or(&self.labels);
        let open = || filter.labels.iter().filter(|own| !labels.contradicts(own));
        if open().next().is_none() {
            return Some("labels");
        }
        let is_excluded = |excluded| open().all(|own| labels.and(own).implies(excluded));
        if !labels.is_empty() && filter.exclude.as_ref().is_some_and(is_excluded) {
            return Some("excludeLabels");
        }

        let resource = &state.served()?.resource;
        let rules_out = |(field, is_equal, value): (&str, bool, &str)| {
            let paths = field_of(resource, field).paths;
            let by_content = terms.iter().filter(|term| term.paths() == paths);
            let by_content = by_content.map(|term| (term.is_wanted, &*term.value));
            let by_outline = self.fields.terms().filter(|(own, ..)| *own == field);
            let by_outline = by_outline.map(|(_, is_wanted, wanted)| (is_wanted, wanted));
            let by_namespace = self.namespace.as_deref().filter(|_| field == NAMESPACE);
            let by_namespace = by_namespace.map(|namespace| (true, namespace));
            let mut asked = by_content.chain(by_outline).chain(by_namespace);
            asked.any(|(is_wanted, wanted)| match (is_equal, is_wanted) {
                (true, true) => wanted != value,
                (false, false) => false,
                _ => wanted == value,
            })
        };
        if filter.fields.terms().any(rules_out) {
            return Some("fields");
        }
        let mut names = filter.names.as_ref()?.iter();
        (names.all(|name| rules_out((NAME, true, name)))).then_some("names")
    }
}

impl Term {
    fn paths(&self) -> &[Path] {
        match &self.extractor {
            Extractor::Path(path) => std::slice::from_ref(path),
            Extractor::Field(field) => &field.paths,
            Extractor::Label(_) | Extractor::Function { .. } => &[],
        }
    }

    /// The key of the label that the term is about, if it is about one. A field selector takes a
    /// missing label for an empty one, and a label selector does not.
    fn label(&self) -> Option<&str> {
        match self.paths().first()?.steps() {
            [Step::Key(metadata), Step::Key(labels), Step::Key(key)]
                if metadata == "metadata" && labels == "labels" && !self.value.is_empty() =>
            {
                Some(key)
            }
            _ => None,
        }
    }
}
