//! The writes of one call, and what they come to.

use std::sync::atomic::AtomicBool;

use kube::api::PatchParams;
use serde_json::{Value, json};

use super::{Answer, Need, Pass};
use crate::{
    Path,
    apply::{
        Applied, Comparison, Difference, Error, Outcome, Reason, compare::Part, objects::version_of,
    },
};

impl Pass<'_> {
    /// Sends the apply, and a second one if the result needs it. `before` is the live object with
    /// its comparison, if the object was seen.
    pub(super) async fn write(
        &mut self,
        before: Option<(&Value, Comparison)>,
    ) -> Result<Answer, Error> {
        if self.outcome == Outcome::Unchanged {
            self.differences.clear();
        }
        let reasons = before
            .as_ref()
            .map(|(_, comparison)| comparison.differences.clone());
        let mut written = match before {
            Some((live, comparison)) => self.change(live, comparison).await?,
            None => self.send(&self.intent.for_create()?).await?,
        };
        let mut after = self.intent.against(&written).ok();
        let reasons = reasons.unwrap_or_default();
        let is_left =
            |after: &mut Comparison| self.intent.fits(&written) && needs_more(&reasons, after);
        if let Some(rest) = after.take_if(is_left) {
            written = self.change(&written, rest).await?;
            after = self.intent.against(&written).ok();
        }
        Ok(self.finish(written, after).await)
    }

    /// Waits for the cache to show the write, and builds the call's answer. `after` compares the
    /// desired object with what was written.
    pub(super) async fn finish(&mut self, written: Value, after: Option<Comparison>) -> Answer {
        if let Some(after) = &after {
            self.learn(&written, after);
        }
        self.note_labelled(&written);
        self.applier.objects.wait_for_writes(&self.name).await;
        if self.outcome == Outcome::Created {
            self.differences.clear();
        }
        let applied = Applied {
            outcome: self.outcome,
            differences: std::mem::take(&mut self.differences),
            unmatched: self.intent.unmatched(&written),
            withheld: after.map(|after| after.withheld).unwrap_or_default(),
            written: Some(written),
        };
        (applied, None)
    }

    /// Sends the body that the comparison built. If the comparison assumed a take-over, that is
    /// written first, and undone if the server then refuses the body.
    async fn change(&mut self, live: &Value, comparison: Comparison) -> Result<Value, Error> {
        for difference in comparison.differences {
            if !self.differences.contains(&difference) {
                self.differences.push(difference);
            }
        }
        let part = self.intent.part as usize;
        let (mut body, fingerprint) = (comparison.body, comparison.fingerprint);
        let was_undone =
            self.recall(|memo| memo.undone[part].clone()).as_deref() == Some(&fingerprint);
        let Some(managed_fields) = comparison.managed_fields.filter(|_| !was_undone) else {
            return self.send(&body).await;
        };
        let taken = match self.set_owners(live, managed_fields, &mut body).await {
            // The right to write a status does not include the right to write `managedFields`.
            Err(error) if error.code() == Some(403) && self.intent.part == Part::Status => {
                self.log(
                    "status fields that this manager wrote by an update cannot be removed without \
                     the right to patch the object itself",
                );
                return self.send(&body).await;
            }
            taken => taken?,
        };
        let refusal = match self.send(&body).await {
            Err(error) if is_about_content(&error) => error,
            result => return result,
        };

        let restored = self.intent.undo_take_over(&taken).ok_or(refusal)?;
        self.set_owners(&taken, restored, &mut body).await?;
        self.remember(|memo| memo.undone[part] = Some(Box::new(fingerprint)));
        let written = self.send(&body).await?;
        self.log("the fields that this manager wrote earlier and does not send were left in place, since \
             the server refuses the object without them");
        Ok(written)
    }

    /// Replaces the `managedFields` of `live` on the server. That gives the object a new resource
    /// version, so the precondition in `body` is updated to it.
    async fn set_owners(
        &mut self,
        live: &Value,
        managed_fields: Value,
        body: &mut Value,
    ) -> Result<Value, Error> {
        let patch = json!({"metadata": {
            "resourceVersion": version_of(live),
            "managedFields": managed_fields,
        }});
        self.is_guarded |= !self.intent.has_version();
        let (objects, name) = (&self.applier.objects, &self.name);
        let (manager, in_doubt) = (&self.applier.manager, AtomicBool::new(false));
        let request = objects.endpoint.merge(name, manager, &patch, &in_doubt);
        let (_, written) = objects
            .write(name, Some(&patch), request, &in_doubt)
            .await?;
        self.note_write(false);
        if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
            *version = written["metadata"]["resourceVersion"].clone();
        }
        Ok(written)
    }

    async fn send(&mut self, body: &Value) -> Result<Value, Error> {
        match self.send_as_is(body).await {
            // The server refuses the empty status. An apply without one removes the same fields,
            // and `needs_more` then asks for a second apply, which puts `{}` back.
            Err(error) if body["status"] == json!({}) && is_null_map(&error) => {
                let mut body = body.clone();
                if let Some(body) = body.as_object_mut() {
                    body.remove("status");
                }
                self.send_as_is(&body).await
            }
            result => result,
        }
    }

    async fn send_as_is(&mut self, body: &Value) -> Result<Value, Error> {
        let (objects, name, part) = (&self.applier.objects, &self.name, self.intent.part);
        let mut params = PatchParams::apply(&self.applier.manager);
        params.force = self.is_forced;
        let in_doubt = AtomicBool::new(false);
        let request = objects.endpoint.apply(name, part, &params, body, &in_doubt);
        let result = objects.write(name, Some(body), request, &in_doubt).await;
        if in_doubt.into_inner() {
            self.note_write(self.is_absent && part == Part::Object);
        }
        let (is_new, written) = result?;
        self.note_write(is_new);
        Ok(written)
    }

    /// Records that a write has landed, or may have. From here on, the call does not answer
    /// `Unchanged`, and its answer holds the whole object.
    fn note_write(&mut self, is_create: bool) {
        self.need = Need::Object;
        if is_create {
            self.outcome = Outcome::Created;
        } else if self.outcome == Outcome::Unchanged {
            self.outcome = Outcome::Patched;
        }
    }

    fn log(&self, warning: &str) {
        tracing::warn!(
            kind = self.applier.objects.endpoint.resource.kind,
            namespace = self.name.key.namespace(),
            name = self.name.key.name(),
            "{warning}"
        );
    }
}

/// Whether a second apply is needed. `before` has the differences that caused the first, and
/// `after` those that remain. Most that remain are the server's own doing, and another apply would
/// not remove them.
fn needs_more(before: &[Difference], after: &Comparison) -> bool {
    // An object that was not seen may turn out to have fields to take over.
    let was_blind = before.is_empty() && after.managed_fields.is_some();
    // The server removes a keyed list together with its last element, even if it is sent as `[]`.
    // An emptied status goes in the same way.
    let was_emptied = |left: &Difference| {
        let mut dropped = before.iter().filter(|d| d.reason() == Reason::Unwanted);
        let is_inside =
            |path: &Path| path != left.path() && path.steps().starts_with(left.path().steps());
        left.reason() == Reason::Value && dropped.any(|d| is_inside(d.path()))
    };
    was_blind || after.differences.iter().any(was_emptied)
}

/// Whether validation or admission refused the object that a write would have made.
fn is_about_content(error: &Error) -> bool {
    let is_clients =
        |code| (400..500).contains(&code) && ![401, 404, 408, 409, 410, 429].contains(&code);
    error.code().is_some_and(is_clients)
}

/// Whether the server made `null` of an emptied map in a custom resource, and then refused that.
/// Older servers do not name the field.
fn is_null_map(error: &Error) -> bool {
    let Error::Refused { status, .. } = error else {
        return false;
    };
    status.code == 422 && status.message.contains(r#"must be of type object: "null""#)
}
