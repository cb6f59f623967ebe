//! Makes a client from the environment.

use std::error::Error as _;

use kube::{Client, Config, config::KubeconfigError};
use tokio::{runtime::Handle, sync::oneshot};

use super::error::Error;
use crate::{Failure, http2};

pub(super) async fn client() -> Result<Client, Error> {
    let config = Config::infer().await.map_err(|error| {
        Error::Client(
            match error.source().and_then(|cause| cause.downcast_ref()) {
                // The parser quotes the lines around a mistake, and one of them may have a token.
                Some(KubeconfigError::Parse(_)) => "the kubeconfig does not parse".to_owned(),
                _ => error.to_string(),
            },
        )
    })?;
    // A credential plugin may block for long, and a runtime would wait for a thread of its own to end.
    let (runtime, (sender, made)) = (Handle::current(), oneshot::channel());
    let thread = std::thread::Builder::new().spawn(move || {
        let _runtime = runtime.enter();
        drop(sender.send(http2::client(config)));
    });
    thread.map_err(|error| Error::Client(error.to_string()))?;
    match made.await {
        Ok(made) => made.map_err(|error| Error::Client(Failure::from_kube(&error, "").to_string())),
        Err(_) => Err(Error::Client(
            "kube has panicked over the credentials".to_owned(),
        )),
    }
}
