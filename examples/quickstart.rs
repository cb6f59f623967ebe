//! The typical cache, on an API server inside this process: all ConfigMaps in the controller's own
//! namespace, and only the labelled ones elsewhere.
//!
//! ```sh
//! cargo run --example quickstart
//! ```

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use kube_cache::{Cache, Kind, Reader, Rule, testing::ApiServer};
use serde_json::{Value, json};

const OWN: &str = "my-controller-system";
const DEADLINE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let server = ApiServer::new();
    let ours = json!({"managed-by": "my-controller"});
    server.put(&config_map(OWN, "settings", &json!({})));
    for team in 0..1000 {
        let namespace = format!("team-{team}");
        server.put(&config_map(&namespace, "copy", &ours));
        server.put(&config_map(&namespace, "private", &json!({})));
    }

    let cache = Cache::builder()
        .defaults(Rule::new().labels("managed-by=my-controller"))
        .namespace(OWN, Rule::new().all_labels())
        .other_namespaces(Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .start(server.client())
        .await?;
    cache.ready().await?;
    println!("The plan:\n\n{}", cache.plan());

    let config_maps = cache.reader::<ConfigMap>()?;
    let (cached, all) = (
        config_maps.query().count()?,
        server.objects("configmaps").len(),
    );
    println!("The cache holds {cached} of the server's {all} ConfigMaps.");
    show(&config_maps, OWN)?;
    show(&config_maps, "team-7")?;

    println!("\nLabelling team-7/private, and taking the label off team-7/copy:");
    let api = Api::<ConfigMap>::namespaced(server.client(), "team-7");
    for (name, value) in [("private", json!("my-controller")), ("copy", Value::Null)] {
        let patch = Patch::Merge(json!({"metadata": {"labels": {"managed-by": value}}}));
        let written = api.patch(name, &PatchParams::default(), &patch).await?;
        config_maps.wait_for_write(&written, DEADLINE).await?;
    }
    show(&config_maps, "team-7")?;

    println!("\nMemory held:");
    for branch in cache.health().branches {
        let (objects, bytes, json) = (branch.objects, branch.bytes, branch.json_bytes);
        println!("  {branch}, {objects} objects in {bytes} bytes ({json} bytes as JSON)");
    }
    Ok(())
}

fn show(config_maps: &Reader<ConfigMap>, namespace: &str) -> kube_cache::Result<()> {
    let found = config_maps.query().namespace(namespace).list()?;
    let names: Vec<String> = found.iter().map(|object| object.name_any()).collect();
    println!("  in {namespace}: {}", names.join(", "));
    Ok(())
}

fn config_map(namespace: &str, name: &str, labels: &Value) -> Value {
    let routes: String = ["orders", "billing", "search", "profile", "images", "login"]
        .map(|service| {
            format!(
                "location /{service} {{\n  proxy_pass http://{service}.{namespace}.svc:8080;\n  \
                 proxy_read_timeout 30s;\n  proxy_set_header Host $host;\n}}\n"
            )
        })
        .concat();
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "data": {"routes.conf": routes},
    })
}
