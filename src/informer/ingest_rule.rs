//! Decides whether a branch takes an object, and in what form.

use std::{borrow::Cow, sync::Arc};

use crate::{
    config::Storage,
    plan::{Settings, field_of},
    store::{Entry, Gauge, Header, HiddenFields, Provenance, StubForm, TypePrefix},
    syntax::{
        kind::ServedKind,
        selector::{FieldSelector, LabelSelector},
    },
    transport::Raw,
};

/// A kind that the server has.
pub(super) struct KindInfo {
    pub(super) served: Arc<ServedKind>,
    prefix: TypePrefix,
    pub(super) is_secret: bool,
}

impl KindInfo {
    pub(super) fn new(served: &ServedKind) -> Arc<Self> {
        Arc::new(Self {
            served: Arc::new(served.clone()),
            prefix: TypePrefix::new(&served.resource),
            is_secret: served.resource.group.is_empty() && served.resource.plural == "secrets",
        })
    }
}

/// The rule of a branch, ready to apply.
pub(super) struct IngestRule {
    pub(super) kind: Arc<KindInfo>,
    pub(super) settings: Arc<Settings>,
    pub(super) provenance: Arc<Provenance>,
    /// The terms that no server has evaluated.
    local_fields: FieldSelector,
}

/// An object's text as it is stored, or why there is none.
pub(super) type Shaped = Result<Vec<u8>, String>;

impl IngestRule {
    pub(super) fn new(
        kind: &Arc<KindInfo>,
        settings: &Arc<Settings>,
        local_fields: FieldSelector,
        second_hand: bool,
        gauge: &Arc<Gauge>,
    ) -> Self {
        let as_sent = || Provenance {
            api_version: kind.served.resource.api_version.clone(),
            gauge: gauge.clone(),
            ..Provenance::default()
        };
        let transform = &settings.transform;
        let provenance = Arc::new(if settings.on_demand && !second_hand {
            Provenance {
                transform: StubForm::as_transform(),
                hidden: HiddenFields::by_stub(),
                metadata_only: true,
                stub: Some(StubForm {
                    prefix: kind.prefix.clone(),
                    transform: transform.clone(),
                }),
                of_bodies: Some(Arc::new(as_sent())),
                ..as_sent()
            }
        } else {
            // A user who has taken content out does not want the cache to hold it.
            let hides_content =
                settings.metadata_only || second_hand || transform.may_prune_content();
            Provenance {
                transform: transform.clone(),
                hidden: HiddenFields::by(transform),
                metadata_only: settings.metadata_only,
                second_hand,
                pinned: settings.storage == Storage::Decoded,
                of_bodies: (!transform.is_empty() && !hides_content).then(|| Arc::new(as_sent())),
                ..as_sent()
            }
        });
        Self {
            kind: kind.clone(),
            settings: settings.clone(),
            provenance,
            local_fields,
        }
    }

    /// Whether this rule stores the same as one made from these arguments would. The periods do
    /// not matter.
    pub(super) fn is(
        &self,
        kind: &Arc<KindInfo>,
        settings: &Settings,
        local_fields: &FieldSelector,
        second_hand: bool,
    ) -> bool {
        let Settings {
            filter,
            transform,
            metadata_only,
            on_demand,
            storage,
            periods: _,
        } = &*self.settings;
        Arc::ptr_eq(&self.kind, kind)
            && (
                filter,
                transform,
                metadata_only,
                on_demand,
                storage,
                &self.local_fields,
                self.provenance.second_hand,
            ) == (
                &settings.filter,
                &settings.transform,
                &settings.metadata_only,
                &settings.on_demand,
                &settings.storage,
                local_fields,
                second_hand,
            )
    }

    /// Whether a name and labels pass.
    pub(super) fn selects<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let filter = &self.settings.filter;
        filter
            .names
            .as_ref()
            .is_none_or(|names| names.contains(name))
            && filter
                .labels
                .iter()
                .any(|selector| selector.matches_with(&label))
            && !filter
                .exclude
                .as_ref()
                .is_some_and(|selector| selector.matches_with(&label))
    }

    /// Whether an entry that `earlier` took is certain to pass this rule's selectors too.
    pub(super) fn would_select(&self, entry: &Entry, earlier: &Self) -> bool {
        earlier
            .settings
            .filter
            .fields
            .implies(&self.settings.filter.fields)
            && self.selects(entry.name(), |key| entry.label(key))
    }

    pub(super) fn fields_match(&self, fields: &FieldSelector, object: &[u8]) -> bool {
        let resource = &self.kind.served.resource;
        fields.matches_with(|field| field_of(resource, field).value(object))
    }

    /// Whether the cache holds every object that the server has under this name.
    pub(super) fn is_exhaustive(&self, name: &str) -> bool {
        let filter = &self.settings.filter;
        filter
            .names
            .as_ref()
            .is_none_or(|names| names.contains(name))
            && filter.labels.iter().any(|selector| selector.is_empty())
            && filter.exclude.is_none()
            && filter.fields.is_empty()
            && !self.settings.transform.may_drop()
    }

    /// The object's text as it is to be stored, or `None` if the rule filters it out.
    pub(super) fn admit(&self, header: &Header<'_>, raw: &Raw) -> Option<Shaped> {
        // An object that cannot be read in full may match, so it is kept as an unreadable entry.
        let passes = self.selects(&header.name, |key| header.label(key))
            && (header.damaged || self.fields_match(&self.local_fields, &raw.json));
        passes.then(|| self.shape(header, raw))?
    }

    /// Gives the object the form in which it is stored, or `None` if the transform drops it.
    pub(super) fn shape(&self, header: &Header<'_>, raw: &Raw) -> Option<Shaped> {
        let Some(form) = &self.provenance.stub else {
            return self.transform(header, raw);
        };
        // As for any entry, an object that cannot be judged is kept as an unreadable one.
        let is_judged = self.settings.transform.may_drop() || header.damaged && !raw.truncated;
        if is_judged && let Err(reason) = self.transform(header, raw)? {
            return Some(Err(reason));
        }
        Some(Ok(form.text_of(header)))
    }

    /// The object as the server sent it, if that can stand beside the entry.
    pub(super) fn body(&self, header: &Header<'_>, raw: &Raw) -> Option<Vec<u8>> {
        if self.provenance.of_bodies.is_none() || raw.truncated || header.damaged {
            return None;
        }
        let body = header.canonical(&self.kind.prefix, false);
        let content = |json: &[u8]| {
            let mut object: serde_json::Map<_, _> = serde_json::from_slice(json).ok()?;
            object.remove("metadata");
            Some(object)
        };
        let may_hide_content =
            self.provenance.stub.is_none() && self.settings.transform.has_function();
        if may_hide_content && content(&self.transform(header, raw)?.ok()?) != content(&body) {
            self.provenance
                .hides_content
                .store(true, std::sync::atomic::Ordering::Relaxed);
        }
        Some(body)
    }

    fn transform(&self, header: &Header<'_>, raw: &Raw) -> Option<Shaped> {
        let Settings {
            transform,
            metadata_only,
            ..
        } = &*self.settings;
        if raw.truncated && !metadata_only {
            return Some(Err(
                "it is larger than the limit on the size of an object".to_owned()
            ));
        }
        if header.damaged && !raw.truncated {
            return Some(Err(
                "it is not valid JSON, or its labels are not text".to_owned()
            ));
        }
        let json = header.canonical(&self.kind.prefix, *metadata_only);
        let changed = match transform.apply(&json) {
            Ok(Some(Cow::Owned(changed))) => changed,
            Ok(Some(Cow::Borrowed(_))) => return Some(Ok(json)),
            Ok(None) => return None,
            Err(reason) => return Some(Err(reason)),
        };
        // A user's function that takes the full type adds empty fields, which would pass for the
        // real ones. So the object is cut down to its metadata again.
        let cut = metadata_only.then(|| Header::read(&changed)).flatten();
        let cut = cut.map(|header| header.canonical(&self.kind.prefix, true));
        Some(Ok(cut.unwrap_or(changed)))
    }

    /// Whether it is certain to take every object that these selectors match.
    pub(super) fn takes_all(&self, labels: &LabelSelector, fields: &FieldSelector) -> bool {
        let filter = &self.settings.filter;
        let has_name = |names: &std::collections::BTreeSet<String>| {
            (fields.terms()).any(|(field, equal, name)| {
                field == "metadata.name" && equal && names.contains(name)
            })
        };
        filter.names.as_ref().is_none_or(has_name)
            && filter.labels.iter().any(|own| labels.implies(own))
            && (filter.exclude.as_ref()).is_none_or(|excluded| labels.contradicts(excluded))
            && fields.implies(&filter.fields)
            && !self.settings.transform.may_drop()
    }
}
