//! Settles writes whose outcome is unknown, by what the server answers to a later read.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use http::{Request, StatusCode};
use kube::client::Body;

use super::{
    Answer, Reason, Service, buffer,
    request::{Address, Selectors},
};
use crate::{informer::Informer, store::Header, syntax::json};

impl Service {
    /// Sends a read to the server. Later reads wait until the cache shows what this one found, so
    /// that they never see an older state.
    pub(super) async fn settle_doubts(
        &self,
        address: &Address<'_>,
        informer: &Arc<Informer>,
        selectors: &Selectors,
        request: Request<Body>,
    ) -> Answer {
        let horizon = informer.write_horizon();
        // An object that is held before the request, and missing from the answer, has been deleted.
        let with_uid = |key: (Box<str>, Box<str>)| {
            let uid = informer.held_uid(&key.0, &key.1);
            (key, uid)
        };
        let doubts = informer.ask_about_doubts(address.key()).into_iter();
        let mut doubts: HashMap<_, _> = doubts.map(with_uid).collect();

        let response = self.pass_on(address, request, Reason::WriteInDoubt).await?;
        let (response, body) = buffer(response).await?;
        let is_list = address.name.is_empty();
        let objects = match response.status() {
            StatusCode::OK if is_list => items(&body),
            StatusCode::OK => Header::read(&body).map(|_| vec![body.clone()]),
            StatusCode::NOT_FOUND if !is_list => Some(Vec::new()),
            _ => None,
        };
        let Some(objects) = objects else {
            return Ok(response);
        };
        let api_version = json::member(&body, "apiVersion").and_then(json::text);
        let has_body = api_version.is_some_and(|version| version != "meta.k8s.io/v1");
        for object in objects {
            let key = Header::read(&object).map(|h| (h.namespace.into(), h.name.into()));
            if let Some(((namespace, name), _)) = key.and_then(|key| doubts.remove_entry(&key)) {
                let found = informer.fate_of(object, has_body).await;
                informer.settle_doubt(&namespace, &name, horizon, found);
            }
        }
        if selectors.labels.is_empty() && selectors.fields.is_empty() {
            for ((namespace, name), uid) in doubts {
                informer.settle_absence((&namespace, &name), horizon, uid);
            }
        }
        Ok(response)
    }
}

pub(super) fn items(list: &Bytes) -> Option<Vec<Bytes>> {
    let items = json::member(list, "items")?;
    let items = json::children(items).filter(|_| items != b"null");
    (items.map(|item| Some(list.slice_ref(item.ok()?.value)))).collect()
}
