//! The cache behind nginx, which buffers answers, limits their time, and is reloaded.

use kube_cache::{Limits, State, real_server::AuditEvent};

use super::proxy::{Protocol, Proxy};
use super::soak::{Soak, Way, config_maps, each_way, limits};
use crate::nginx::Nginx;
use crate::support::{RealServer, User};

/// nginx holds back the head of an answer and a few small events, and ends an answer that is quiet.
const BUFFERING: &str = "proxy_http_version 1.1; proxy_buffering on; proxy_read_timeout 8s;";

async fn soak_behind(
    nginx: &Nginx,
    server: &RealServer,
    user: &User,
    way: Way,
    limits: Limits,
) -> Soak {
    let (unused, config) = (Proxy::start(server).await, nginx.config(server, user));
    Soak::start_through(server, way, config_maps(), limits, unused, config).await
}

#[tokio::test]
async fn each_fault_is_weathered_behind_nginx() {
    each_way(async |way| {
        let server = RealServer::shared_uncached().await;
        let proxy = Proxy::start(server).await;
        // Over HTTP/1.1 with buffering, each fault would take ten seconds. The last test has that.
        let directives = match way.0 {
            Protocol::Http1 => "proxy_buffering off; proxy_read_timeout 8s;",
            Protocol::Http2 => BUFFERING,
        };
        let nginx = Nginx::start(server, &proxy.url(), directives).await;
        let config = nginx.config(server, &server.superuser());
        let mut soak =
            Soak::start_through(server, way, config_maps(), limits(), proxy, config).await;
        soak.weather_each_fault().await;

        soak.proxy.cut_off();
        nginx.reload();
        soak.write_until_compacted().await;
        soak.recover().await;
    })
    .await;
}

#[tokio::test]
async fn reloads_of_nginx_are_no_outage() {
    each_way(async |way| {
        let server = RealServer::shared().await;
        let (nginx, user) = (
            Nginx::before(server, "proxy_buffering off;").await,
            server.superuser(),
        );
        let mut soak =
            soak_behind(&nginx, server, &user, way, limits().streaming_lists(false)).await;
        let watches = || {
            let requests = server.audit(&user);
            let watches = requests.iter().filter(|request| request.verb == "watch");
            (
                watches.clone().count(),
                watches.filter(|watch| watch.is_open_watch()).count(),
            )
        };
        soak.write_until("both branches watch", async |_| watches().1 == 2)
            .await;
        for _ in 0..4 {
            // Two cuts within a few seconds are a failure if nothing has come between them.
            let events = |soak: &Soak| {
                Vec::from_iter(soak.reader.health().iter().map(|branch| branch.events))
            };
            let earlier = events(&soak);
            soak.write_until("both watches bring events", async |soak| {
                events(soak)
                    .iter()
                    .zip(&earlier)
                    .all(|(now, earlier)| now > earlier)
            })
            .await;
            let before = watches().0;
            nginx.reload();
            soak.write_until("both watches are opened again", async |soak| {
                for branch in soak.reader.health() {
                    assert_eq!(branch.state, State::Ready, "{branch}");
                }
                watches().0 >= before + 2
            })
            .await;
        }
        soak.settle().await;
        assert_eq!(soak.cache.health().kinds[0].relists, 0);
    })
    .await;
}

/// With HTTP/1.0 upstream, nginx passes on only full buffers.
#[tokio::test]
async fn changes_get_through_the_buffers_of_nginx_and_its_limit_on_quiet_answers() {
    let filling = "proxy_http_version 1.0; proxy_buffering on; proxy_read_timeout 8s;";
    let test = async |directives| {
        each_way(async |way| {
            let server = RealServer::shared().await;
            let (nginx, user) = (Nginx::before(server, directives).await, server.superuser());
            let mut soak = soak_behind(&nginx, server, &user, way, limits()).await;
            let is_brief = |request: &&AuditEvent| {
                request
                    .parameter("timeoutSeconds")
                    .is_some_and(|seconds| seconds.len() == 1)
            };
            let has_adapted = || server.audit(&user).iter().filter(is_brief).count() >= 4;
            crate::support::eventually("the quiet branches ask for brief watches", has_adapted)
                .await;
            for writes in [1, 40] {
                for _ in 0..writes {
                    soak.write().await;
                }
                soak.settle().await;
            }
        })
        .await
    };
    tokio::join!(test(BUFFERING), test(filling));
}
