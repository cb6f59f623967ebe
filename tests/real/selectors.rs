//! Our selectors beside the server's: we accept the texts that the newest server does, and print
//! them so that every server selects the same objects as we do.

use std::collections::BTreeSet;

use fastrand::Rng;
use kube::api::{
    Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use kube::{Error, ResourceExt};
use kube_cache::{Config, FieldSelector, Kind, LabelSelector};
use serde_json::{Value, json};

use crate::support::caches::{assert_is, synced};
use crate::support::{RealServer, unique};

#[path = "../../src/plan/local_field.rs"]
mod local_field;

/// The objects of one kind that a test has made.
struct Sample {
    api: Api<DynamicObject>,
    resource: ApiResource,
    objects: Vec<DynamicObject>,
}

impl Sample {
    /// Creates an object from each body, status included.
    async fn new(api_version: &str, kind: &str, bodies: &[Value]) -> Self {
        let server = RealServer::shared().await;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let namespace = server.namespace("selectors").await;
        let api = Api::<DynamicObject>::namespaced_with(server.admin(), &namespace, &resource);
        let mut objects = Vec::new();
        for body in bodies {
            let mut body: Value =
                serde_json::from_str(&body.to_string().replace("NAMESPACE", &namespace)).unwrap();
            let name = unique("selected");
            body["metadata"]["name"] = json!(name);
            (body["apiVersion"], body["kind"]) = (json!(api_version), json!(kind));
            let object = serde_json::from_value(body.clone()).unwrap();
            let mut object = api.create(&Default::default(), &object).await.unwrap();
            if let Some(status) = body.get("status") {
                let patch = Patch::Merge(json!({"status": status}));
                object = api
                    .patch_status(&name, &PatchParams::default(), &patch)
                    .await
                    .unwrap();
            }
            objects.push(object);
        }
        Self {
            api,
            resource,
            objects,
        }
    }

    /// Which of the objects the server lists, or `None` if it refuses the selector.
    async fn listed(&self, parameters: ListParams) -> Option<BTreeSet<String>> {
        match self.api.list_metadata(&parameters).await {
            Ok(list) => {
                Some(self.matching(|ours| list.iter().any(|item| item.uid() == ours.uid())))
            }
            Err(Error::Api(status)) if status.code == 400 => None,
            Err(error) => panic!("{parameters:?}: {error}"),
        }
    }

    fn matching(&self, test: impl Fn(&DynamicObject) -> bool) -> BTreeSet<String> {
        self.objects
            .iter()
            .filter(|object| test(object))
            .map(ResourceExt::name_any)
            .collect()
    }
}

/// One to three terms, each one piece from every list. Some pieces are swapped for `noise`.
fn random_selector(rng: &mut Rng, shapes: &[&[&[&str]]], noise: &[&str]) -> String {
    let terms = (0..rng.u8(1..3)).map(|_| {
        let shape = rng.choice(shapes).unwrap().iter();
        let piece = |choices: &&[&str]| {
            let choices = if rng.u8(..12) == 0 { noise } else { choices };
            rng.choice(choices).unwrap().to_string()
        };
        shape.map(piece).collect::<String>()
    });
    terms.collect::<Vec<_>>().join(",")
}

/// Whether a set ends in an even number of commas, as `(a,,)` does.
fn ends_a_set_in_paired_commas(text: &str) -> bool {
    let text = text.replace([' ', '\t', '\r', '\n'], "");
    text.match_indices(",)").any(|(at, _)| {
        let commas = text[..=at].bytes().rev().take_while(|byte| *byte == b',');
        commas.count() % 2 == 0
    })
}

#[tokio::test]
async fn label_selectors_agree_with_the_server() {
    const KEYS: &[&str] = &["a", "b", "in", "x.io/a", " a "];
    const VALUES: &[&str] = &["", "1", "05", "10", "x", "in", " x "];
    const SHAPES: &[&[&[&str]]] = &[
        &[&["", "!"], KEYS],
        &[KEYS, &["=", "==", "!=", ">", "<"], VALUES],
        &[
            KEYS,
            &[" in", " notin "],
            &["("],
            VALUES,
            &[",", ""],
            VALUES,
            &[")"],
        ],
    ];
    const NOISE: &[&str] = &[
        "", "\t", ",", "!", "=", "(", ")", "-1", "+1", "_", "é", "/", "X.io/a", "notin", "\u{a0}",
    ];
    let labels = [
        json!({}),
        json!({"a": "", "in": "in"}),
        json!({"a": "1", "b": "x"}),
        json!({"a": "05", "x.io/a": "10"}),
        json!({"a": "x", "b": "99999999999999999999"}),
    ];
    let sample = Sample::new(
        "v1",
        "ConfigMap",
        &labels.map(|labels| json!({"metadata": {"labels": labels}})),
    )
    .await;

    let mut texts = Vec::from_iter(
        [
            "a in (,)",
            "a in (,,)",
            "a in (,,,)",
            "a in (1,,)",
            "a in (1,,x)",
            "a in (1,,,)",
            "a in (,,1)",
            "a in (1,,,x)",
            "b>9223372036854775807",
            "b<9223372036854775808",
            "a=\r\n",
            "a>=1",
            "a<>1",
            "a=!b",
        ]
        .map(String::from),
    );
    for length in [63, 64, 253, 254] {
        let word = "w".repeat(length);
        texts.extend([
            format!("!{word}"),
            format!("a!={word}"),
            format!("!{word}/a"),
        ]);
    }
    let mut rng = Rng::with_seed(1);
    texts.extend((0..600).map(|_| random_selector(&mut rng, SHAPES, NOISE)));

    let is_older = RealServer::shared().await.minor_version() < 37;
    let (mut accepted, mut differences) = (0, Vec::new());
    for text in &texts {
        let ours = text.parse::<LabelSelector>().ok();
        let matched = ours
            .as_ref()
            .map(|ours| sample.matching(|object| ours.matches(object.labels())));
        accepted += usize::from(ours.is_some());
        // An older server may refuse such commas as they were written, but never what we print.
        let written = (text.clone(), is_older && ends_a_set_in_paired_commas(text));
        let printed = ours.map(|ours| (ours.to_string(), false));
        for (spelling, may_refuse) in [written].into_iter().chain(printed) {
            let listed = sample.listed(ListParams::default().labels(&spelling)).await;
            let is_excused = may_refuse && listed.is_none();
            if listed != matched && !is_excused {
                differences.push((text, spelling));
            }
        }
    }
    assert_eq!(differences, []);
    assert!((150..450).contains(&accepted), "{accepted} were accepted");
}

#[tokio::test]
async fn field_selectors_agree_with_the_server() {
    const TYPES: [&str; 6] = ["a", " a", "a,b", "a=b", "a\\", "!é"];
    const SHAPES: &[&[&[&str]]] = &[&[
        &["type"],
        &["=", "==", "!="],
        &["", "a", " a", r"a\,b", r"a\=b", r"a\\", "!é"],
    ]];
    const NOISE: &[&str] = &["", " ", ",", "=", "!", "\\", r"\a", "a=b", "type ", "type,"];
    let sample = Sample::new("v1", "Secret", &TYPES.map(|name| json!({"type": name}))).await;

    let mut rng = Rng::with_seed(2);
    let mut accepted = 0;
    let random = (0..300).map(|_| random_selector(&mut rng, SHAPES, NOISE));
    for text in ["=", "!=", ",,", "=a"]
        .map(String::from)
        .into_iter()
        .chain(random)
    {
        let listed = sample.listed(ListParams::default().fields(&text)).await;
        let Ok(ours) = text.parse::<FieldSelector>() else {
            assert_eq!(listed, None, "{text:?}");
            continue;
        };
        assert_eq!(
            sample
                .listed(ListParams::default().fields(&ours.to_string()))
                .await,
            listed,
            "{text:?}"
        );
        // Which fields exist is for the server to say.
        let unescaped = ours.to_string().replace(r"\\", "").replace(r"\,", "");
        let known = unescaped
            .split_terminator(',')
            .all(|term| term.starts_with("type=") || term.starts_with("type!="));
        let selects = |object: &DynamicObject| {
            ours.matches_with(|_| object.data["type"].as_str().unwrap().into())
        };
        let matched = known.then(|| sample.matching(selects));
        assert_eq!(listed, matched, "{text:?}");
        accepted += usize::from(listed.is_some());
    }
    assert!((100..280).contains(&accepted), "{accepted} were accepted");
}

/// Asks the server for each value that we see in each field, of a bare object and a full one.
async fn check_fields(api_version: &str, kind: &str, bare: Value, more: Value, fields: &str) {
    let mut full = bare.clone();
    json_patch::merge(&mut full, &more);
    let sample = Sample::new(api_version, kind, &[bare, full]).await;
    let config = Config::new().namespaces(sample.objects[0].namespace());
    let config = config.kind(Kind::named(&sample.resource));
    let cache = synced(config.into(), RealServer::shared().await.admin()).await;
    let reader = cache.dynamic(&sample.resource).unwrap();
    for field in fields.split_whitespace() {
        let local = local_field::local_field(&sample.resource, field).expect(field);
        let value = |object: &DynamicObject| match json!(object).pointer(local.pointer) {
            None => local.missing.to_owned(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        let values: BTreeSet<_> = sample.objects.iter().map(value).collect();
        assert!(
            values.iter().any(|value| value != local.missing),
            "no {kind} has {field}"
        );
        for wanted in values {
            let listed = sample
                .listed(ListParams::default().fields(&format!("{field}={wanted}")))
                .await;
            assert_eq!(
                listed,
                Some(sample.matching(|object| value(object) == wanted)),
                "{kind} {field}={wanted}"
            );
            for selector in ["=", "!="].map(|operator| format!("{field}{operator}{wanted}")) {
                let ours = reader.query().fields(&selector).keys().unwrap();
                let ours = ours.into_iter().map(|(_, name)| name).collect();
                let listed = sample.listed(ListParams::default().fields(&selector)).await;
                assert_eq!(Some(ours), listed, "a query for {kind} {selector}");
            }
        }
    }
}

#[tokio::test]
async fn local_fields_have_the_values_that_the_server_compares() {
    let pod = json!({"containers": [{"name": "c", "image": "i"}], "restartPolicy": "Never"});
    let more = json!({
        "spec": {"restartPolicy": "Always", "schedulerName": "s", "serviceAccountName": "a", "hostNetwork": true},
        "status": {"phase": "Running", "podIP": "10.1.0.1", "podIPs": [{"ip": "10.1.0.1"}], "nominatedNodeName": "m"},
    });
    let fields = "metadata.name metadata.namespace spec.restartPolicy spec.schedulerName spec.serviceAccountName \
                  spec.hostNetwork status.phase status.podIP status.nominatedNodeName";
    check_fields("v1", "Pod", json!({"spec": pod}), more, fields).await;
    check_fields(
        "v1",
        "Pod",
        json!({"spec": pod}),
        json!({"spec": {"nodeName": "n"}}),
        "spec.nodeName spec.host",
    )
    .await;
    check_fields("v1", "Secret", json!({}), json!({"type": "t"}), "type").await;

    let job = json!({"spec": {"template": {"spec": pod}}});
    check_fields(
        "batch/v1",
        "Job",
        job,
        json!({"status": {"succeeded": 2}}),
        "status.successful",
    )
    .await;
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": pod["containers"]}});
    let (controller, more) = (
        json!({"spec": {"template": template}}),
        json!({"status": {"replicas": 2}}),
    );
    check_fields(
        "v1",
        "ReplicationController",
        controller,
        more,
        "status.replicas",
    )
    .await;

    // Earlier servers select Services only by their metadata.
    if RealServer::shared().await.minor_version() >= 31 {
        let bare = json!({"spec": {"type": "ExternalName", "externalName": "example.com"}});
        let more =
            json!({"spec": {"type": "ClusterIP", "externalName": null, "clusterIP": "None"}});
        check_fields("v1", "Service", bare, more, "spec.type spec.clusterIP").await;
    }

    let reference = json!({
        "apiVersion": "v1", "kind": "Pod", "namespace": "NAMESPACE", "name": "n", "uid": "u",
        "resourceVersion": "1", "fieldPath": "f",
    });
    for (api_version, object, reporter) in [
        ("v1", "involvedObject", "reportingComponent"),
        ("events.k8s.io/v1", "regarding", "reportingController"),
    ] {
        let bare = json!({
            object: {"namespace": "NAMESPACE"}, reporter: "a", "reportingInstance": "i", "action": "a",
            "eventTime": "2024-01-01T00:00:00.000000Z", "reason": "a", "type": "Normal",
        });
        let more = json!({object: reference, reporter: "b", "reason": "b", "type": "Warning"});
        let fields = reference
            .as_object()
            .unwrap()
            .keys()
            .map(|key| format!("{object}.{key} "));
        let fields = fields.collect::<String>() + reporter + " reason type";
        check_fields(api_version, "Event", bare, more, &fields).await;
    }
}

/// Each field by which the server selects some kind, beyond an object's name.
const OFFERED: &str = "
    metadata.namespace spec.nodeName spec.host spec.restartPolicy spec.schedulerName
    spec.serviceAccountName spec.hostNetwork status.phase status.podIP status.podIPs
    status.nominatedNodeName spec.unschedulable spec.clusterIP spec.type status.replicas
    status.successful type reason source reportingComponent reportingController
    involvedObject.uid regarding.uid spec.signerName spec.podName spec.driver spec.pool.name name";

#[tokio::test]
async fn a_query_takes_each_field_that_the_server_does_and_refuses_it_misspelt() {
    let server = RealServer::shared().await;
    let (admin, namespace) = (server.admin(), server.namespace("fields").await);
    let groups = [
        "",
        "apps",
        "batch",
        "events.k8s.io",
        "certificates.k8s.io",
        "resource.k8s.io",
        "networking.k8s.io",
        "storage.k8s.io",
    ];
    let discovery = kube::Discovery::new(admin.clone()).filter(&groups);
    let discovery = discovery.run().await.unwrap();
    let mut kinds = Vec::from_iter(discovery.groups().flat_map(|g| g.recommended_resources()));
    kinds.retain(|(_, capabilities)| capabilities.supports_operation("watch"));
    let config = Config::new().namespaces([&namespace]);
    let config = (kinds.iter()).fold(config, |config, (kind, _)| config.kind(Kind::named(kind)));
    let cache = synced(config.into(), admin.clone()).await;

    let mut offered = 0;
    for (kind, _) in &kinds {
        let api = Api::<DynamicObject>::all_with(admin.clone(), kind);
        let is_offered = async |selector: &str| {
            let parameters = ListParams::default().fields(selector).limit(1);
            match api.list_metadata(&parameters).await {
                Err(Error::Api(status)) if status.code == 400 => false,
                listed => listed.map(|_| true).unwrap(),
            }
        };
        let reader = cache.dynamic(kind).unwrap();
        for field in OFFERED.split_whitespace() {
            let (right, misspelt) = (format!("{field}!=x"), format!("{field}x!=x"));
            if is_offered(&right).await {
                offered += 1;
                let counted = (&kind.kind, reader.query().fields(&right).count());
                assert_is!(counted, (_, Ok(_)));
                assert!(!is_offered(&misspelt).await);
            }
            let counted = (&kind.kind, reader.query().fields(&misspelt).count());
            assert_is!(counted, (_, Err(kube_cache::Error::Selector(_))));
        }
    }
    assert!(offered > 40, "{offered}");
}

#[tokio::test]
async fn the_list_of_a_pods_addresses_is_an_empty_field() {
    let spec = json!({"containers": [{"name": "c", "image": "i"}]});
    let status = json!({"podIP": "10.1.0.1", "podIPs": [{"ip": "10.1.0.1"}]});
    let sample = Sample::new("v1", "Pod", &[json!({"spec": spec, "status": status})]).await;
    let listed = sample
        .listed(ListParams::default().fields("status.podIPs="))
        .await;
    assert_eq!(listed, Some(sample.matching(|_| true)));
}
