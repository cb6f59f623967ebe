//! Takes a request past faults and rights to the code that answers it.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};

use super::{
    ApiServer, Request, State, discovery,
    fault::{Connection, Effect, reset},
    kinds::{NAMESPACES, Served},
    request::Form,
    response::{self, Refusal, Response},
    schema::whole_numbers,
    value::text,
};

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

impl ApiServer {
    pub(super) async fn serve(
        self,
        request: http::Request<kube::client::Body>,
    ) -> io::Result<http::Response<Body>> {
        let (parts, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        let request = Request::new(&parts);
        self.0.state.lock().requests.push(request.clone());
        let fault = (self.0.interceptors.lock().iter_mut()).find_map(|choose| choose(&request));
        let effect = fault.map(|fault| fault.0);

        let mut disconnected = Box::pin(self.0.disconnected.clone().notified_owned());
        let response = tokio::select! {
            biased;
            () = &mut disconnected => return Err(reset()),
            response = self.respond(&request, &body, effect.clone()) => response?,
        };
        Ok(response.map(|body| {
            let connection = Connection {
                body,
                effect,
                disconnected,
            };
            StreamBody::new(connection.into_stream().map_ok(Frame::data).boxed())
        }))
    }

    async fn respond(
        &self,
        request: &Request,
        body: &[u8],
        effect: Option<Effect>,
    ) -> io::Result<Response> {
        let refuse = |refusal| self.0.state.lock().refuse(request, refusal);
        let mut extra_item = None;
        match effect {
            Some(Effect::Refuse(refusal)) => return Ok(refuse(refusal)),
            Some(Effect::Unreachable) => return Err(io::ErrorKind::ConnectionRefused.into()),
            Some(Effect::Hang) => std::future::pending().await,
            Some(Effect::Delay(time)) => tokio::time::sleep(time).await,
            Some(Effect::ExtraItem(item)) => extra_item = Some(item),
            _ => {}
        }
        let answer = self.change(|state| state.answer(self, request, body, extra_item));
        Ok(answer.unwrap_or_else(refuse))
    }
}

impl State {
    fn answer(
        &mut self,
        server: &ApiServer,
        request: &Request,
        body: &[u8],
        extra_item: Option<Bytes>,
    ) -> Result<Response, Refusal> {
        if request.resource().is_empty() {
            return discovery::answer(&self.kinds, request).ok_or_else(no_such_page);
        }
        if (request.verb(), request.resource()) == ("create", "selfsubjectaccessreviews") {
            return Ok(self.review(parse(body)?));
        }
        let kind = self.kind_of(request)?;
        self.authorize(&kind, request)?;
        if self.cold.remove(&kind.id) && request.verb() == "watch" {
            let mut refusal = Refusal::new(429, "storage is (re)initializing");
            refusal.retry_after = Some(1);
            return Err(refusal);
        }
        let (code, object) = match request.verb() {
            "list" => return self.list(kind, request, extra_item),
            "watch" => return self.watch(server, kind, request),
            _ if request.form == Form::MetadataList => {
                return Err(Refusal::new(
                    406,
                    "an object is no PartialObjectMetadataList",
                ));
            }
            "get" => (200, self.existing(&kind, request)?),
            "create" if request.name().is_empty() => self.create(&kind, request, parse(body)?)?,
            "update" => self.update(&kind, request, parse(body)?)?,
            "patch" => self.patch(&kind, request, body)?,
            "delete" => return self.delete(&kind, request, &options(body)?),
            "deletecollection" => return self.delete_collection(kind, request, &options(body)?),
            _ => return Err(Refusal::new(405, "the method is not allowed here")),
        };
        Ok(response::whole(code, object.to_json(&kind, request.form)))
    }

    fn kind_of(&self, request: &Request) -> Result<Arc<Served>, Refusal> {
        let in_version = |kind: &Served| kind.resource.api_version == request.api_version;
        let is_it = |kind: &Served| {
            let in_scope = match (kind.namespaced, request.namespace()) {
                (true, "") => matches!(request.verb(), "list" | "watch"),
                (namespaced, namespace) => namespaced != namespace.is_empty(),
            };
            let has_subresource = match request.subresource() {
                "" => true,
                "status" => kind.has_status,
                other => other == "finalize" && kind.id == NAMESPACES,
            };
            in_version(kind)
                && kind.resource.plural == request.resource()
                && in_scope
                && has_subresource
        };
        self.kinds.find(is_it).ok_or_else(|| {
            match self.kinds.find(|kind| in_version(kind) && !kind.custom) {
                Some(_) => Refusal::new(404, "the server could not find the requested resource"),
                None => no_such_page(),
            }
        })
    }

    fn allows(&self, kind: &str, namespace: &str) -> bool {
        !self.forbidden_kinds.contains(kind) && !self.forbidden_namespaces.contains(namespace)
    }

    fn authorize(&self, kind: &Served, request: &Request) -> Result<(), Refusal> {
        if self.allows(&kind.id, request.namespace()) {
            return Ok(());
        }
        let place = match request.namespace() {
            "" => "at the cluster scope".to_owned(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let message = format!(
            "{} is forbidden: User \"test\" cannot {} resource {:?} in API group {:?} {place}",
            kind.id,
            request.verb(),
            kind.resource.plural,
            kind.resource.group,
        );
        Err(Refusal::new(403, message))
    }

    fn review(&self, mut review: Value) -> Response {
        let asked = &review["spec"]["resourceAttributes"];
        let kind = format!("{}.{}", text(&asked["resource"]), text(&asked["group"]));
        let allowed = self.allows(kind.trim_end_matches('.'), text(&asked["namespace"]));
        review["status"] = json!({"allowed": allowed});
        response::whole(201, review.to_string())
    }
}

fn no_such_page() -> Refusal {
    let mut refusal = Refusal::new(404, "404 page not found");
    refusal.plain_text = true;
    refusal
}

pub(super) fn parse(body: &[u8]) -> Result<Value, Refusal> {
    let object = serde_json::from_slice(body).ok().filter(Value::is_object);
    let mut object = object.ok_or_else(|| Refusal::new(400, "the body is not a JSON object"))?;
    whole_numbers(&mut object);
    Ok(object)
}

fn options(body: &[u8]) -> Result<Value, Refusal> {
    parse(if body.is_empty() { b"{}" } else { body })
}
