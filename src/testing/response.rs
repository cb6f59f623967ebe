//! Answers, good and bad.

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};

use super::kinds::Served;

pub(super) type Response = http::Response<BoxStream<'static, Bytes>>;

pub(super) fn streamed(code: u16, body: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let mut response = Response::new(body.boxed());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::IM_A_TEAPOT);
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

pub(super) fn whole(code: u16, body: impl Into<Bytes>) -> Response {
    streamed(code, futures::stream::iter([body.into()]))
}

/// An answer that is an error.
#[derive(Debug, Clone)]
pub(super) struct Refusal {
    code: u16,
    reason: &'static str,
    pub(super) message: String,
    pub(super) causes: Vec<Cause>,
    /// The object that it is about.
    name: Option<String>,
    pub(super) retry_after: Option<u32>,
    pub(super) plain_text: bool,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Cause {
    pub(super) reason: &'static str,
    pub(super) message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) field: String,
}

impl Refusal {
    pub(super) fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            409 => "Conflict",
            410 => "Expired",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            500 => "InternalError",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "",
        };
        Self {
            code,
            reason,
            message: message.into(),
            causes: Vec::new(),
            name: None,
            retry_after: None,
            plain_text: false,
        }
    }

    pub(super) fn not_found(id: &str, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..Self::new(404, format!("{id} {name:?} not found"))
        }
    }

    pub(super) fn already_exists(kind: &Served, name: &str) -> Self {
        Self {
            reason: "AlreadyExists",
            ..Self::new(409, format!("{} {name:?} already exists", kind.id))
        }
    }

    pub(super) fn invalid(kind: &Served, name: &str, why: &str) -> Self {
        let kind = &kind.resource.kind;
        Self::new(422, format!("{kind} {name:?} is invalid: {why}"))
    }

    pub(super) fn expired(version: u64, oldest: u64) -> Self {
        Self::new(
            410,
            format!("too old resource version: {version} ({oldest})"),
        )
    }

    pub(super) fn too_new(version: u64, current: u64) -> Self {
        let message = format!("Too large resource version: {version}, current: {current}");
        let cause = Cause {
            reason: "ResourceVersionTooLarge",
            message: message.clone(),
            field: String::new(),
        };
        Self {
            causes: vec![cause],
            retry_after: Some(1),
            ..Self::new(504, message)
        }
    }

    pub(super) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": self.message,
            "reason": self.reason,
            "code": self.code,
        });
        if let Some(name) = &self.name {
            status["details"]["name"] = json!(name);
        }
        if !self.causes.is_empty() {
            status["details"]["causes"] = json!(self.causes);
        }
        if let Some(seconds) = self.retry_after {
            status["details"]["retryAfterSeconds"] = seconds.into();
        }
        status
    }

    pub(super) fn into_response(self) -> Response {
        let (body, content_type) = if self.plain_text {
            (format!("{}\n", self.message), "text/plain; charset=utf-8")
        } else {
            (self.to_status().to_string(), "application/json")
        };
        let mut response = whole(self.code, body);
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Some(seconds) = self.retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}
