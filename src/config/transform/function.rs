//! A user's typed function as a step of a transform.

use std::{
    any::Any,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube::{Resource, core::ApiResource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::prune::IDENTITY;
use crate::syntax::json;

type Call = dyn Fn(&[u8]) -> Result<Option<Value>, String> + Send + Sync;

#[derive(Clone)]
pub(super) struct Function {
    call: Arc<Call>,
    pub(super) may_drop: bool,
    /// The group and kind that it takes; `None` for all.
    kind: Option<(String, String)>,
    /// Whether the function takes only the metadata, so that the rest of the object stays as it is.
    metadata_only: bool,
}

impl Function {
    pub(super) fn new<K>(
        function: impl Fn(K) -> Option<K> + Send + Sync + 'static,
        may_drop: bool,
    ) -> Self
    where
        K: Resource + DeserializeOwned + Serialize + 'static,
    {
        let call = move |json: &[u8]| {
            let object = json::decode(json)
                .map_err(|misfit| format!("it does not fit the transform's type: {misfit}"))?;
            let changed = function(object).map(serde_json::to_value).transpose();
            changed.map_err(|_| "what the transform returned does not serialize".to_owned())
        };
        let fixed = (&() as &dyn Any).downcast_ref::<K::DynamicType>();
        Self {
            call: Arc::new(call),
            may_drop,
            kind: fixed.map(|unit| (K::group(unit).into_owned(), K::kind(unit).into_owned())),
            metadata_only: K::metadata_api(),
        }
    }

    pub(super) fn takes(&self, resource: &ApiResource) -> bool {
        let kind = self.kind.as_ref();
        kind.is_none_or(|(group, kind)| *group == resource.group && *kind == resource.kind)
    }

    pub(super) fn apply(&self, json: &[u8]) -> Result<Option<Vec<u8>>, String> {
        // A panic's message may quote the object, so it is not passed on.
        let changed = catch_unwind(AssertUnwindSafe(|| (self.call)(json)))
            .map_err(|_| "the transform panicked")??;
        let mut object = match changed {
            None => return Ok(None),
            Some(Value::Object(object)) => object,
            Some(_) => return Err("what the transform returned is not an object".to_owned()),
        };
        let mut metadata = match object.remove("metadata") {
            Some(Value::Object(metadata)) => metadata,
            _ => Map::new(),
        };
        if self.metadata_only {
            object = json::decode(json).map_err(|misfit| misfit.to_string())?;
        }
        restore(
            &mut metadata,
            json::member(json, "metadata").unwrap_or_default(),
            &IDENTITY,
        );
        restore(&mut object, json, &["apiVersion", "kind"]);
        object.insert("metadata".to_owned(), Value::Object(metadata));
        Ok(Some(Value::Object(object).to_string().into_bytes()))
    }
}

/// Sets the fields `keys` of `changed` back to what they are in `original`.
fn restore(changed: &mut Map<String, Value>, original: &[u8], keys: &[&str]) {
    for &key in keys {
        match json::member(original, key).and_then(|text| serde_json::from_slice(text).ok()) {
            Some(value) => changed.insert(key.to_owned(), value),
            None => changed.remove(key),
        };
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.call, &other.call)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some((_, kind)) => write!(f, "a function of {kind}"),
            None => f.write_str("a function of any kind"),
        }
    }
}
