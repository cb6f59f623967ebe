//! One place in an object: its live value, its owners, and the rules that reach it.

use serde_json::Value;

use super::{
    built_in::Schema,
    field_path::{FieldPath, Hop},
    fields::Fields,
    pair::Pair,
};
use crate::{
    apply::ignore::{takes_element, takes_field},
    syntax::path::Step,
};

#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) schema: Schema<'a>,
    pub(super) field_path: FieldPath<'a>,
    pub(super) live: Option<&'a Value>,
    pub(super) ours: Option<Fields<'a>>,
    pub(super) others: Vec<Owner<'a>>,
    pub(super) tails: Vec<Tail<'a>>,
    pub(super) under_ignored: bool,
    pub(super) under_atomic: bool,
}

/// Another manager's fields.
#[derive(Clone, Copy)]
pub(super) struct Owner<'a> {
    pub(super) fields: Fields<'a>,
    pub(super) ignored: bool,
}

/// The steps of a rule's path that remain to be followed from a place, and what the rule does at
/// their end.
#[derive(Clone, Copy)]
pub(super) struct Tail<'a> {
    pub(super) steps: &'a [Step],
    pub(super) effect: Effect<'a>,
}

/// What a rule does where its path ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect<'a> {
    Ignore,
    GrowOnly,
    IfAbsent,
    /// This field is a part of the list's key.
    Key(&'a str),
}

impl Tail<'_> {
    /// Whether the rule leaves a value to others, as all but a list's key do.
    fn is_path(&self) -> bool {
        !matches!(self.effect, Effect::Key(_))
    }
}

/// In a Secret, returns `stringData` for `data` and the other way round. A rule or another manager
/// that names one of the two means both.
pub(super) fn twin(schema: Schema<'_>, field: &str) -> Option<&'static str> {
    match (schema, field) {
        (Schema::BuiltIn("Secret"), "data") => Some("stringData"),
        (Schema::BuiltIn("Secret"), "stringData") => Some("data"),
        _ => None,
    }
}

impl<'a> Place<'a> {
    pub(super) fn field<'b>(&'b self, name: &'b str) -> Place<'b> {
        let twin = twin(self.schema, name).filter(|_| self.field_path.ends_with(""));
        let takes =
            |step: &Step| takes_field(step, name) || twin.is_some_and(|t| takes_field(step, t));
        let live = self.live.and_then(|live| live.get(name));
        let mut place = self.child(Hop::Field(name), Some(&format!("f:{name}")), live, takes);
        if let Some(twin) = twin {
            place.others.extend(self.others_at(&format!("f:{twin}")));
        }
        place
    }

    pub(super) fn element<'b>(&'b self, pair: &'b Pair<'b>) -> Place<'b> {
        let takes = |step: &Step| {
            let mut sides = [pair.wanted, pair.live].into_iter().flatten();
            sides.any(|element| takes_element(step, pair.index, element))
        };
        self.child(
            Hop::Element(pair.index, pair.label()),
            pair.id,
            pair.live,
            takes,
        )
    }

    fn child<'b>(
        &'b self,
        turn: Hop<'b>,
        id: Option<&str>,
        live: Option<&'b Value>,
        takes: impl Fn(&Step) -> bool,
    ) -> Place<'b> {
        let follow = |tail: &Tail<'a>| {
            let (step, steps) = tail.steps.split_first()?;
            takes(step).then_some(Tail { steps, ..*tail })
        };
        Place {
            schema: self.schema,
            field_path: self.field_path.then(turn),
            live,
            ours: self.ours.zip(id).and_then(|(ours, id)| ours.child(id)),
            others: id.into_iter().flat_map(|id| self.others_at(id)).collect(),
            tails: self.tails.iter().filter_map(follow).collect(),
            under_ignored: self.is_ignored(),
            under_atomic: self.is_atomic(),
        }
    }

    fn others_at(&self, id: &str) -> impl Iterator<Item = Owner<'a>> {
        self.others.iter().filter_map(move |owner| {
            let fields = owner.fields.child(id)?;
            Some(Owner { fields, ..*owner })
        })
    }

    /// Returns what each manager owns here, our own fields first.
    pub(super) fn owners(&self) -> impl Iterator<Item = Fields<'a>> {
        let others = self.others.iter().map(|owner| owner.fields);
        self.ours.into_iter().chain(others)
    }

    /// Whether the server is known to merge what is here, rather than replace it.
    pub(super) fn is_merged(&self) -> bool {
        !self.under_atomic
            && (self.field_path.ends_with("")
                || self.owners().any(|fields| !fields.is_leaf())
                || (self.live.is_some_and(Value::is_object)
                    && self.schema.is_granular(&self.field_path)))
    }

    /// Whether what is here is owned as a whole, or is a part of such a value.
    pub(super) fn is_atomic(&self) -> bool {
        self.under_atomic || (self.owners().next().is_some() && !self.is_merged())
    }

    pub(super) fn is_ignored(&self) -> bool {
        self.is_ignored_by_path() || self.is_theirs()
    }

    /// Whether a path ends here that ignores what is here, or a place further up is ignored.
    pub(super) fn is_ignored_by_path(&self) -> bool {
        let is_present = self.live.is_some_and(|live| !live.is_null());
        self.under_ignored
            || self.ends(Effect::Ignore)
            || (is_present && self.ends(Effect::IfAbsent))
    }

    /// Whether an ignored manager owns all that is here.
    pub(super) fn is_theirs(&self) -> bool {
        // To own an empty map is not to own what may be put in it.
        let is_empty = self
            .live
            .and_then(Value::as_object)
            .is_some_and(|m| m.is_empty());
        self.others.iter().any(|owner| owner.ignored) && !self.is_merged() && !is_empty
    }

    /// The same place as it would be if no manager were ignored.
    pub(super) fn without_ignored_managers(&self) -> Self {
        let mut place = self.clone();
        for owner in &mut place.others {
            owner.ignored = false;
        }
        place
    }

    pub(super) fn is_grow_only(&self) -> bool {
        self.ends(Effect::GrowOnly)
    }

    fn ends(&self, effect: Effect<'_>) -> bool {
        let mut tails = self.tails.iter();
        tails.any(|tail| tail.steps.is_empty() && tail.effect == effect)
    }

    /// Whether the path of a rule that leaves a value to others ends here.
    pub(super) fn ends_a_path(&self) -> bool {
        let mut tails = self.tails.iter();
        tails.any(|tail| tail.steps.is_empty() && tail.is_path())
    }

    /// Whether the path of a rule that leaves a value to others may end here or further down.
    pub(super) fn has_paths(&self) -> bool {
        self.tails.iter().any(Tail::is_path)
    }

    /// Whether a grow-only path may end here or further down.
    pub(super) fn may_grow(&self) -> bool {
        let mut tails = self.tails.iter();
        tails.any(|tail| tail.effect == Effect::GrowOnly)
    }

    /// Whether any rule may hold here or further down.
    pub(super) fn has_rules(&self) -> bool {
        self.under_ignored || self.has_paths() || self.others.iter().any(|o| o.ignored)
    }
}
