//! The harness itself: a check built on it is only as good as it is.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::process::{Command, Stdio};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::{Api, Client};
use kube_cache::real_server::{self, Error};

use crate::support::binaries::binaries;
use crate::support::{Options, Process, RealServer, crd, eventually, pass_with_variables, unique};

#[tokio::test]
async fn a_user_has_only_granted_rights_and_is_audited() {
    let server = RealServer::shared().await;
    let (user, namespace) = (server.user(), server.namespace("harness").await);
    let config_maps = Api::<ConfigMap>::namespaced(server.client(&user), &namespace);
    let labelled = ListParams::default().labels("a=b");

    assert!(config_maps.list(&labelled).await.is_err());
    server
        .grant_watch(&user, Some(&namespace), &["configmaps"])
        .await;
    config_maps.list(&labelled).await.unwrap();

    eventually("both answers are logged", || {
        let codes = server.audit(&user).into_iter().map(|event| event.code);
        codes.eq([Some(403), Some(200)])
    })
    .await;
    let list = &server.audit(&user)[1];
    assert_eq!((&*list.verb, &list.namespace), ("list", &namespace));
    assert_eq!(list.parameter("labelSelector").as_deref(), Some("a=b"));
}

#[tokio::test]
async fn a_custom_resource_comes_and_goes() {
    let server = RealServer::shared().await;
    let group = format!("{}.example.com", unique("harness"));
    let widgets = server.install_crd(&crd(&group, "Widget", true)).await;
    let get = || {
        server
            .kubectl()
            .args(["get", &format!("widgets.{group}")])
            .output()
    };
    assert!(get().unwrap().status.success());
    server.remove_crd(&widgets).await;
    eventually("the kind is gone", || !get().unwrap().status.success()).await;
}

#[tokio::test]
async fn a_restore_takes_the_server_back_and_a_drop_ends_it() {
    let server = RealServer::start(Options::default()).await;
    let before = server.namespace("before").await;
    let snapshot = server.snapshot().await;
    let after = server.namespace("after").await;
    server.restore(&snapshot).await;

    let namespaces = Api::<Namespace>::all(server.admin());
    assert!(namespaces.get_opt(&before).await.unwrap().is_some());
    assert!(namespaces.get_opt(&after).await.unwrap().is_none());

    drop(server);
    assert!(namespaces.get_opt(&before).await.is_err());
}

#[tokio::test]
async fn etcd_listens_on_sockets_in_a_private_folder_and_on_no_port() {
    let server = RealServer::shared().await;
    let kubeconfig = server.kubeconfig(&server.user());
    let folder = kubeconfig.parent().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0);
    // etcd opens its default port for each sort of listener that is given no address.
    for name in ["etcd-client:0", "etcd-peer:0"] {
        assert!(
            folder
                .join(name)
                .metadata()
                .unwrap()
                .file_type()
                .is_socket()
        );
    }
    let log = std::fs::read_to_string(folder.join("etcd.log")).unwrap();
    assert!(!log.contains("127.0.0.1"), "{log}");
}

#[test]
fn a_server_runs_in_a_folder_whose_path_is_too_long_for_a_socket() {
    let long = tempfile::TempDir::with_prefix("long, ".repeat(20)).unwrap();
    pass_with_variables(
        "testing::harness::a_restore_takes_the_server_back_and_a_drop_ends_it",
        &[("TMPDIR", long.path().as_os_str())],
    );
}

#[tokio::test]
async fn a_definition_is_installed_as_kubectl_prints_it() {
    let server = RealServer::shared().await;
    let group = format!("{}.example.com", unique("printed"));
    let widgets = server.install_crd(&crd(&group, "Widget", true)).await;
    let printed = [&[][..], &["--show-managed-fields"]].map(|flags| {
        let mut kubectl = server.kubectl();
        kubectl.args(["get", "crd", &format!("widgets.{group}"), "-o", "json"]);
        serde_json::from_slice(&kubectl.args(flags).output().unwrap().stdout).unwrap()
    });
    server.remove_crd(&widgets).await;
    // The first creates it, and the second meets another uid and version than its own.
    for definition in &printed {
        server.install_crd(definition).await;
        let objects = Api::<kube::api::DynamicObject>::all_with(server.admin(), &widgets);
        assert!(objects.list(&ListParams::default()).await.is_ok());
    }
}

/// Through the library's own API, in a task, as a user's test might.
#[tokio::test]
async fn a_server_has_its_users_and_says_what_is_wrong() {
    const ACCOUNT: &str = "system:serviceaccount:default:operator";
    let builder = real_server::RealServer::builder().programs(binaries().programs.clone());
    match builder.clone().flag("--no-such-flag").start().await {
        Err(Error::Exited { program, log, .. }) => {
            assert_eq!(program, "kube-apiserver");
            assert!(log.contains("no-such-flag"), "{log}");
        }
        other => panic!("{other:?}"),
    }

    let builder = builder
        .user(ACCOUNT, &[])
        .user("root, too", &["a", "system:masters"]);
    let start = async {
        let server = builder.start().await?;
        server
            .install_crds(["Widget", "Gadget"].map(|kind| crd("example.com", kind, true)))
            .await?;
        Ok::<_, Error>(server)
    };
    let server = tokio::spawn(start).await.unwrap().unwrap();
    for (user, is_allowed) in [(ACCOUNT, false), ("root, too", true)] {
        let client = Client::try_from(server.config(user).unwrap()).unwrap();
        for plural in ["widgets", "gadgets"] {
            let request = http::Request::get(format!("/apis/example.com/v1/{plural}"));
            let list = client.request_text(request.body(Vec::new()).unwrap()).await;
            assert_eq!(list.is_ok(), is_allowed, "{list:?}");
        }
        assert_eq!(server.audit(user).unwrap().len(), 2);
        assert!(!format!("{server:?}").contains(server.token(user).unwrap()));
    }
    assert!(matches!(
        server.audit("nobody"),
        Err(Error::UnknownUser { .. })
    ));

    let (mut invalid, mut taken) = (
        crd("example.com", "Sprocket", true),
        crd("example.com", "Cog", true),
    );
    invalid.spec.versions[0].storage = false;
    taken.spec.names.short_names = Some(vec!["widgets".into()]);
    for (definition, why) in [(invalid, "storage version"), (taken, "already in use")] {
        match server.install_crds([definition]).await {
            Err(Error::CrdRefused { reason, .. }) => assert!(reason.contains(why), "{reason}"),
            other => panic!("{other:?}"),
        }
    }
}

/// Runs itself as a second process, which starts a child and is killed.
#[tokio::test]
async fn children_die_with_a_killed_test() {
    if let Some(log) = std::env::var_os("HELD_CHILD_LOG") {
        let script = ["-c", "echo $$; exec sleep 600"];
        let _child = Process::spawn("/bin/sh".as_ref(), &script, log.as_ref());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "testing::harness::children_die_with_a_killed_test",
        ])
        .env("HELD_CHILD_LOG", log.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let pid = || std::fs::read_to_string(log.path()).unwrap();
    eventually("the child runs", || pid().ends_with('\n')).await;
    let pid = pid();
    let is_alive = || {
        let probe = ["-c", r#"kill -0 "$0""#, pid.trim()];
        Command::new("/bin/sh")
            .args(probe)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(is_alive());
    test.kill().unwrap();
    test.wait().unwrap();
    eventually("the child is gone", || !is_alive()).await;
}
