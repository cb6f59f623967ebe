//! The cache under faults, with steady writes. [`Soak`] checks after each write that reads go on and
//! that no delete is invented, and at the end that the cache equals the server.

mod fairness;
mod nginx;
pub mod proxy;
mod soak;
mod wire;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams};
use kube_cache::{Error, Failure, State, WireFormat};
use serde_json::json;

use self::proxy::{Action, Protocol, is_watch};
use self::soak::{Soak, Way, config_maps, each_way, limits};
use crate::support::{Options, RealServer, crd, eventually, unique, within};

/// A refresh also ends a back-off, which keeps a long series of faults quick.
async fn refresh(soak: &Soak) -> Result<(), Failure> {
    match within("a refresh", soak.reader.refresh(None)).await {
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
            let mut soak = Soak::start(server, way, limits()).await;
            let mut failed = 0;
            for byte in cut_points() {
                soak.proxy.set_rule(move |_| Action::Cut(byte));
                soak.write().await;
                failed += usize::from(refresh(&soak).await.is_err());
                soak.check();
            }
            assert!(failed > 20, "only {failed} lists were cut");
            soak.proxy.heal();
            refresh(&soak).await.unwrap();
            soak.recover().await;
        }
    })
    .await;
}

#[tokio::test]
async fn watches_are_cut_at_any_byte() {
    each_way(async |way| {
        let mut soak = Soak::start(
            RealServer::shared().await,
            way,
            limits().streaming_lists(false),
        )
        .await;
        for byte in cut_points().step_by(2) {
            let harmed = soak.proxy.harmed();
            soak.proxy.set_rule(move |r| {
                if is_watch(r) {
                    Action::Cut(byte)
                } else {
                    Action::Pass
                }
            });
            refresh(&soak).await.unwrap();
            soak.write_until("a watch is cut", async |soak| soak.proxy.harmed() > harmed)
                .await;
        }
        soak.proxy.heal();
        refresh(&soak).await.unwrap();
        soak.settle().await;

        // Left to itself, a watch that is cut inside an event resumes, and needs no list.
        let relists = |soak: &Soak| {
            soak.cache
                .health()
                .branches
                .iter()
                .map(|b| b.relists)
                .sum::<u64>()
        };
        let mut soak = Soak::start(RealServer::shared().await, way, limits()).await;
        soak.proxy.set_rule(|r| {
            if is_watch(r) {
                Action::Cut(1000)
            } else {
                Action::Pass
            }
        });
        soak.proxy.cut_all();
        soak.write_until("watches are cut", async |soak| soak.proxy.harmed() >= 2)
            .await;
        soak.recover().await;
        assert_eq!(relists(&soak), 0);
    })
    .await;
}

#[tokio::test]
async fn connections_stall() {
    each_way(async |way| {
        let patience = std::time::Duration::from_secs(4);
        let limits = limits().response_timeout(patience).watch_silence(patience);
        let mut soak = Soak::start(RealServer::shared().await, way, limits).await;
        let stall = async |soak: &mut Soak,
                           rule: fn(&http::Request<()>) -> Action,
                           awaited: &str| {
            soak.proxy.set_rule(rule);
            soak.proxy.cut_all();
            let is_expected =
                |f: &Failure| matches!(f, Failure::Timeout(what) if what.to_string() == awaited);
            soak.write_until_stale(is_expected).await;
            soak.proxy.heal();
            refresh(soak).await.unwrap();
            soak.recover().await;
        };
        stall(&mut soak, |_| Action::Stall(0), "a response").await;
        stall(&mut soak, |_| Action::Stall(200), "the rest of a list").await;
        let only_watches = |r: &_| {
            if is_watch(r) {
                Action::Stall(200)
            } else {
                Action::Pass
            }
        };
        stall(&mut soak, only_watches, "a watch event").await;
    })
    .await;
}

#[tokio::test]
async fn requests_are_refused() {
    each_way(async |way| {
        let mut soak = Soak::start(RealServer::shared().await, way, limits()).await;
        for code in [401, 403, 429, 500, 504] {
            for action in [Action::Status(code), Action::PlainText(code)] {
                soak.proxy.set_rule(move |_| action);
                soak.write().await;
                let failure = refresh(&soak).await.unwrap_err();
                assert!(
                    failure.to_string().contains("the proxy refuses"),
                    "{failure}"
                );
                soak.write_until_stale(|failure| failure.code() == Some(code))
                    .await;

                soak.proxy.heal();
                refresh(&soak).await.unwrap();
                soak.recover().await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_continue_token_expires_in_mid_list() {
    each_way(async |way| {
        let server = RealServer::shared_uncached().await;
        let mut soak = Soak::start(server, way, limits().streaming_lists(false)).await;
        let is_later_page = |uri: &str| uri.contains("continue=");
        let before = soak.proxy.log().len();
        soak.proxy.hold(is_later_page);
        let reader = soak.reader.clone();
        let refresh = tokio::spawn(async move { reader.refresh(None).await });
        soak.write_until("both lists wait for their second page", async |soak| {
            soak.proxy.log()[before..]
                .iter()
                .filter(|e| is_later_page(&e.uri))
                .count()
                == 2
        })
        .await;
        soak.write_until_compacted().await;
        soak.proxy.heal();

        assert!(refresh.await.unwrap().is_err());
        assert!(
            soak.proxy
                .log()
                .iter()
                .any(|e| is_later_page(&e.uri) && e.code == Some(410))
        );
        soak.recover().await;
    })
    .await;
}

#[tokio::test]
async fn etcd_is_compacted_during_an_outage() {
    each_way(async |way| {
        let mut soak = Soak::start(RealServer::shared_uncached().await, way, limits()).await;
        soak.proxy.cut_off();
        soak.write_until_stale(|failure| matches!(failure, Failure::Timeout(_)))
            .await;
        soak.write_until_compacted().await;
        soak.recover().await;
        assert!(
            soak.cache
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
    let mut soak = Soak::start_with(&server, way, config_maps(), limits(), |config| {
        config.auth_info.token = None;
        config.auth_info.token_file = Some(file.path().display().to_string());
    })
    .await;

    server.stop();
    soak.write_until_stale(|failure| matches!(failure, Failure::Connection(_)))
        .await;
    let (backed_up, snapshot) = {
        server.restart().await;
        soak.recover().await;
        (soak.truth().await.0, server.snapshot().await)
    };

    // Far more versions than the server will write by itself when it starts again.
    for _ in 0..300 {
        soak.write().await;
    }
    soak.settle().await;
    for (key, object) in soak.truth().await.0 {
        let uid = |object: &serde_json::Value| object["metadata"]["uid"].clone();
        if backed_up.get(&key).map(uid) != Some(uid(&object)) {
            soak.doom(&object);
        }
    }
    server.restore(&snapshot).await;
    assert_eq!(soak.truth().await.0, backed_up);
    soak.settle().await;

    // The server cannot forget a token while it runs, so the proxy does.
    std::fs::write(&file, &second.token).unwrap();
    soak.proxy.set_rule(move |request| {
        let is_old = request.headers()["authorization"] == format!("Bearer {}", first.token);
        if is_old {
            Action::Status(401)
        } else {
            Action::Pass
        }
    });
    soak.proxy.cut_all();
    soak.write_until("both branches watch with the new token", async |soak| {
        let requests = server.audit(&second);
        requests.iter().filter(|r| r.is_open_watch()).count() == 2
            && soak.states() == [State::Ready; 2]
    })
    .await;
    soak.settle().await;
}

#[tokio::test]
async fn namespaces_are_deleted_and_made_again() {
    each_way(async |way| {
        let server = RealServer::shared().await;
        let mut soak = Soak::start(server, way, limits()).await;
        let namespaces = Api::<Namespace>::all(server.admin());
        for (name, unseen) in soak.namespaces.clone().into_iter().zip([true, false]) {
            if unseen {
                soak.proxy.cut_off();
            }
            let objects = soak.api(&name);
            for object in objects.list(&ListParams::default()).await.unwrap() {
                soak.doom(&json!(object));
            }
            objects
                .delete_collection(&Default::default(), &Default::default())
                .await
                .unwrap();
            server.remove_namespace(&name).await;
            soak.write().await;

            let again = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
            namespaces
                .create(&Default::default(), &again)
                .await
                .unwrap();
            // The server's admission learns of the new namespace from a watch.
            let probe = kube::api::DynamicObject::new("probe", &soak.resource);
            let admits = async |_: &Soak| objects.create(&Default::default(), &probe).await.is_ok();
            soak.write_until("the namespace takes objects", admits)
                .await;
            soak.populate().await;
            soak.recover().await;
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
        let mut soak = Soak::start_with(server, way, widgets.clone(), limits(), |_| {}).await;
        for unseen in [false, true] {
            soak.truth()
                .await
                .0
                .values()
                .for_each(|object| soak.doom(object));
            if unseen {
                soak.proxy.cut_off();
            }
            server.remove_crd(&widgets).await;
            if !unseen {
                eventually("the kind waits", || soak.states() == [State::Waiting]).await;
                soak.check();
            }
            server.install_crd(&definition).await;
            soak.populate().await;
            soak.proxy.heal();
            eventually("the kind is back", || soak.states() == [State::Ready; 2]).await;
            soak.recover().await;
        }
    })
    .await;
}
