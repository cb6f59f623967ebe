//! The client before servers that a test scripts. The real one only lends its certificate.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use h2::Reason;
use http::{Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use kube::{Client, Config};
use kube_cache::http2;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::server::TlsStream;

use crate::support::{RealServer, eventually_async, within};

/// Has `serve` take each connection, with its number.
async fn listen<F: Future<Output = anyhow::Result<()>> + Send + 'static>(
    protocols: &[&str],
    serve: impl Fn(usize, TlsStream<TcpStream>) -> F + Send + 'static,
) -> (Config, JoinSet<()>) {
    let server = RealServer::shared().await;
    let tls = crate::tls::acceptor(server, protocols);
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = server.config(&server.user());
    config.auth_info.token = Some("a-token".to_owned().into());
    let url = format!("https://{}/prefix", socket.local_addr().unwrap());
    config.cluster_url = url.parse().unwrap();
    let mut listener = JoinSet::new();
    listener.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = socket.accept().await {
            if let Ok(stream) = tls.accept(stream).await {
                connections.spawn(serve(connections.len(), stream));
            }
        }
    });
    (config, listener)
}

/// Answers with the request's protocol, path, credentials and body.
async fn echo(_: usize, stream: TlsStream<TcpStream>) -> anyhow::Result<()> {
    let service = hyper::service::service_fn(async |request: Request<hyper::body::Incoming>| {
        let (head, body) = request.into_parts();
        let tokens: Vec<_> = head.headers.get_all("authorization").iter().collect();
        let length = body.collect().await?.to_bytes().len();
        let text = format!("{:?} {} {tokens:?} {length}", head.version, head.uri.path());
        anyhow::Ok(Response::new(Full::new(Bytes::from(text))))
    });
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let stream = TokioIo::new(stream);
    if is_http2 {
        let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        Ok(builder.serve_connection(stream, service).await?)
    } else {
        let builder = hyper::server::conn::http1::Builder::new();
        Ok(builder.serve_connection(stream, service).await?)
    }
}

async fn post(client: &Client, bytes: usize) -> kube::Result<String> {
    let request = Request::post("/x").body(vec![0; bytes]).unwrap();
    within("an answer", client.request_text(request)).await
}

async fn get(client: &Client) -> kube::Result<Response<Body>> {
    let request = Request::get("/x").body(Body::empty()).unwrap();
    within("an answer", client.send(request)).await
}

#[tokio::test]
async fn a_server_that_does_not_offer_http2_gets_the_same_request_over_http1() {
    let offers: [(&[&str], _); 3] = [
        (&["h2", "http/1.1"], "HTTP/2.0"),
        (&["http/1.1"], "HTTP/1.1"),
        (&[], "HTTP/1.1"),
    ];
    for (protocols, version) in offers {
        let (config, _listener) = listen(protocols, echo).await;
        let client = http2::client(config).unwrap();
        for answer in join_all([0, 5, 3 << 20].map(|bytes| post(&client, bytes)))
            .await
            .into_iter()
            .zip([0, 5, 3 << 20])
        {
            let expected = format!("{version} /prefix/x [\"Bearer a-token\"] {}", answer.1);
            assert_eq!(answer.0.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn upgrades_and_writes_with_very_long_urls_go_over_http1() {
    let (config, _listener) = listen(&["h2", "http/1.1"], echo).await;
    let client = http2::client(config).unwrap();
    let cases = [
        (
            Request::get("/x").header("connection", "close"),
            Version::HTTP_2,
        ),
        (
            Request::get("/x").header("upgrade", "websocket"),
            Version::HTTP_11,
        ),
        (
            Request::put(format!("/x?{}", "y".repeat(9000))),
            Version::HTTP_11,
        ),
    ];
    for (request, version) in cases {
        let response = client.send(request.body(Body::empty()).unwrap()).await;
        assert_eq!(response.unwrap().version(), version);
    }
}

#[tokio::test]
async fn a_low_limit_on_streams_makes_more_connections_and_no_request_waits() {
    let (config, _listener) = listen(&["h2"], async |number, stream| {
        let mut server = h2::server::Builder::new();
        let mut connection = server.max_concurrent_streams(2).handshake(stream).await?;
        let mut endless: Vec<h2::SendStream<Bytes>> = Vec::new();
        while let Some((_, mut respond)) = connection.accept().await.transpose()? {
            let head = Response::builder().header("number", number).body(())?;
            endless.push(respond.send_response(head, false)?);
        }
        Ok(())
    })
    .await;
    let client = http2::client(config).unwrap();
    let answers = join_all((0..7).map(|_| get(&client))).await;
    let number = |answer: &kube::Result<Response<Body>>| {
        answer.as_ref().unwrap().headers()["number"].clone()
    };
    let mut numbers: Vec<_> = answers.iter().map(number).collect();
    numbers.sort();
    assert_eq!(numbers, ["0", "0", "1", "1", "2", "2", "3"]);
}

#[tokio::test]
async fn a_write_is_sent_again_only_if_the_server_did_not_take_it() {
    // The reason that the first so many connections give, and how often the write arrives.
    for (reason, failing, arrivals, succeeds) in [
        (Reason::REFUSED_STREAM, 2, 3, true),
        (Reason::REFUSED_STREAM, usize::MAX, 4, false),
        (Reason::INTERNAL_ERROR, 1, 1, false),
        (Reason::NO_ERROR, 1, 1, false),
    ] {
        let seen = Arc::new(Mutex::new(0));
        let count = seen.clone();
        let (config, _listener) = listen(&["h2"], move |number, stream| {
            let count = count.clone();
            async move {
                let mut connection = h2::server::handshake(stream).await?;
                while let Some((_, mut respond)) = connection.accept().await.transpose()? {
                    *count.lock() += 1;
                    match number < failing {
                        true => respond.send_reset(reason),
                        false => drop(respond.send_response(Response::new(()), true)?),
                    }
                }
                Ok(())
            }
        })
        .await;
        let outcome = post(&http2::client(config).unwrap(), 5).await;
        assert_eq!((outcome.is_ok(), *seen.lock()), (succeeds, arrivals));
    }
}

#[tokio::test]
async fn a_connection_that_the_server_winds_down_keeps_its_watches_and_gets_no_more() {
    let (finish, _) = tokio::sync::broadcast::channel::<()>(1);
    let signal = finish.clone();
    let (config, _listener) = listen(&["h2"], move |number, stream| {
        let (mut finish, mut watches) = (signal.subscribe(), Vec::new());
        async move {
            let mut connection = h2::server::handshake(stream).await?;
            loop {
                tokio::select! {
                    Some(request) = connection.accept() => {
                        connection.graceful_shutdown();
                        let head = Response::builder().header("number", number).body(())?;
                        watches.push(request?.1.send_response(head, false)?);
                    }
                    _ = finish.recv() => for mut watch in watches.drain(..) {
                        watch.send_data(Bytes::from("the end"), true)?;
                    },
                }
            }
        }
    })
    .await;
    let client = http2::client(config).unwrap();
    let mut watches = vec![get(&client).await.unwrap()];
    while watches.last().unwrap().headers()["number"] != "7" {
        watches.push(get(&client).await.unwrap());
    }
    finish.send(()).unwrap();
    for watch in watches {
        assert_eq!(watch.into_body().collect_bytes().await.unwrap(), "the end");
    }
}

#[tokio::test]
async fn the_timeouts_of_the_config_hold() {
    let (mut config, _listener) = listen(&["h2"], async |_, _silent| {
        std::future::pending::<()>().await;
        Ok(())
    })
    .await;
    // A handshake has a limit even if the config sets none.
    for limit in [Some(Duration::from_millis(200)), None] {
        config.connect_timeout = limit;
        let client = http2::client(config.clone()).unwrap();
        for outcome in join_all((0..3).map(|_| get(&client))).await {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains("took too long"), "{error}");
        }
    }

    let (mut config, _listener) = listen(&["h2"], async |_, stream| {
        let (mut connection, mut held) = (h2::server::handshake(stream).await?, Vec::new());
        while let Some((request, mut respond)) = connection.accept().await.transpose()? {
            let is_get = request.method() == "GET";
            let body = is_get.then(|| respond.send_response(Response::new(()), false));
            held.push((respond, body));
        }
        Ok(())
    })
    .await;
    config.read_timeout = Some(Duration::from_secs(2));
    let client = http2::client(config).unwrap();
    let body = async {
        get(&client)
            .await
            .unwrap()
            .into_body()
            .collect_bytes()
            .await
    };
    let (head, body) = tokio::join!(post(&client, 1), within("the body", body));
    for error in [head.unwrap_err(), body.unwrap_err()] {
        assert!(error.to_string().contains("read timeout"), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_answers_pings_but_fails_requests_is_left_for_another() {
    for answers in [true, false] {
        let (config, _listener) = listen(&["h2"], move |number, stream| async move {
            let (mut connection, mut held) = (h2::server::handshake(stream).await?, Vec::new());
            while let Some((_, mut respond)) = connection.accept().await.transpose()? {
                let head = Response::builder().status(if number == 0 { 503 } else { 200 });
                if number > 0 || answers {
                    respond.send_response(head.body(())?, true)?;
                }
                held.push(respond);
            }
            Ok(())
        })
        .await;
        let keep_alive = Duration::from_millis(500);
        let client = http2::Builder::new(config).keep_alive(keep_alive);
        let client = client.build().unwrap();
        eventually_async("another server answers", async || {
            let answer = tokio::time::timeout(2 * keep_alive, get(&client)).await;
            answer.is_ok_and(|answer| answer.is_ok_and(|answer| answer.status() == 200))
        })
        .await;
    }
}

#[tokio::test]
async fn a_proxy_that_demands_http1_gets_it() {
    let (config, _listener) = listen(&["h2", "http/1.1"], async |number, stream| {
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return echo(number, stream).await;
        }
        let mut connection = h2::server::handshake(stream).await?;
        while let Some((_, mut respond)) = connection.accept().await.transpose()? {
            respond.send_reset(Reason::HTTP_1_1_REQUIRED);
        }
        Ok(())
    })
    .await;
    let client = http2::client(config).unwrap();
    for _ in 0..2 {
        assert_eq!(get(&client).await.unwrap().version(), Version::HTTP_11);
    }
}

#[tokio::test]
async fn only_a_users_own_requests_are_sent_again_after_429_and_503() {
    let seen = Arc::new(Mutex::new(0));
    let count = seen.clone();
    let (mut config, _listener) = listen(&["h2"], move |_, stream| {
        let count = count.clone();
        async move {
            let mut connection = h2::server::handshake(stream).await?;
            while let Some((request, mut respond)) = connection.accept().await.transpose()? {
                let mut count = count.lock();
                let is_users = request.uri().path().ends_with("/x");
                *count += usize::from(is_users);
                let code = if is_users {
                    [200, 429, 503][*count % 3]
                } else {
                    503
                };
                respond.send_response(Response::builder().status(code).body(())?, true)?;
            }
            Ok(())
        }
    })
    .await;
    config.default_retry = true;
    let client = http2::client(config.clone()).unwrap();
    post(&client, 5).await.unwrap();
    assert_eq!(*seen.lock(), 3);

    // With kube's retries, it would wait in vain for an answer.
    let builder = kube_cache::Cache::builder().kind(kube_cache::Kind::named("pods"));
    let error = builder.start(client).await.unwrap_err().to_string();
    assert!(error.contains("503"), "{error}");

    config.default_retry = false;
    assert_eq!(
        get(&http2::client(config).unwrap()).await.unwrap().status(),
        429
    );
}
