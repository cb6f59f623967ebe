//! Requests for the objects of one kind.

use std::{any::TypeId, sync::atomic::AtomicBool};

use http::StatusCode;
use kube::{
    Resource,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, Preconditions},
    core::{ApiResource, ClusterResourceScope, DynamicObject, Request, Status, request},
    discovery::Scope,
};
use serde::Serialize;
use serde_json::Value;

use super::{Error, compare::Part};
use crate::{
    Cache, Failure, FieldSelector, KindName, ObjectName,
    cache::hooks,
    syntax::key::{Key, is_name, path_segment},
};

/// The number of objects in a page of a list.
const PAGE: u32 = 250;
/// What kube is given for a name or a namespace, since 4.2 puts those into a URL as they are, and 5
/// encodes them.
const STAND_IN: &str = "_";

/// One object of the kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name {
    /// The number of the client that is used for it. Another client may lead to another cluster,
    /// where the same name is another object.
    pub(super) origin: usize,
    pub(super) key: Key,
}

pub(super) struct Endpoint {
    pub(super) cache: Cache,
    pub(super) resource: ApiResource,
    pub(super) scope: Scope,
}

pub(super) fn scope_of<K: Resource<Scope: 'static>>() -> Scope {
    if TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>() {
        Scope::Cluster
    } else {
        Scope::Namespaced
    }
}

impl Endpoint {
    pub(super) fn is_secret(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Secret"
    }

    /// `object` as JSON with this kind's `apiVersion` and `kind`, and its name.
    pub(super) fn identify(&self, object: &impl Serialize) -> Result<(Name, Value), Error> {
        // The error is dropped, because serde's message may quote a value.
        let json = serde_json::to_value(object).ok().filter(Value::is_object);
        let mut json = json.ok_or_else(|| Error::invalid("it does not serialize as a JSON map"))?;
        let ApiResource {
            api_version, kind, ..
        } = &self.resource;
        for (field, ours) in [("apiVersion", api_version), ("kind", kind)] {
            if !json[field].is_null() && json[field] != **ours {
                return Err(Error::invalid(format!(
                    "its {field} is {}, not {ours}",
                    json[field]
                )));
            }
            json[field] = ours.as_str().into();
        }

        let segment = |field: &str| match json["metadata"][field].as_str() {
            None | Some("") => Err(Error::invalid(format!(
                "a {kind} needs a text in metadata.{field}"
            ))),
            Some(text) if is_name(text) => Ok(text),
            Some(text) => Err(Error::invalid(format!("{text:?} is not a valid {field}"))),
        };
        let is_namespaced = self.scope == Scope::Namespaced;
        let name = segment("name")?;
        let namespace = is_namespaced.then(|| segment("namespace")).transpose()?;
        let name = Name {
            origin: self.cache.origin_for(&self.resource, namespace),
            key: Key::new(namespace.unwrap_or_default(), name),
        };
        if let Some(metadata) = json["metadata"].as_object_mut().filter(|_| !is_namespaced) {
            metadata.remove("namespace");
        }
        Ok((name, json))
    }

    pub(super) fn describe(&self, name: &Name) -> ObjectName {
        let (kind, (namespace, name)) = (KindName::from(&self.resource), name.key.parts());
        ObjectName::new(kind.to_string(), namespace, name)
    }

    fn request(&self, name: &Name) -> Request {
        let path = DynamicObject::url_path(&self.resource, name.key.namespace().map(|_| STAND_IN));
        let [from, to] = [STAND_IN, &path_segment(name.key.parts().0)]
            .map(|text| format!("/namespaces/{text}/"));
        Request::new(path.replacen(&from, &to, 1))
    }

    /// A request about one object, whose name `build` must take from its second argument.
    fn request_about(
        &self,
        name: &Name,
        build: impl FnOnce(&Request, &str) -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<http::Request<Vec<u8>>, request::Error> {
        let urls = self.request(name);
        let mut request = build(&urls, STAND_IN)?;
        let [from, to] = [STAND_IN, &path_segment(name.key.name())]
            .map(|text| format!("{}/{text}", urls.url_path));
        let uri = http::Uri::try_from(request.uri().to_string().replacen(&from, &to, 1));
        *request.uri_mut() = uri.map_err(|error| request::Error::BuildRequest(error.into()))?;
        Ok(request)
    }

    pub(super) async fn get(
        &self,
        name: &Name,
        metadata_only: bool,
    ) -> Result<Option<Value>, Error> {
        let request = self.request_about(name, |urls, name| match metadata_only {
            true => urls.get_metadata(name, &GetParams::default()),
            false => urls.get(name, &GetParams::default()),
        });
        found(self.send(name, request).await)
    }

    /// Reads the object by a dry run of an empty patch, which takes only the rights of an apply.
    pub(super) async fn get_by_patch(
        &self,
        name: &Name,
        part: Part,
    ) -> Result<Option<Value>, Error> {
        let params = PatchParams::default().dry_run();
        let patch = Patch::Merge(Value::Object(Default::default()));
        found(
            self.send(name, self.patch(name, part, &params, &patch))
                .await,
        )
    }

    /// Reads the object's metadata by a list, which takes no right to `get`.
    pub(super) async fn list_one(&self, name: &Name) -> Result<Option<Value>, Error> {
        let fields = FieldSelector::default().with_term("metadata.name", true, name.key.name());
        let params = ListParams::default().fields(&fields.to_string());
        Ok(self.list_metadata(name, params, |_| true).await?.pop())
    }

    /// Lists metadata with the client and in the namespace of `scope`, and keeps what is `wanted`.
    pub(super) async fn list_metadata(
        &self,
        scope: &Name,
        params: ListParams,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
        loop {
            let request = self.request(scope).list_metadata(&params);
            let (_, page) = self.send(scope, request).await?;
            let items = page["items"].as_array().into_iter().flatten();
            kept.extend(items.filter(|item| wanted(item)).cloned());
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(kept),
                Some(token) if params.continue_token.as_deref() == Some(token) => {
                    return Err(self.failed(scope, Failure::malformed("a page leads to itself")));
                }
                Some(token) => params = params.continue_token(token),
            }
        }
    }

    fn patch(
        &self,
        name: &Name,
        part: Part,
        params: &PatchParams,
        patch: &Patch<impl Serialize>,
    ) -> Result<http::Request<Vec<u8>>, request::Error> {
        self.request_about(name, |urls, name| match part {
            Part::Object => urls.patch(name, params, patch),
            Part::Status => urls.patch_subresource("status", name, params, patch),
        })
    }

    /// Sends an apply, and returns whether it created the object, and the object. `in_doubt` is set
    /// if an earlier try got no clear answer, and so may have landed.
    pub(super) async fn apply(
        &self,
        name: &Name,
        part: Part,
        params: &PatchParams,
        body: &Value,
        in_doubt: &AtomicBool,
    ) -> Result<(bool, Value), Error> {
        let request = self.patch(name, part, params, &Patch::Apply(body));
        let request = request.map(|request| request.map(safe_as_yaml));
        let (code, object) = self.exchange(name, request, in_doubt).await?;
        Ok((code == StatusCode::CREATED, object))
    }

    /// A JSON merge patch. It answers as [`apply`](Self::apply) does, though it never creates.
    pub(super) async fn merge(
        &self,
        name: &Name,
        manager: &str,
        patch: &Value,
        in_doubt: &AtomicBool,
    ) -> Result<(bool, Value), Error> {
        let params = PatchParams {
            field_manager: Some(manager.to_owned()),
            ..PatchParams::default()
        };
        let request = self.patch(name, Part::Object, &params, &Patch::Merge(patch));
        Ok((false, self.exchange(name, request, in_doubt).await?.1))
    }

    /// Deletes the object if it still has the uid and the version in `metadata`. It answers as
    /// [`apply`](Self::apply) does, with the object or a `Status`.
    pub(super) async fn delete(
        &self,
        name: &Name,
        metadata: &Value,
        in_doubt: &AtomicBool,
    ) -> Result<(bool, Value), Error> {
        let text = |field: &str| metadata[field].as_str().map(str::to_owned);
        // Without a policy, some kinds such as Jobs would leave their Pods behind.
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: text("uid"),
            resource_version: text("resourceVersion"),
        });
        let request = self.request_about(name, |urls, name| urls.delete(name, &params));
        Ok((false, self.exchange(name, request, in_doubt).await?.1))
    }

    /// Asks the discovery of the object's cluster whether the kind, a custom resource, has a status
    /// subresource.
    pub(super) async fn has_status(&self, name: &Name) -> Result<bool, Error> {
        let request = self.document("/apis");
        let (_, list) = self.send(name, request).await?;
        let status = format!("{}/status", self.resource.plural);
        let mut resources = list["resources"].as_array().into_iter().flatten();
        Ok(resources.any(|resource| resource["name"] == status))
    }

    /// The OpenAPI document of the kind's group and version, from the object's cluster.
    pub(super) async fn openapi(&self, name: &Name) -> Result<Vec<u8>, Error> {
        let request = self.document("/openapi/v3/apis");
        Ok(self.call(name, request, &AtomicBool::new(false)).await?.1)
    }

    fn document(&self, root: &str) -> Result<http::Request<Vec<u8>>, request::Error> {
        let request = http::Request::get(format!("{root}/{}", self.resource.api_version));
        let request = request.header(http::header::ACCEPT, "application/json");
        request
            .body(Vec::new())
            .map_err(request::Error::BuildRequest)
    }

    pub(super) fn failed(&self, name: &Name, failure: Failure) -> Error {
        let object = self.describe(name);
        Error::Request { object, failure }
    }

    async fn send(
        &self,
        name: &Name,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<(StatusCode, Value), Error> {
        self.exchange(name, request, &AtomicBool::new(false)).await
    }

    async fn exchange(
        &self,
        name: &Name,
        request: Result<http::Request<Vec<u8>>, request::Error>,
        in_doubt: &AtomicBool,
    ) -> Result<(StatusCode, Value), Error> {
        let (code, body) = self.call(name, request, in_doubt).await?;
        // This error cannot leak a value: parsing into a `Value` fails only on syntax, and quotes
        // nothing.
        let object = serde_json::from_slice(&body).map_err(kube::Error::SerdeError);
        let object = object.map_err(|error| self.failed(name, Failure::from_kube(&error, "")))?;
        Ok((code, object))
    }

    /// Sends a request, with retries. It does not use `Client::request`, which would hide the
    /// status code and log a body that it cannot parse.
    async fn call(
        &self,
        name: &Name,
        request: Result<http::Request<Vec<u8>>, request::Error>,
        in_doubt: &AtomicBool,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        let request = request.map_err(kube::Error::BuildRequest);
        let request = request.map_err(|error| self.failed(name, Failure::from_kube(&error, "")))?;
        let client = self.cache.client_of(name.origin);
        let answer = hooks::send_with_retries(client, &request, self.cache.limits(), in_doubt)
            .await
            .map_err(|failure| self.failed(name, failure))?;
        let (code, body) = (answer.status, answer.body);
        if code.is_success() {
            return Ok((code, body));
        }
        let plain = || {
            let text: String = String::from_utf8_lossy(&body)
                .trim()
                .chars()
                .take(500)
                .collect();
            Status::failure(&text, "")
        };
        let status = serde_json::from_slice(&body).unwrap_or_else(|_| plain());
        let status = status.with_code(code.as_u16());
        Err(Error::Refused {
            object: self.describe(name),
            status: Box::new(if self.is_secret() {
                without_values(status)
            } else {
                status
            }),
        })
    }
}

fn found(answer: Result<(StatusCode, Value), Error>) -> Result<Option<Value>, Error> {
    match answer {
        Err(error) if error.code() == Some(404) => Ok(None),
        answer => answer.map(|(_, object)| Some(object)),
    }
}

/// The server reads an apply as YAML, which refuses some characters that JSON allows in a string,
/// and folds others as line breaks. Escaped, they arrive as they are.
fn safe_as_yaml(json: Vec<u8>) -> Vec<u8> {
    let mut safe = String::with_capacity(json.len());
    for c in String::from_utf8_lossy(&json).chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                safe += &format!("\\u{:04x}", u32::from(c));
            }
            c => safe.push(c),
        }
    }
    safe.into_bytes()
}

/// Removes from a refusal whatever may quote a Secret's data, as the server and its webhooks do.
fn without_values(mut status: Status) -> Status {
    // Only the server's own messages are kept. A webhook or a policy may choose any code and any
    // words, but the server puts that webhook's or policy's name before them.
    let message = &status.message;
    let is_the_servers = match status.code {
        403 => message
            .split_once(" is forbidden: ")
            .is_some_and(|(what, why)| what.starts_with("secrets") && why.starts_with("User \"")),
        401 | 404 | 409 | 429 => !["admission webhook", "AdmissionPolicy"]
            .iter()
            .any(|name| message.contains(name)),
        _ => false,
    };
    if is_the_servers {
        return status;
    }
    // This message names a field and what is wrong with it before it quotes the value, so its start
    // is safe.
    if status
        .message
        .starts_with("failed to create typed patch object")
    {
        let end = status.message.find(", got ");
        status.message.truncate(end.unwrap_or(status.message.len()));
        return status;
    }
    let causes = status
        .details
        .iter_mut()
        .flat_map(|details| &mut details.causes);
    let mut fields = String::new();
    for cause in causes {
        cause.message.clear();
        fields += &format!("{}: {}; ", cause.field, cause.reason);
    }
    status.message = fields + "its message is withheld, since it may quote the Secret";
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_words_about_a_secret_are_kept() {
        let is_kept = |code, message: &str| {
            without_values(Status::failure(message, "").with_code(code)).message == message
        };
        let rights = r#"secrets "a" is forbidden: User "me" cannot patch resource "secrets""#;
        assert!(is_kept(403, rights));
        assert!(is_kept(404, r#"namespaces "a" not found"#));
        for code in [401, 403, 404, 409, 422, 429] {
            for start in [
                r#"admission webhook "w" denied the request"#,
                r#"secrets "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request"#,
            ] {
                assert!(!is_kept(code, &format!("{start}: it cannot be hunter2")));
                assert!(!is_kept(code, &format!("{start}: {rights} hunter2")));
            }
        }
    }
}
