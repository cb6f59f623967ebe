use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Event, Node, Secret};
use kube::Resource;
use serde_json::json;

use super::*;
use crate::{
    config::{Kind, Rule, Transform},
    error::{ConfigError, Mistake, Problem},
};

pub(super) fn served<K: Resource<DynamicType = ()>>(namespaced: bool) -> Option<ServedKind> {
    Some(ServedKind {
        watchable: true,
        resource: ApiResource::erase::<K>(&()),
        namespaced,
        aliases: Vec::new(),
    })
}

fn try_plan(config: &Config) -> Result<Plan, ConfigError> {
    let all = [
        served::<ConfigMap>(true),
        served::<Secret>(true),
        served::<Event>(true),
        served::<Node>(false),
    ];
    let find = |name: &crate::syntax::kind::KindName| {
        all.iter()
            .flatten()
            .find(|kind| name.names(&kind.resource, &[]))
            .cloned()
    };
    Plan::new(
        config,
        &Vec::from_iter(config.kind_names().iter().map(find)),
        None,
    )
}

fn plan(config: &Config) -> Plan {
    try_plan(config).unwrap()
}

/// The first kind's branches, with `*` for the catch-all and `-` before a hole in it.
fn scopes(config: &Config) -> Vec<String> {
    let kind = plan(config).kinds()[0].clone();
    let named = kind
        .named
        .iter()
        .map(|(name, branch)| format!("{}{name}", if branch.is_some() { "" } else { "-" }));
    named.chain(kind.other.map(|_| "*".into())).collect()
}

fn secrets() -> Config {
    Config::new().kind(Kind::<Secret>::new())
}

#[test]
fn all_mistakes_are_reported_together() {
    let none: [&str; 0] = [];
    let config = Config::new()
        .defaults(Rule::new().labels("a b").and_fields("c").names(["x/y"]))
        .cluster_scoped(
            Rule::new()
                .labels_any_of(none)
                .transform(Transform::strip(["status"])),
        )
        .namespaces(["a", "B"])
        .selected_namespaces("!", Rule::new().keep(["data"]))
        .exclude_namespaces(["a"])
        .narrow_to(none)
        .kind(Kind::<Secret>::new().namespaces(none))
        .kind(Kind::named("secrets"))
        .kind(Kind::named("Secret"))
        .kind(Kind::named("nodes").exclude_namespaces(["a"]))
        .kind(Kind::named("widgets"));
    let error = try_plan(&config).unwrap_err();
    let found = error.mistakes().iter().map(|mistake| {
        let variant = format!("{:?}", mistake.problem());
        format!("{} {}", mistake.place(), variant.split('(').next().unwrap())
    });
    let expected = [
        "defaults.labels Selector",
        "defaults.andFields Selector",
        "defaults.names InvalidName",
        "clusterScoped.labels EmptyList",
        "clusterScoped.transform Path",
        "selectedNamespaces[0].where Selector",
        "namespaces InvalidNamespace",
        "selectedNamespaces[0].keep Path",
        "excludeNamespaces NamedAndExcluded",
        "narrowTo EmptyList",
        "kinds.secrets.namespaces EmptyList",
        "kinds.secrets KindTwice",
        "kinds.secret KindTwice",
        "kinds.nodes ClusterScoped",
        "kinds.widgets UnknownKind",
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(
        config.check().unwrap_err().mistakes(),
        &error.mistakes()[..12]
    );
}

#[test]
fn live_edits_change_only_their_namespace() {
    let mut config = secrets().exclude_namespaces(["system"]);
    config.set_namespace("a", Some(Rule::new()));
    assert_eq!(scopes(&config), ["a", "-system", "*"]);
    config.set_namespace("system", Some(Rule::new()));
    assert_eq!(scopes(&config), ["a", "system", "*"]);
    assert!(
        config.set_namespace("system", None).is_some()
            && config.set_namespace("system", None).is_none()
    );
    assert_eq!(scopes(&config), ["a", "-system", "*"]);

    let mut config = secrets().namespaces(["a"]);
    config.set_namespace("a", None);
    assert!(scopes(&config).is_empty());
    assert_eq!(
        plan(&config).warnings(),
        ["secrets is cached in no namespace"]
    );
    config.set_namespace("b", Some(Rule::new()));
    assert_eq!(scopes(&config), ["b"]);
    config.remove_kind(0, None);
    assert!(config.kind_names().is_empty());
}

#[test]
fn the_environment_narrows_and_sets_the_resync() {
    let with = |namespaces: &str, resync: &str| {
        let get = |name: &str| {
            Some(
                if name == "WATCH_NAMESPACE" {
                    namespaces
                } else {
                    resync
                }
                .to_owned(),
            )
        };
        secrets().narrow_to(["old"]).with_variables(get)
    };
    let resync = |config| {
        plan(&config).kinds()[0]
            .branches()
            .next()
            .unwrap()
            .1
            .settings
            .periods
            .resync
    };
    let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));

    assert_eq!(scopes(&with(" b , a,a, ", "")), ["a", "b"]);
    assert_eq!(scopes(&with("", "")), ["old"]);
    assert_eq!(
        resync(with("", "1m").defaults(Rule::new().resync(hour))),
        Some(minute)
    );
    assert_eq!(resync(with("", "soon").default_resync(hour)), Some(hour));
    let error = with(" , ", "soon").check().unwrap_err();
    let places: Vec<_> = error.mistakes().iter().map(Mistake::place).collect();
    assert_eq!(places, ["WATCH_NAMESPACE", "KUBE_CACHE_RESYNC"]);
    assert!(with("a b", "").check().is_err());
}

#[test]
fn narrowing_warns_of_what_it_cannot_give() {
    let config = Config::new()
        .namespaces(["a"])
        .narrow_to(["b"])
        .kind(Kind::<Secret>::new().single_watch());
    assert_eq!(scopes(&config), ["a"]);
    let expected = [
        "narrowTo lists the namespace b, which nothing covers, so it is not cached",
        "narrowTo turns singleWatch off for secrets",
    ];
    assert_eq!(plan(&config).warnings(), expected);
    let selected = secrets()
        .selected_namespaces("x", Rule::new())
        .narrow_to(["b"]);
    assert!(plan(&selected).warnings().is_empty());
}

#[test]
fn a_single_watch_sends_what_all_scopes_share() {
    let config = |kind: Kind, only_in_a: &str| {
        Config::new()
            .defaults(
                Rule::new()
                    .labels("app=x")
                    .exclude_labels("skip")
                    .fields("source=s")
                    .metadata_only(),
            )
            .namespace(
                "a",
                Rule::new().and_labels("tier=web").and_fields(only_in_a),
            )
            .namespaces(["b"])
            .kind(kind.single_watch())
    };
    let watch = |only_in_a| {
        let plan = plan(&config(Kind::named("events"), only_in_a));
        plan.kinds()[0].branches().next().unwrap().1.watch.clone()
    };
    let expected = WatchSpec {
        cluster_wide: true,
        labels: vec!["app=x,!skip".parse().unwrap()],
        fields: "source=s".parse().unwrap(),
        names: None,
        metadata_only: true,
        lists_metadata: true,
    };
    assert_eq!(*watch("metadata.name=n"), expected);
    assert_eq!(
        *watch("reason=r"),
        WatchSpec {
            metadata_only: false,
            lists_metadata: false,
            ..expected
        }
    );
    for kind in [
        Kind::named("events"),
        Kind::named("widgets.example.com").optional(),
    ] {
        let error = try_plan(&config(kind, "source!=t")).unwrap_err();
        assert_eq!(
            error.mistakes()[0].problem(),
            &Problem::ServerOnlyField("source".into())
        );
    }
}

#[test]
fn equal_settings_are_shared_and_functions_go_to_their_kind() {
    let rule = || {
        Rule::new()
            .labels("x")
            .transform(Transform::map(|map: ConfigMap| map))
    };
    let plan = plan(
        &secrets()
            .namespace("a", rule())
            .namespace("b", rule())
            .kind(Kind::<ConfigMap>::new()),
    );
    let [secrets, maps] = [0, 1]
        .map(|index| Vec::from_iter(plan.kinds()[index].branches().map(|(_, branch)| branch)));
    assert!(secrets[0].settings.transform.is_empty() && !maps[0].settings.transform.is_empty());
    assert!(Arc::ptr_eq(&secrets[0].settings, &secrets[1].settings));
    assert_ne!(maps[0].settings, maps[1].settings);
    assert!(Arc::ptr_eq(&maps[0].watch, &maps[1].watch));
}

#[test]
fn labels_from_the_defaults_alone_are_flagged() {
    let inherits = |defaults, rule| {
        let config = secrets()
            .defaults(Rule::new().labels(defaults))
            .namespace("a", rule);
        plan(&config).kinds()[0].inherits_default_labels
    };
    assert!(inherits("x", Rule::new().metadata_only()));
    assert!(!inherits("", Rule::new()));
    assert!(!inherits("x", Rule::new().labels("x")));
    assert!(!inherits("x", Rule::new().and_labels("y")));
}

#[test]
fn rights_are_the_least() {
    let named = |names: &[&str]| Rule::new().names(names);
    let config = Config::new()
        .namespaces(["a"])
        .selected_namespaces("x", Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .kind(
            Kind::<Secret>::new()
                .namespace("a", named(&["ca", "tls"]))
                .other_namespaces(named(&["ca"])),
        )
        .kind(Kind::<Event>::new().namespaces(["b"]))
        .kind(
            Kind::named("widgets.v1.example.com")
                .namespaces(["b"])
                .optional(),
        );
    let expected = [
        "list and watch configmaps cluster-wide",
        "list and watch namespaces cluster-wide",
        "list and watch secrets named ca cluster-wide",
        "list and watch secrets named tls in the namespace a",
        "list and watch events in the namespace b",
        "list and watch widgets.example.com in the namespace b",
    ];
    let plan = plan(&config);
    assert_eq!(
        Vec::from_iter(plan.rights().iter().map(Right::to_string)),
        expected
    );

    let rbac = plan.rbac("cache", &Grantee::service_account("system", "controller"));
    let (cluster_role, binding) = rbac.cluster_role().unwrap();
    assert_eq!(
        (
            cluster_role.rules.as_ref().unwrap().len(),
            &*binding.role_ref.kind
        ),
        (3, "ClusterRole")
    );
    assert_eq!(rbac.roles().len(), 2);
    let (role, binding) = &rbac.roles()[0];
    assert_eq!(
        json!(role.metadata),
        json!({"name": "cache", "namespace": "a"})
    );
    assert_eq!(
        json!(role.rules),
        json!([{"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["tls"], "verbs": ["list", "watch"]}])
    );
    assert_eq!(
        json!(binding.subjects),
        json!([{"kind": "ServiceAccount", "namespace": "system", "name": "controller"}])
    );
}

/// The text of each block in this language on the manual's page.
fn documented(language: &str) -> impl Iterator<Item = &str> {
    let blocks = include_str!("../../docs/rules.md").split("```");
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_documented_files_parse_and_the_first_prints_as_shown() {
    let configs: Vec<Config> = documented("yaml")
        .map(|text| text.parse().unwrap())
        .collect();
    assert_eq!(
        plan(&configs[0]).to_string(),
        documented("text").next().unwrap()
    );
}

#[test]
fn a_plan_that_lacks_the_labels_of_namespaces_shows_the_branches_that_it_may_get() {
    let titles = |kind: Kind<Secret>| {
        let tenants = Rule::new().labels("app=mine");
        let config = Config::new().selected_namespaces("tenant", tenants);
        let text = plan(&config.kind(kind)).to_string();
        let lines = text.lines().map(str::trim);
        let lines = lines.filter(|line| line.starts_with("possibly") || line.starts_with("labels"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let labels = "labels        app=mine  (from the cache's rule for namespaces where [tenant])";
    assert_eq!(
        titles(Kind::new()),
        ["possibly namespaces that have the labels [tenant]", labels]
    );
    assert_eq!(
        titles(Kind::new().namespace("home", Rule::new())),
        [
            "possibly namespace home, if it has the labels [tenant]",
            labels,
            "possibly namespace home"
        ]
    );
}
