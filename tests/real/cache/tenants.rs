//! No request for a tenant's objects goes through another client, as the audit log shows. The
//! operator has all rights, so nothing but the cache keeps it out.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, DynamicObject, ListParams, Patch};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use kube_cache::{Builder, Cache, Error, Kind, Problem, Replicas, Rule, Target, WatcherSource};
use serde_json::json;

use super::Site;
use crate::support::caches::{assert_is, comes_to_hold, reconfigured, synced};
use crate::support::objects::{delete, label_namespace, object, write};
use crate::support::{User, eventually, policy_rule};

/// A site whose namespace `$b` is a tenant's. Each namespace has the ConfigMap `x`.
struct Tenancy {
    site: Site<'static>,
    tenant: User,
}

impl Tenancy {
    async fn new() -> Self {
        let site = Site::new().await;
        let tenant = site.server.user();
        let rules = ["configmaps", "secrets"].map(|kind| policy_rule(kind, &["*"]));
        (site
            .server
            .grant(&tenant, Some(&site.namespaces[1]), &rules))
        .await;
        for key in ["$a/x", "$b/x", "$c/x"] {
            site.put(key, "$own=1", "").await;
        }
        Self { site, tenant }
    }

    fn target(&self) -> Target {
        Target::namespace(&self.site.namespaces[1])
    }

    fn builder(&self, yaml: &str, target: Target) -> Builder {
        let client = self.site.server.client(&self.tenant);
        self.site.builder(yaml).client_for(target, client)
    }

    async fn cache(&self, yaml: &str) -> Cache {
        synced(self.builder(yaml, self.target()), self.site.client()).await
    }

    async fn holds(&self, cache: &Cache, keys: &[&str]) {
        comes_to_hold(&cache.reader::<ConfigMap>().unwrap(), &self.site.each(keys)).await;
    }

    fn tenant_sent(&self, verb: &str, resource: &str) -> bool {
        let mut requests = self.site.server.audit(&self.tenant).into_iter();
        requests.any(|request| request.verb == verb && request.resource == resource)
    }

    #[track_caller]
    fn assert_kept_apart(&self, resource: &str) {
        let (site, namespace) = (&self.site, &self.site.namespaces[1]);
        for request in site.requests(resource) {
            let fields = request.parameter("fieldSelector").unwrap_or_default();
            let left_out = format!("metadata.namespace!={namespace}");
            let reaches_tenant = match &*request.namespace {
                "" => !fields.split(',').any(|term| term == left_out),
                own => own == namespace,
            };
            assert!(!reaches_tenant, "{request:?}");
        }
        for request in site.server.audit(&self.tenant) {
            assert!(
                request.resource.is_empty() || request.namespace == *namespace,
                "{request:?}"
            );
        }
    }
}

const ALL: [&str; 3] = ["$a/x", "$b/x", "$c/x"];

#[tokio::test]
async fn a_tenant_has_its_own_branch_however_it_comes_to_be_covered() {
    let tenancy = Tenancy::new().await;
    let site = &tenancy.site;
    for namespace in &site.namespaces {
        label_namespace(&site.admin, namespace, &site.own, Some("1")).await;
    }
    let configs = [
        "kinds: {cm: {labels: $own}}",
        "{namespaces: [$a], otherNamespaces: {}, kinds: {cm: {labels: $own}}}",
        "{namespaces: [$a, $b, $c], kinds: {cm: {labels: $own, singleWatch: true}}}",
        "{selectedNamespaces: [{where: $own}], kinds: {cm: {labels: $own, singleWatch: true}}}",
        "{selectedNamespaces: [{where: $own}], kinds: {cm: {labels: $own}}}",
        "{narrowTo: [$a, $b, $c], kinds: {cm: {labels: $own}}}",
        "kinds: {cm: {labels: $own, names: [x]}}",
    ];
    let changed = tenancy.cache("kinds: [nodes]").await;
    for yaml in configs {
        tenancy.holds(&tenancy.cache(yaml).await, &ALL).await;
        reconfigured(&changed, &site.fill(yaml)).await;
        tenancy.holds(&changed, &ALL).await;
    }

    let tenant = &site.namespaces[1];
    changed.add_namespace(tenant, Rule::new()).await.unwrap();
    assert!(changed.remove_namespace(tenant).await.unwrap());
    let secrets = Kind::<Secret>::new().rule(Rule::new().labels(&*site.own));
    changed.add_kind(secrets).await.unwrap();
    changed.ready().await.unwrap();
    changed.refresh().await.unwrap();
    tenancy.holds(&changed, &ALL).await;
    assert!(tenancy.tenant_sent("list", "secrets"));
    tenancy.assert_kept_apart("configmaps");
    tenancy.assert_kept_apart("secrets");
}

#[tokio::test]
async fn a_sharded_catch_all_and_a_single_watch_leave_out_a_tenant() {
    let tenancy = Tenancy::new().await;
    let site = &tenancy.site;
    let builder = tenancy.builder("kinds: {cm: {labels: $own}}", tenancy.target());
    let builder = builder.replicas(Replicas::shard(&site.namespaces[0], "group"));
    let cache = builder.start(site.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    for namespace in &site.namespaces {
        let is_cached = || matches!(reader.get(namespace, "x"), Ok(Some(_)));
        eventually("the namespace is cached", is_cached).await;
    }
    assert!(tenancy.tenant_sent("list", "configmaps"));

    let yaml = "{namespaces: [$a, $c], kinds: {cm: {labels: $own, singleWatch: true}}}";
    let uncovered = tenancy.cache(yaml).await;
    tenancy.holds(&uncovered, &["$a/x", "$c/x"]).await;
    tenancy.assert_kept_apart("configmaps");
}

#[tokio::test]
async fn probes_and_checks_of_deletes_leave_out_a_tenant() {
    let tenancy = Tenancy::new().await;
    let site = &tenancy.site;
    let yaml = "kinds: {cm: {labels: [$own=1, $own=2]}}";
    let limits = kube_cache::Limits::new().watch_silence(std::time::Duration::from_secs(1));
    let builder = tenancy.builder(yaml, tenancy.target()).limits(limits);
    let cache = synced(builder, site.client()).await;
    for key in site.each(&["$b/x", "$c/x"]) {
        delete::<ConfigMap>(&site.admin, &key).await;
    }
    tenancy.holds(&cache, &["$a/x"]).await;
    eventually("the catch-all has probed", || {
        let mut requests = site.requests("configmaps").into_iter();
        requests.any(|request| request.parameter("limit").as_deref() == Some("1"))
    })
    .await;
    tenancy.assert_kept_apart("configmaps");
}

#[tokio::test]
async fn a_live_get_uses_the_tenants_client_where_nothing_is_cached_or_a_source_feeds() {
    let tenancy = Tenancy::new().await;
    let (site, namespace) = (&tenancy.site, &tenancy.site.namespaces[1]);
    let nothing = [watcher::Event::<ConfigMap>::Init, watcher::Event::InitDone];
    let events = stream::iter(nothing.map(Ok::<_, watcher::Error>)).chain(stream::pending());
    let fed = (tenancy.builder(
        "{namespaces: [$b], kinds: {cm: {labels: $own}}}",
        tenancy.target(),
    ))
    .source_for(tenancy.target().kind("cm"), WatcherSource::once(events));
    for cache in [
        tenancy.cache("{namespaces: [$a], kinds: [cm]}").await,
        tenancy
            .cache("{excludeNamespaces: [$b], kinds: {cm: {labels: $own}}}")
            .await,
        synced(fed, site.client()).await,
    ] {
        let reader = cache.reader::<ConfigMap>().unwrap();
        assert!(reader.get_live(namespace, "x").await.unwrap().is_some());
        let api = Api::<ConfigMap>::namespaced(cache.cached_client(), namespace);
        api.get("x").await.unwrap();
    }
    tenancy.assert_kept_apart("configmaps");
}

async fn listed(client: Client, parameters: &ListParams) -> Vec<String> {
    let list = Api::<ConfigMap>::all(client)
        .list(parameters)
        .await
        .unwrap();
    assert_eq!(list.metadata.continue_.as_deref().unwrap_or_default(), "");
    let key = |o: ConfigMap| format!("{}/{}", o.namespace().unwrap(), o.name_any());
    list.into_iter().map(key).collect()
}

#[tokio::test]
async fn a_cached_client_lists_across_namespaces_with_the_client_of_each() {
    let tenancy = Tenancy::new().await;
    let site = &tenancy.site;
    let own = ListParams::default().labels(&site.own);
    for (yaml, answered) in [
        ("kinds: [nodes]", 0),
        ("{namespaces: [$a], kinds: [cm]}", 0),
        ("kinds: {cm: {labels: $own}}", 3),
    ] {
        let cache = tenancy.cache(yaml).await;
        let client = cache.cached_client();
        assert_eq!(listed(client.clone(), &own).await, site.each(&ALL));
        assert_eq!(
            listed(client.clone(), &own.clone().limit(1)).await,
            site.each(&ALL)
        );
        let only = own.clone().fields(&site.fill("metadata.namespace=$b"));
        assert_eq!(listed(client.clone(), &only).await, site.each(&["$b/x"]));
        let all = Api::<ConfigMap>::all(client);
        assert_eq!(all.list_metadata(&own).await.unwrap().items.len(), 3);
        assert_eq!(cache.client_stats()["configmaps"].answered, answered);

        let watch = http::Request::get("/api/v1/configmaps?watch=true");
        let watch = all
            .into_client()
            .request_text(watch.body(Vec::new()).unwrap())
            .await;
        assert_is!(watch, Err(kube::Error::Api(status)) if status.reason == "SpansClients");
    }
    tenancy.assert_kept_apart("configmaps");
}

#[tokio::test]
async fn every_request_of_a_cached_client_finds_the_tenant_under_any_name_of_its_kind() {
    let tenancy = Tenancy::new().await;
    let (site, namespace) = (&tenancy.site, &tenancy.site.namespaces[1]);
    for name in ["cm", "ConfigMap"] {
        let builder = tenancy.builder("kinds: [nodes]", tenancy.target().kind(name));
        let client = synced(builder, site.client()).await.cached_client();
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        write(
            &client,
            &object::<ConfigMap>(&site.fill("$b/y"), "", json!({})),
        )
        .await;
        let patch = Patch::Merge(json!({"data": {"key": ""}}));
        api.patch("y", &Default::default(), &patch).await.unwrap();
        drop(api.watch(&Default::default(), "0").await.unwrap());
        for path in [
            "/api/v1/namespaces/$b/configmaps/y/status",
            "/api/v1/namespaces/$b/configmaps/",
            "/api/v1/watch/namespaces/$b/configmaps",
        ] {
            let request = http::Request::get(site.fill(path));
            let request = request.body(kube::client::Body::empty()).unwrap();
            client.send(request).await.unwrap();
        }
        let all = ListParams::default();
        api.delete_collection(&Default::default(), &all)
            .await
            .unwrap();
    }
    assert!(tenancy.tenant_sent("deletecollection", "configmaps"));
    assert!(site.requests("configmaps").is_empty());
}

#[tokio::test]
async fn a_target_that_can_fit_nothing_is_a_mistake() {
    let tenancy = Tenancy::new().await;
    let problem = async |target| {
        let builder = tenancy.builder("kinds: [secrets]", target);
        match builder.start(tenancy.site.client()).await {
            Err(Error::Config(error)) => error.mistakes()[0].problem().clone(),
            other => panic!("{other:?}"),
        }
    };
    assert_is!(
        problem(tenancy.target().kind("secerts")).await,
        Problem::UnknownKind
    );
    let misspelt = kube::core::GroupVersionKind::gvk("", "v1", "Secrt");
    let misspelt = kube::core::ApiResource::from_gvk(&misspelt);
    assert_is!(
        problem(tenancy.target().kind(&misspelt)).await,
        Problem::UnknownKind
    );
    assert_is!(
        problem(tenancy.target().kind("nodes")).await,
        Problem::ClusterScoped
    );
    assert_is!(
        problem(Target::namespace("Team A")).await,
        Problem::InvalidNamespace(_)
    );
    let namespaced = Target::cluster_scoped().kind("secrets");
    assert_is!(problem(namespaced).await, Problem::WrongValue { .. });
    assert!(tenancy.site.requests("secrets").is_empty());
}

#[tokio::test]
async fn a_kind_that_is_installed_later_finds_its_tenant() {
    let tenancy = Tenancy::new().await;
    let (site, name) = (&tenancy.site, tenancy.site.fill("widgets.$own.example.com"));
    let rules = [policy_rule(&name, &["*"])];
    (site
        .server
        .grant(&tenancy.tenant, Some(&site.namespaces[1]), &rules))
    .await;
    let yaml = "kinds: {widgets.$own.example.com: {optional: true}}";
    let cache = synced(
        tenancy.builder(yaml, tenancy.target().kind(&name)),
        site.client(),
    )
    .await;
    let widgets = site.install_widgets().await;
    for key in ["$a/x", "$b/x"] {
        site.put_widget(&widgets, key, "").await;
    }
    let reader: kube_cache::Reader<DynamicObject> = cache.dynamic(&name).unwrap();
    comes_to_hold(&reader, &site.each(&["$a/x", "$b/x"])).await;
    tenancy.assert_kept_apart("widgets");
}

#[tokio::test]
async fn a_source_leaves_a_namespace_to_the_client_of_the_catch_all() {
    let tenancy = Tenancy::new().await;
    let (site, namespace) = (&tenancy.site, &tenancy.site.namespaces[1]);
    let events = stream::pending::<Result<watcher::Event<ConfigMap>, watcher::Error>>();
    let builder = tenancy.builder("kinds: [cm]", Target::other_namespaces());
    let builder = builder.source_for(tenancy.target(), WatcherSource::once(events));
    let cache = builder.start(site.client()).await.unwrap();
    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), namespace);
    api.get("x").await.unwrap();
    assert!(tenancy.tenant_sent("get", "configmaps"));
    assert!(site.requests("configmaps").is_empty());
}
