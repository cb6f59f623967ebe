//! What a caller wants to apply, and its comparison with a live object.

pub(super) mod adoption;
pub(super) mod claim;
pub(super) mod first_apply;
pub(super) mod preconditions;
pub(super) mod take_over;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use self::{
    claim::{CLAIM, claim},
    preconditions::PRECONDITIONS,
    take_over::take_over,
};
use super::{
    Comparison, Difference, Reason, aggregation,
    built_in::Schema,
    diff,
    field_path::FieldPath,
    fields::Fields,
    place::{Effect, Owner, Place, Tail, twin},
    preserve_ignored::preserve_ignored,
    secret,
};
use crate::{
    Path,
    apply::{
        Error, Fingerprint, Ignore, IgnoreRule, TakeOver, canonical::canonical, ignore::reaches,
    },
    syntax::path::Step,
};

/// The fields of `metadata` that nobody owns.
pub(super) const UNOWNED: [&str; 10] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

/// The endpoint that an apply goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::apply) enum Part {
    Object,
    Status,
}

/// What a caller wants to apply: the desired object, the field manager and the ignore rules.
pub(in crate::apply) struct Intent<'a> {
    pub(super) desired: Value,
    pub(in crate::apply) part: Part,
    manager: &'a str,
    pub(super) ignore: &'a Ignore,
    /// Whether an `Applier` sends it. Unlike a single apply, that can rewrite `managedFields`
    /// first: see [`take_over`].
    pub(super) is_appliers: bool,
    /// What [`Applier::adopt`](crate::apply::Applier::adopt) was given, if anything.
    pub(super) adopts: Option<bool>,
    pub(super) take_over: TakeOver,
    /// Whether the kind is known to have a status subresource, so that an apply of the object
    /// ignores `status`.
    has_status_endpoint: bool,
}

impl<'a> Intent<'a> {
    pub(in crate::apply) fn new(
        mut desired: Value,
        part: Part,
        manager: &'a str,
        ignore: &'a Ignore,
    ) -> Result<Self, Error> {
        ignore.check()?;
        let (Some(api_version), Some(kind)) =
            (desired["apiVersion"].as_str(), desired["kind"].as_str())
        else {
            return Err(Error::invalid("it has no apiVersion or no kind"));
        };
        let schema = Schema::of(api_version, kind);
        let (is_secret, is_role) = (schema.is("Secret"), schema.is("ClusterRole"));
        let has_status_endpoint = schema != Schema::Custom;
        if !desired["metadata"].is_object() && !desired["metadata"].is_null() {
            return Err(Error::invalid("its metadata is not a map"));
        }
        if part == Part::Status {
            retain(&mut desired, |name| {
                ["apiVersion", "kind", "metadata", "status"].contains(&name)
            });
        }
        // The server refuses an apply that has `managedFields`.
        retain(&mut desired["metadata"], |name| {
            name != "managedFields" && (part == Part::Object || UNOWNED.contains(&name))
        });
        if let Some(metadata) = desired["metadata"].as_object_mut() {
            // An empty precondition is none. A null one would make a custom resource invalid.
            let is_empty = |value: &Value| value.is_null() || *value == "";
            metadata.retain(|name, value| !PRECONDITIONS.contains(&&**name) || !is_empty(value));
        }
        if is_role {
            aggregation::remove_placeholder(&mut desired);
        }
        // An if-absent rule must see whether a key exists, and a live Secret shows that only in
        // `data`.
        let mut rules = ignore.rules().iter();
        if is_secret && rules.any(|rule| matches!(rule, IgnoreRule::IfAbsent(_))) {
            secret::move_string_data(&mut desired);
        }
        Ok(Self {
            desired,
            part,
            manager,
            ignore,
            is_appliers: false,
            adopts: Some(true),
            take_over: TakeOver::Never,
            has_status_endpoint,
        })
    }

    pub(in crate::apply) fn for_applier(
        mut self,
        adopts: Option<bool>,
        take_over: TakeOver,
    ) -> Self {
        if self.schema().is("Secret") {
            secret::move_string_data(&mut self.desired);
        }
        if self.part == Part::Object {
            self.adopts = adopts;
        }
        (self.is_appliers, self.take_over) = (true, take_over);
        self
    }

    pub(in crate::apply) fn set_status_endpoint(&mut self) {
        self.has_status_endpoint = true;
    }

    pub(in crate::apply) fn labels(&self) -> &Value {
        &self.desired["metadata"]["labels"]
    }

    pub(in crate::apply) fn against(&self, live: &Value) -> Result<Comparison, Error> {
        if !live["metadata"].is_object() {
            return Err(Error::invalid("the live object's metadata is not a map"));
        }
        let taken = take_over(self, live);
        let live = taken.as_ref().map_or(live, |taken| &taken.object);
        let root = self.root(live);
        let mut wanted = self.owned(live);
        let keeps_claim = self.keeps_claim(&wanted, &root);
        let adds_claim = self.adds_claim(&wanted, live);
        let mut yielded = None;
        if self.schema().is("ClusterRole") {
            yielded = aggregation::yield_rules(&root, &mut wanted);
        } else if self.schema().is("Secret") && self.is_appliers {
            secret::spare_keys_of_others(&root, &mut wanted);
        }
        let (mut body, mut withheld) = preserve_ignored(&root, &wanted)?;
        withheld.extend(yielded);

        if keeps_claim {
            claim(&mut body);
        }
        let (mut differences, fingerprint, mut questions) = diff::diff(&root, &body);
        // The lack of a claim is not worth a write of its own.
        if adds_claim {
            claim(&mut body);
        }
        let has_updates = taken.as_ref().is_some_and(|taken| taken.has_updates);
        // Keys that we own under `stringData` come to be owned under `data` by the apply itself. So
        // `managedFields` needs a rewrite for them only if the apply drops something.
        let drops = differences.iter().any(|d| d.reason == Reason::Unwanted);
        let rewrite = taken
            .as_ref()
            .filter(|_| (has_updates || drops) && self.fits(live));
        let mut differs = |keys: &[&str], reason| {
            let path = Path::of_keys(keys.iter().copied());
            differences.push(Difference { path, reason });
        };
        if has_updates {
            differs(&["metadata", "managedFields"], Reason::Ownership);
        }
        // `managedFields` records our fields for one API version, so an apply in another version
        // changes it.
        let mut ours = entries(live).filter(|entry| self.is_ours(entry));
        if ours.any(|entry| entry["apiVersion"] != self.desired["apiVersion"]) {
            differs(&["apiVersion"], Reason::Ownership);
        }
        for name in PRECONDITIONS {
            if !self.meets(name, live) {
                differs(&["metadata", name], Reason::Value);
            }
        }
        if questions.len() < differences.len() {
            questions.clear();
        }
        Ok(Comparison {
            differences,
            questions,
            unmatched: self.unmatched(live),
            fingerprint,
            withheld,
            body: self.identified(body, live),
            managed_fields: rewrite.map(|taken| taken.managed_fields.clone()),
        })
    }

    /// Whether a `status` is sent that the server will ignore if the kind has a status subresource,
    /// while `live` does not show whether it has one.
    pub(in crate::apply) fn may_lose_status(&self, live: &Value) -> bool {
        self.part == Part::Object
            && self.desired.get("status").is_some()
            && !self.has_status_endpoint(live)
    }

    fn has_status_endpoint(&self, live: &Value) -> bool {
        self.has_status_endpoint || entries(live).any(|entry| entry["subresource"] == "status")
    }

    pub(super) fn schema(&self) -> Schema<'_> {
        let text = |name| self.desired[name].as_str().unwrap_or_default();
        Schema::of(text("apiVersion"), text("kind"))
    }

    pub(in crate::apply) fn fingerprint(&self) -> Fingerprint {
        let hasher = Sha256::new_with_prefix(canonical(&self.desired));
        hasher
            .chain_update(format!(
                "{:?} {:?} {:?}",
                self.ignore, self.adopts, self.take_over
            ))
            .finalize()
            .into()
    }

    /// Whether all that a comparison reads of `live` is as the server has it.
    pub(in crate::apply) fn can_judge(
        &self,
        live: &Value,
        is_intact: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let taken = take_over(self, live);
        let live = taken.as_ref().map_or(live, |taken| &taken.object);
        let has = |keys: &[&str]| is_intact(&Path::of_keys(keys.iter().copied()));
        let mut paths = self.ignore.rules().iter().filter_map(IgnoreRule::path);
        let wanted = self.owned(live);
        has(&["metadata", "managedFields"])
            && (!self.reads_owners() || has(&["metadata", "ownerReferences"]))
            && (!self.adds_claim(&wanted, live) || has(&["metadata", CLAIM]))
            && (!self.schema().is("Secret") || has(&["data"]))
            && paths.all(is_intact)
            && is_readable(&self.root(live), Some(&wanted.into()), is_intact)
    }

    /// The part of `desired` that an apply can own.
    pub(super) fn owned(&self, live: &Value) -> Map<String, Value> {
        let mut owned = self.desired.as_object().cloned().unwrap_or_default();
        owned.retain(|name, value| match name.as_str() {
            "apiVersion" | "kind" => false,
            "metadata" => {
                retain(value, |name| !UNOWNED.contains(&name));
                value.as_object().is_some_and(|map| !map.is_empty())
            }
            "status" => self.part == Part::Status || !self.has_status_endpoint(live),
            _ => true,
        });
        owned
    }

    /// Whether an entry of `managedFields` is our manager's, for the endpoint that we write to.
    pub(super) fn is_by_our_manager(&self, entry: &Value) -> bool {
        let subresource = match self.part {
            Part::Object => "",
            Part::Status => "status",
        };
        entry["manager"] == self.manager
            && entry["subresource"].as_str().unwrap_or_default() == subresource
    }

    /// Whether it is the entry of our applies.
    pub(super) fn is_ours(&self, entry: &Value) -> bool {
        self.is_by_our_manager(entry) && entry["operation"] == "Apply"
    }

    pub(super) fn is_our_update(&self, entry: &Value) -> bool {
        self.is_by_our_manager(entry) && entry["operation"] == "Update"
    }

    /// Whether this apply may be what created `live`.
    pub(in crate::apply) fn may_have_made(&self, live: &Value) -> bool {
        entries(live).any(|entry| self.is_ours(entry)) || self.owned(live).is_empty()
    }

    pub(super) fn ignores_manager_of(&self, entry: &Value) -> bool {
        let mut rules = self.ignore.rules().iter();
        rules.any(|rule| matches!(rule, IgnoreRule::Manager(name) if entry["manager"] == *name))
    }

    pub(super) fn root<'b>(&'b self, live: &'b Value) -> Place<'b> {
        let rules = self.ignore.rules();
        let owner = |entry: &'b Value| {
            Some(Owner {
                fields: Fields::of(entry)?,
                ignored: self.ignores_manager_of(entry),
            })
        };
        let tail = |rule: &'b IgnoreRule| {
            let (path, effect) = match rule {
                IgnoreRule::Path(path) => (path, Effect::Ignore),
                IgnoreRule::GrowOnly(path) => (path, Effect::GrowOnly),
                IgnoreRule::IfAbsent(path) => (path, Effect::IfAbsent),
                IgnoreRule::ListKey(list, field) => (list, Effect::Key(field)),
                IgnoreRule::Manager(_) => return None,
            };
            let steps = path.steps();
            Some(Tail { steps, effect })
        };
        let others = entries(live).filter(|entry| !self.is_ours(entry));
        Place {
            schema: self.schema(),
            field_path: FieldPath::ROOT,
            live: Some(live),
            ours: entries(live).find(|e| self.is_ours(e)).and_then(Fields::of),
            others: others.filter_map(owner).collect(),
            tails: rules.iter().filter_map(tail).collect(),
            under_ignored: false,
            under_atomic: false,
        }
    }

    pub(in crate::apply) fn unmatched(&self, live: &Value) -> Vec<IgnoreRule> {
        let is_found = |steps: &[Step]| reaches(steps, &self.desired) || reaches(steps, live);
        let matches = |rule: &IgnoreRule| match rule {
            IgnoreRule::Manager(name) => entries(live).any(|entry| entry["manager"] == *name),
            IgnoreRule::ListKey(list, field) => {
                let elements = [list.steps(), &[Step::Any]].concat();
                // A list without elements says nothing about the field.
                (is_found(list.steps()) && !is_found(&elements))
                    || is_found(&[&elements[..], &[Step::Key(field.clone())]].concat())
            }
            IgnoreRule::Path(path) | IgnoreRule::GrowOnly(path) | IgnoreRule::IfAbsent(path) => {
                is_found(path.steps()) || self.twin_of(path.steps()).is_some_and(|t| is_found(&t))
            }
        };
        let rules = self.ignore.rules().iter();
        rules.filter(|rule| !matches(rule)).cloned().collect()
    }

    /// Fails if an if-absent rule matches nothing. If its path is misspelt, the value that it was
    /// meant to protect would be overwritten on every pass.
    pub(in crate::apply) fn check_if_absent(&self, live: &Value) -> Result<(), Error> {
        let is_for_this_part = |path: &Path| {
            let is_status = matches!(path.steps(), [Step::Key(first), ..] if first == "status");
            is_status == (self.part == Part::Status)
        };
        let mut rules = self.ignore.rules().iter();
        if !rules.any(|rule| matches!(rule, IgnoreRule::IfAbsent(_))) {
            return Ok(());
        }
        let mut unmatched = self.unmatched(live).into_iter();
        unmatched.try_for_each(|rule| match rule {
            IgnoreRule::IfAbsent(path) if is_for_this_part(&path) => Err(Error::Unmatched { path }),
            _ => Ok(()),
        })
    }

    fn twin_of(&self, steps: &[Step]) -> Option<Vec<Step>> {
        let [Step::Key(first), rest @ ..] = steps else {
            return None;
        };
        let twin = Step::Key(twin(self.schema(), first)?.to_owned());
        Some([&[twin], rest].concat())
    }
}

/// Whether the cache has, as the server sent it, all that we want or own under `place`. A map that
/// the server merges key by key needs only those keys; any other value must be whole.
fn is_readable(
    place: &Place<'_>,
    wanted: Option<&Value>,
    is_intact: &dyn Fn(&Path) -> bool,
) -> bool {
    let wanted = wanted.and_then(Value::as_object);
    let names = wanted.into_iter().flat_map(Map::keys).map(String::as_str);
    let owned = place.ours.into_iter().flat_map(Fields::names);
    let only_owned = owned.filter(|name| !wanted.is_some_and(|map| map.contains_key(*name)));
    names.chain(only_owned).all(|name| {
        let (place, wanted) = (place.field(name), wanted.and_then(|map| map.get(name)));
        is_intact(&place.field_path.path())
            || (place.live.is_some_and(Value::is_object)
                && place.is_merged()
                && is_readable(&place, wanted, is_intact))
    })
}

/// The entries of an object's `managedFields`.
pub(super) fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
}

fn retain(map: &mut Value, keeps: impl Fn(&str) -> bool) {
    if let Value::Object(map) = map {
        map.retain(|name, _| keeps(name));
    }
}
