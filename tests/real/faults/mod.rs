//! The cache under faults, with steady writes. [`Rig`] checks after each write that reads go on and
//! that no delete is invented, and at the end that the cache equals the server.

pub mod proxy;
mod rig;
mod wire;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams};
use kube_cache::{Error, Failure, State, WireFormat};
use serde_json::json;

use self::proxy::{Action, Protocol, is_watch};
use self::rig::{Rig, Way, config_maps, each_way, limits};
use crate::support::{Options, RealServer, crd, eventually, unique, within};

/// A refresh also ends a back-off, which keeps a long series of faults quick.
async fn refresh(rig: &Rig) -> Result<(), Failure> {
    match within("a refresh", rig.reader.refresh(None)).await {
        Ok(()) => Ok(()),
        Err(Error::Request { failure, .. }) => Err(failure),
        Err(error) => panic!("{error}"),
    }
}

/// Through the head and the first chunk's length, then in strides through a few objects.
fn cut_points() -> impl Iterator<Item = usize> {
    (0..130).step_by(7).chain((130..2400).step_by(97))
}

#[tokio::test]
async fn lists_are_cut_at_any_byte() {
    each_way(async |way| {
        // The first falls back to pages, and the second streams its lists.
        for server in [
            RealServer::shared().await,
            RealServer::shared_uncached().await,
        ] {
            let mut rig = Rig::start(server, way, limits()).await;
            let mut failed = 0;
            for byte in cut_points() {
                rig.proxy.set_rule(move |_| Action::Cut(byte));
                rig.write().await;
                failed += usize::from(refresh(&rig).await.is_err());
                rig.check();
            }
            assert!(failed > 20, "only {failed} lists were cut");
            rig.proxy.heal();
            refresh(&rig).await.unwrap();
            rig.recover().await;
        }
    })
    .await;
}

#[tokio::test]
async fn watches_are_cut_at_any_byte() {
    each_way(async |way| {
        let mut rig = Rig::start(
            RealServer::shared().await,
            way,
            limits().streaming_lists(false),
        )
        .await;
        for byte in cut_points().step_by(2) {
            let harmed = rig.proxy.harmed();
            rig.proxy.set_rule(move |r| {
                if is_watch(r) {
                    Action::Cut(byte)
                } else {
                    Action::Pass
                }
            });
            refresh(&rig).await.unwrap();
            rig.write_until("a watch is cut", async |rig| rig.proxy.harmed() > harmed)
                .await;
        }
        rig.proxy.heal();
        refresh(&rig).await.unwrap();
        rig.settle().await;

        // Left to itself, a watch that is cut inside an event resumes, and needs no list.
        let relists = |rig: &Rig| {
            rig.cache
                .health()
                .branches
                .iter()
                .map(|b| b.relists)
                .sum::<u64>()
        };
        let mut rig = Rig::start(RealServer::shared().await, way, limits()).await;
        rig.proxy.set_rule(|r| {
            if is_watch(r) {
                Action::Cut(1000)
            } else {
                Action::Pass
            }
        });
        rig.proxy.cut_all();
        rig.write_until("watches are cut", async |rig| rig.proxy.harmed() >= 2)
            .await;
        rig.recover().await;
        assert_eq!(relists(&rig), 0);
    })
    .await;
}

#[tokio::test]
async fn connections_stall() {
    each_way(async |way| {
        let patience = std::time::Duration::from_secs(4);
        let limits = limits().response_timeout(patience).watch_silence(patience);
        let mut rig = Rig::start(RealServer::shared().await, way, limits).await;
        let stall = async |rig: &mut Rig, rule: fn(&http::Request<()>) -> Action, awaited: &str| {
            rig.proxy.set_rule(rule);
            rig.proxy.cut_all();
            let is_expected = |f: &Failure| matches!(f, Failure::Timeout(what) if *what == awaited);
            rig.write_until_stale(is_expected).await;
            rig.proxy.heal();
            refresh(rig).await.unwrap();
            rig.recover().await;
        };
        stall(&mut rig, |_| Action::Stall(0), "a response").await;
        stall(&mut rig, |_| Action::Stall(200), "the rest of a list").await;
        let only_watches = |r: &_| {
            if is_watch(r) {
                Action::Stall(200)
            } else {
                Action::Pass
            }
        };
        stall(&mut rig, only_watches, "a watch event").await;
    })
    .await;
}

#[tokio::test]
async fn requests_are_refused() {
    each_way(async |way| {
        let mut rig = Rig::start(RealServer::shared().await, way, limits()).await;
        for code in [401, 403, 429, 500, 504] {
            for action in [Action::Status(code), Action::PlainText(code)] {
                rig.proxy.set_rule(move |_| action);
                rig.write().await;
                let failure = refresh(&rig).await.unwrap_err();
                assert!(
                    failure.to_string().contains("the proxy refuses"),
                    "{failure}"
                );
                rig.write_until_stale(|failure| failure.code() == Some(code))
                    .await;

                rig.proxy.heal();
                refresh(&rig).await.unwrap();
                rig.recover().await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_continue_token_expires_in_mid_list() {
    each_way(async |way| {
        let server = RealServer::shared_uncached().await;
        let mut rig = Rig::start(server, way, limits().streaming_lists(false)).await;
        let is_later_page = |uri: &str| uri.contains("continue=");
        let before = rig.proxy.log().len();
        rig.proxy.hold(is_later_page);
        let reader = rig.reader.clone();
        let refresh = tokio::spawn(async move { reader.refresh(None).await });
        rig.write_until("both lists wait for their second page", async |rig| {
            rig.proxy.log()[before..]
                .iter()
                .filter(|e| is_later_page(&e.uri))
                .count()
                == 2
        })
        .await;
        rig.write_until_compacted().await;
        rig.proxy.heal();

        assert!(refresh.await.unwrap().is_err());
        assert!(
            rig.proxy
                .log()
                .iter()
                .any(|e| is_later_page(&e.uri) && e.code == Some(410))
        );
        rig.recover().await;
    })
    .await;
}

#[tokio::test]
async fn etcd_is_compacted_during_an_outage() {
    each_way(async |way| {
        let mut rig = Rig::start(RealServer::shared_uncached().await, way, limits()).await;
        rig.proxy.cut_off();
        rig.write_until_stale(|failure| matches!(failure, Failure::Connection(_)))
            .await;
        rig.write_until_compacted().await;
        rig.recover().await;
        assert!(
            rig.cache
                .health()
                .branches
                .iter()
                .all(|branch| branch.relists > 0)
        );
    })
    .await;
}

/// One test, since kube reads a token file anew only after a minute, which the restarts fill.
#[tokio::test]
async fn the_server_restarts_etcd_is_restored_and_the_token_rotates() {
    // Each needs a server of its own, so two stand for all four.
    tokio::join!(
        restart_restore_and_rotate(Way(Protocol::Http1, WireFormat::Json)),
        restart_restore_and_rotate(Way(Protocol::Http2, WireFormat::Protobuf)),
    );
}

async fn restart_restore_and_rotate(way: Way) {
    let server = RealServer::start(Options::default()).await;
    let (first, second) = (server.superuser(), server.superuser());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &first.token).unwrap();
    let mut rig = Rig::start_with(&server, way, config_maps(), limits(), |config| {
        config.auth_info.token = None;
        config.auth_info.token_file = Some(file.path().display().to_string());
    })
    .await;

    server.stop();
    rig.write_until_stale(|failure| matches!(failure, Failure::Connection(_)))
        .await;
    let (backed_up, snapshot) = {
        server.restart().await;
        rig.recover().await;
        (rig.truth().await.0, server.snapshot().await)
    };

    // Far more versions than the server will write by itself when it starts again.
    for _ in 0..300 {
        rig.write().await;
    }
    rig.settle().await;
    for (key, object) in rig.truth().await.0 {
        let uid = |object: &serde_json::Value| object["metadata"]["uid"].clone();
        if backed_up.get(&key).map(uid) != Some(uid(&object)) {
            rig.doom(&object);
        }
    }
    server.restore(&snapshot).await;
    assert_eq!(rig.truth().await.0, backed_up);
    rig.settle().await;

    // The server cannot forget a token while it runs, so the proxy does.
    std::fs::write(&file, &second.token).unwrap();
    rig.proxy.set_rule(move |request| {
        let is_old = request.headers()["authorization"] == format!("Bearer {}", first.token);
        if is_old {
            Action::Status(401)
        } else {
            Action::Pass
        }
    });
    rig.proxy.cut_all();
    rig.write_until("both branches watch with the new token", async |rig| {
        let requests = server.audit(&second);
        requests.iter().filter(|r| r.is_open_watch()).count() == 2
            && rig.states() == [State::Ready; 2]
    })
    .await;
    rig.settle().await;
}

#[tokio::test]
async fn namespaces_are_deleted_and_made_again() {
    each_way(async |way| {
        let server = RealServer::shared().await;
        let mut rig = Rig::start(server, way, limits()).await;
        let namespaces = Api::<Namespace>::all(server.admin());
        for (name, unseen) in rig.namespaces.clone().into_iter().zip([true, false]) {
            if unseen {
                rig.proxy.cut_off();
            }
            let objects = rig.api(&name);
            for object in objects.list(&ListParams::default()).await.unwrap() {
                rig.doom(&json!(object));
            }
            objects
                .delete_collection(&Default::default(), &Default::default())
                .await
                .unwrap();
            server.remove_namespace(&name).await;
            rig.write().await;

            let again = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
            namespaces
                .create(&Default::default(), &again)
                .await
                .unwrap();
            // The server's admission learns of the new namespace from a watch.
            let probe = kube::api::DynamicObject::new("probe", &rig.resource);
            let admits = async |_: &Rig| objects.create(&Default::default(), &probe).await.is_ok();
            rig.write_until("the namespace takes objects", admits).await;
            rig.populate().await;
            rig.recover().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_definition_is_deleted_and_made_again() {
    each_way(async |way| {
        let server = RealServer::shared().await;
        let definition = crd(&format!("{}.example.com", unique("faults")), "Widget", true);
        let widgets = server.install_crd(&definition).await;
        let mut rig = Rig::start_with(server, way, widgets.clone(), limits(), |_| {}).await;
        for unseen in [false, true] {
            rig.truth()
                .await
                .0
                .values()
                .for_each(|object| rig.doom(object));
            if unseen {
                rig.proxy.cut_off();
            }
            server.remove_crd(&widgets).await;
            if !unseen {
                eventually("the kind waits", || rig.states() == [State::Waiting]).await;
                rig.check();
            }
            server.install_crd(&definition).await;
            rig.populate().await;
            rig.proxy.heal();
            eventually("the kind is back", || rig.states() == [State::Ready; 2]).await;
            rig.recover().await;
        }
    })
    .await;
}
