//! Who owns which field, and server-side apply.
//!
//! This shares no code with the module `apply`, so that each can be a test of the other.

mod entries;
mod field_set;
mod typed;

use serde_json::{Value, json};

pub(super) use self::entries::differ_only_in_time;
use self::{
    entries::{Entry, Operation},
    field_set::{FieldSet, Path},
    typed::{Difference, Typed, with_containers},
};
use super::{
    kinds::Served,
    response::{Cause, Refusal},
    strategy::{self, set},
};

/// The manager that is given the existing fields when an object with no `managedFields` is first
/// applied.
const FIRST_OWNER: &str = "before-first-apply";

/// One write's view of the fields of an object.
#[derive(Clone, Copy)]
pub(super) struct FieldManager<'a> {
    pub(super) kind: &'a Served,
    pub(super) name: &'a str,
    pub(super) subresource: &'a str,
    pub(super) now: &'a str,
}

impl FieldManager<'_> {
    /// Gives `new` its `managedFields` after a write that is no apply: the manager takes over each
    /// field that it changed. `given` is what the client sent as `managedFields`.
    pub(super) fn update(self, live: Option<&Value>, new: &mut Value, given: &Value) {
        let (old, stored) = self.take_apart(live);
        let mut entries = match entries::decode(given) {
            _ if !self.subresource.is_empty() => stored,
            _ if *given == json!([{}]) || *given == json!([]) => Vec::new(),
            given if given.is_empty() => stored,
            given => given,
        };
        set(&mut new["metadata"], "managedFields", Value::Null);
        // An object that has lost its entries gets none until it is applied.
        if live.is_none() || !entries.is_empty() {
            self.take_over(&old, new, &mut entries);
        }
        set(
            &mut new["metadata"],
            "managedFields",
            entries::encode(entries),
        );
    }

    /// The object after an apply of `config`, with its `managedFields`.
    pub(super) fn apply(
        self,
        live: Option<&Value>,
        config: &Value,
        force: bool,
    ) -> Result<Value, Refusal> {
        let (old, mut entries) = self.take_apart(live);
        if entries.is_empty() {
            let first_owner = Self {
                name: FIRST_OWNER,
                ..self
            };
            first_owner.take_over(&strategy::blank(self.kind), &old, &mut entries);
        }
        let mut own = self.entry(Operation::Apply, self.typed(config).fields());
        let earlier = entries
            .extract_if(.., |entry| entry.has_owner_of(&own))
            .last();

        let mut new = self.typed(&old).merge(self.typed(config));
        if let Some(earlier) = &earlier {
            let owned = entries.iter().chain([&own]).flat_map(|entry| &entry.fields);
            new = self.prune(&new, &earlier.fields, &owned.cloned().collect());
        }
        let difference = self.difference(&old, &new);
        if !force {
            refuse_conflicts(&entries, &difference.changed)?;
        }
        disown(&mut entries, &difference);
        own.fields.retain(|path| is_ownable(path));
        if new == old {
            own.time = earlier.and_then(|earlier| earlier.time);
        }
        entries.push(own);
        set(
            &mut new["metadata"],
            "managedFields",
            entries::encode(entries),
        );
        Ok(new)
    }

    /// Removes what the manager applied `earlier`, unless it is still `owned` by anyone.
    ///
    /// A struct goes with the last owned field in it, and takes along what nobody owns, such as
    /// defaults. So does an item of a list that nobody owns as an item.
    fn prune(self, merged: &Value, earlier: &FieldSet, owned: &FieldSet) -> Value {
        let (schema, merged) = (&self.kind.schema, self.typed(merged));
        let fields_of = |value: Typed<'_>| with_containers(schema, &value.fields());
        let left_without = |gone: &FieldSet| fields_of(self.typed(&merged.without(gone)));
        let (all, earlier) = (fields_of(merged), with_containers(schema, earlier));

        let claimed = &left_without(&earlier) | &with_containers(schema, owned);
        let lost = &all - &left_without(&(&all - &claimed));
        merged.without(&(&lost & &earlier))
    }

    fn take_over(self, old: &Value, new: &Value, entries: &mut Vec<Entry>) {
        let difference = self.difference(old, new);
        disown(entries, &difference);
        let mut own = self.entry(Operation::Update, difference.changed);
        own.fields.retain(|path| is_ownable(path));
        if !own.fields.is_empty() {
            let earlier: Vec<_> = entries
                .extract_if(.., |entry| entry.has_owner_of(&own))
                .collect();
            own.fields
                .extend(earlier.into_iter().flat_map(|entry| entry.fields));
            entries.push(own);
        }
    }

    /// Splits an object into its content and the entries of its `managedFields`.
    fn take_apart(self, live: Option<&Value>) -> (Value, Vec<Entry>) {
        let mut object = live.cloned().unwrap_or_else(|| strategy::blank(self.kind));
        let entries = entries::decode(&object["metadata"]["managedFields"]);
        set(&mut object["metadata"], "managedFields", Value::Null);
        (object, entries)
    }

    fn entry(self, operation: Operation, mut fields: FieldSet) -> Entry {
        fields.retain(|path| self.can_write(path));
        Entry {
            operation,
            time: Some(self.now.to_owned()),
            manager: self.name.to_owned(),
            api_version: self.kind.resource.api_version.clone(),
            subresource: self.subresource.to_owned(),
            fields,
        }
    }

    fn difference(self, old: &Value, new: &Value) -> Difference {
        let mut difference = self.typed(old).difference_to(self.typed(new));
        difference.changed.retain(|path| self.can_write(path));
        difference.removed.retain(|path| self.can_write(path));
        difference
    }

    /// A write to an object leaves its status as it is, and a write to the status leaves the rest.
    fn can_write(self, path: &Path) -> bool {
        let is_status = path.first().is_some_and(|step| step == "f:status");
        !self.kind.has_status || is_status == (self.subresource == "status")
    }

    fn typed<'v>(&'v self, value: &'v Value) -> Typed<'v> {
        Typed::new(&self.kind.schema, value)
    }
}

/// Nobody owns an object's identity, or what the server writes.
fn is_ownable(path: &[String]) -> bool {
    match path {
        [] => false,
        [top] => !matches!(&**top, "f:apiVersion" | "f:kind" | "f:metadata"),
        [top, field] if top == "f:metadata" => !matches!(
            &**field,
            "f:name"
                | "f:namespace"
                | "f:uid"
                | "f:resourceVersion"
                | "f:generation"
                | "f:creationTimestamp"
                | "f:selfLink"
        ),
        _ => true,
    }
}

fn disown(entries: &mut [Entry], Difference { changed, removed }: &Difference) {
    for entry in entries {
        entry
            .fields
            .retain(|path| !changed.contains(path) && !removed.contains(path));
    }
}

fn refuse_conflicts(others: &[Entry], changed: &FieldSet) -> Result<(), Refusal> {
    let mut causes = Vec::new();
    for other in others {
        causes.extend(other.fields.intersection(changed).map(|path| Cause {
            reason: "FieldManagerConflict",
            message: format!("conflict with {}", other.owner()),
            field: field_set::display(path),
        }));
    }
    let each: Vec<_> = causes
        .iter()
        .map(|cause| format!("{}: {}", cause.message, cause.field))
        .collect();
    let count = match causes.len() {
        0 => return Ok(()),
        1 => "1 conflict".to_owned(),
        many => format!("{many} conflicts"),
    };
    let mut refusal = Refusal::new(
        409,
        format!("Apply failed with {count}: {}", each.join("\n")),
    );
    refusal.causes = causes;
    Err(refusal)
}
