//! Brings an App's children and status in line with its spec.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret, Service},
};
use kube::{
    Api, Client, ResourceExt,
    runtime::finalizer::{self, Event, finalizer},
};
use kube_cache::{
    apply::{self, Applier, Ignore},
    controller::{Action, Backoff, Controller},
    manager::Setup,
};
use serde_json::json;
use tracing::info;

use crate::{
    NAME,
    app::{App, AppStatus},
    children,
};

pub const FINALIZER: &str = "example.com/children";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Apply(#[from] apply::Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error("cannot generate a password: {0}")]
    Random(getrandom::Error),
}

impl Error {
    /// What a tenant is told. The words of the server, of its webhooks and of the cache may be about
    /// other tenants, so they go only to the log.
    fn for_tenant(&self) -> String {
        match self {
            Self::Apply(error @ apply::Error::NotOurs { .. }) => error.to_string(),
            Self::Apply(apply::Error::Refused { object, status, .. }) => {
                format!("the server refused {object} (HTTP {})", status.code)
            }
            _ => "the operator has failed, and will try again".to_owned(),
        }
    }
}

struct Operator {
    client: Client,
    apps: Applier,
    deployments: Applier,
    services: Applier,
    secrets: Applier,
}

/// Has the manager reconcile Apps.
pub fn add(controller: Controller<App>, setup: &Setup) {
    let cache = setup.cache();
    let set_once = Ignore::new().if_absent("/data/PASSWORD");
    let operator = Operator {
        client: setup.client(),
        apps: Applier::new::<App>(cache, NAME),
        deployments: Applier::new::<Deployment>(cache, NAME),
        services: Applier::new::<Service>(cache, NAME),
        secrets: Applier::new::<Secret>(cache, NAME).ignore(set_once),
    };
    setup.add_with_backoff(
        controller,
        reconcile,
        Backoff::default(),
        Arc::new(operator),
    );
}

async fn reconcile(
    app: Arc<App>,
    operator: Arc<Operator>,
) -> Result<Action, finalizer::Error<Error>> {
    let apps = Api::namespaced(
        operator.client.clone(),
        &app.namespace().unwrap_or_default(),
    );
    finalizer(&apps, FINALIZER, app, async |event| {
        match event {
            Event::Apply(app) => operator.apply(&app).await?,
            Event::Cleanup(app) => operator.clean_up(&app).await?,
        }
        Ok(Action::await_change())
    })
    .await
}

impl Operator {
    /// A failure goes into the status too, since a tenant cannot read the operator's log.
    async fn apply(&self, app: &App) -> Result<(), Error> {
        let outcome = self.apply_children(app).await;
        let (ready, message) = match &outcome {
            Ok(progress) => progress.clone(),
            Err(error) => (false, error.for_tenant()),
        };
        let status = AppStatus {
            observed_generation: app.metadata.generation,
            ready,
            message,
        };
        // With the uid, the applier refuses to put this status on a newer App of the same name.
        let metadata =
            json!({"namespace": app.namespace(), "name": app.name_any(), "uid": app.uid()});
        let desired = json!({"metadata": metadata, "status": status});
        self.apps.apply_status(&desired).await?;
        outcome.map(drop)
    }

    /// Gives whether the App is ready, and a message for its status.
    async fn apply_children(&self, app: &App) -> Result<(bool, String), Error> {
        let secret = children::secret(app).map_err(Error::Random)?;
        self.secrets.apply(&secret).await?;
        if let Some(port) = app.spec.port {
            self.services.apply(&children::service(app, port)).await?;
        } else {
            self.services.prune(app, &[]).await?;
        }

        let mut settings = None;
        if let Some(name) = &app.spec.config_map {
            let namespace = app.namespace().unwrap_or_default();
            let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), &namespace);
            settings = config_maps.get_opt(name).await?;
            if settings.is_none() {
                // The read is tracked, so the App runs again when the ConfigMap appears.
                return Ok((false, format!("waiting for the ConfigMap {name}")));
            }
        }
        let desired = children::deployment(app, settings.as_ref());
        let (_, deployment) = self.deployments.apply_and_get(&desired).await?;
        Ok(progress(deployment, app.spec.replicas))
    }

    /// Deletes the children before the App goes, unless it is deleted with `--cascade=orphan`. Undo
    /// anything outside the cluster here too.
    async fn clean_up(&self, app: &App) -> Result<(), Error> {
        for kind in [&self.services, &self.deployments, &self.secrets] {
            for child in kind.prune(app, &[]).await? {
                info!(%child, "deleted");
            }
        }
        Ok(())
    }
}

fn progress(deployment: Deployment, wanted: i32) -> (bool, String) {
    let status = deployment.status.unwrap_or_default();
    let has_rolled_out = status.observed_generation == deployment.metadata.generation
        && status.replicas.unwrap_or(0) == wanted
        && status.updated_replicas.unwrap_or(0) == wanted;
    if !has_rolled_out {
        return (false, "rolling out".to_owned());
    }
    let available = status.available_replicas.unwrap_or(0);
    (
        available == wanted,
        format!("{available} of {wanted} Pods are available"),
    )
}
