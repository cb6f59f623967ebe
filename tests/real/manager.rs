//! A manager that starts before its server or its CRD is there.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, CustomResource, CustomResourceExt};
use kube_cache::{
    Cache, Kind,
    controller::{Action, Backoff, Controller},
};

use crate::support::{Options, RealServer, eventually_async, managers::Running};

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "manager.example.com", version = "v1", kind = "Late")]
struct LateSpec {}

#[tokio::test]
async fn it_waits_for_a_server_that_is_down_and_for_a_crd_that_is_made_after_it() {
    let server = RealServer::start(Options::default()).await;
    server.stop();
    let builders = [Cache::builder(), Cache::builder().kind(Kind::<Late>::new())];
    let managers = builders.map(|builder| {
        Running::start(builder, server.admin(), |manager| {
            manager.run(async |setup| {
                let controller = Controller::new(setup.reader::<Late>().await?);
                let reconcile = async |_, _| Ok::<_, kube::Error>(Action::await_change());
                setup.add_with_backoff(controller, reconcile, Backoff::default(), Arc::new(()));
                Ok(())
            })
        })
    });
    assert_eq!(managers[0].status("/healthz").await, 200);
    server.restart().await;
    for manager in &managers {
        assert_eq!(manager.status("/readyz").await, 503);
    }

    let crds = Api::<CustomResourceDefinition>::all(server.admin());
    crds.create(&Default::default(), &Late::crd())
        .await
        .unwrap();
    let (api, object) = (
        Api::<Late>::all(server.admin()),
        Late::new("x", LateSpec {}),
    );
    let is_made = async || api.create(&Default::default(), &object).await.is_ok();
    eventually_async("the kind is served", is_made).await;
    for mut manager in managers {
        let has_run = async || {
            manager
                .get("/metrics")
                .await
                .contains("result=\"success\"} 1")
        };
        eventually_async("it reconciles", has_run).await;
        assert_eq!(manager.status("/readyz").await, 200);
        manager.stop();
        manager.outcome().await.unwrap();
    }
}
