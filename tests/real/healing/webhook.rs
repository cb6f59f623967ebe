//! A conversion webhook on loopback, which refuses objects that have the label `unconvertible`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceConversion;
use serde_json::{Value, json};

use crate::support::RealServer;
use crate::webhook::Listener;

pub struct Webhook {
    /// What a definition says to use this webhook.
    pub conversion: CustomResourceConversion,
    refusals: Arc<AtomicUsize>,
    _listener: Listener,
}

impl Webhook {
    pub async fn start(server: &RealServer) -> Self {
        let refusals = Arc::new(AtomicUsize::new(0));
        let counted = refusals.clone();
        let listener = Listener::start(server, move |request| convert(request, &counted)).await;
        let conversion = json!({"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": listener.client_config,
        }});
        Self {
            conversion: serde_json::from_value(conversion).unwrap(),
            refusals,
            _listener: listener,
        }
    }

    pub fn refusals(&self) -> usize {
        self.refusals.load(Ordering::Relaxed)
    }
}

fn convert(mut request: Value, refusals: &AtomicUsize) -> Value {
    let mut objects = request["objects"].take();
    for object in objects.as_array_mut().unwrap() {
        if object["metadata"]["labels"].get("unconvertible").is_some() {
            refusals.fetch_add(1, Ordering::Relaxed);
            let result = json!({"status": "Failure", "message": "the webhook refuses"});
            return json!({"uid": request["uid"], "result": result});
        }
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects})
}
