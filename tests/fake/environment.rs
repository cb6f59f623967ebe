//! What the environment says outlasts a change of config.

use std::time::Duration;

use kube_cache::{Builder, Cache, testing::ApiServer};

use crate::support::{
    caches::{builder, config, synced},
    pass_with_variables,
};

const ALL: &str = "kinds: [configmaps]";

fn assert_follows(cache: &Cache, resync: &str) {
    let plan = cache.plan();
    assert!(
        plan.rights()
            .iter()
            .all(|right| right.namespace() == Some("confined")),
        "{plan}"
    );
    assert!(plan.to_string().contains(resync), "{plan}");
}

/// Runs itself as a second process, which has the variables.
#[tokio::test(start_paused = true)]
async fn the_variables_apply_to_every_later_config() {
    if std::env::var_os("WATCH_NAMESPACE").is_none_or(|names| names != "confined") {
        let variables = [("WATCH_NAMESPACE", "confined"), ("KUBE_CACHE_RESYNC", "7h")];
        return pass_with_variables(
            "environment::the_variables_apply_to_every_later_config",
            &variables.map(|(name, value)| (name, value.as_ref())),
        );
    }
    let server = ApiServer::new();
    let later = synced(builder(ALL), server.client()).await;
    later.reconfigure(config(ALL).with_env()).await.unwrap();
    for cache in [
        synced(Builder::from(config(ALL).with_env()), server.client()).await,
        synced(builder(ALL).with_env(), server.client()).await,
        later,
    ] {
        for yaml in ["kinds: [secrets]", ALL] {
            cache.reconfigure(config(yaml)).await.unwrap();
            assert_follows(&cache, "7h");
        }
        // As `inspect watch` does on SIGHUP, where its flag beats the variable.
        let flagged = config(ALL)
            .with_env()
            .default_resync(Duration::from_secs(3 * 3600));
        cache.reconfigure(flagged).await.unwrap();
        assert_follows(&cache, "3h");
    }
}
