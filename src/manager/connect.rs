//! Makes a client from the environment.

use std::error::Error as _;

use kube::{Client, Config, config::KubeconfigError};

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
    http2::client(config).map_err(|error| Error::Client(Failure::from_kube(&error, "").to_string()))
}
