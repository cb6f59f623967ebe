//! The search for kube-apiserver and etcd, with stand-in programs and a loopback download server.

use std::env::consts::{ARCH, OS};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube_cache::real_server::{Error, Programs, Search};
use sha2::{Digest, Sha512};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

use crate::support::binaries::{NEWEST_VERSION, find_or_build};

fn archive_name(version: &str) -> String {
    let os = OS.replace("macos", "darwin");
    let arch = ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("envtest-v{version}-{os}-{arch}.tar.gz")
}

fn sha512(bytes: &[u8]) -> String {
    let digest = Sha512::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn script(file: &Path, command: &str) {
    // A file that this process has open for writing cannot be run while another thread forks, so a
    // child writes it.
    let script = format!("#!/bin/sh\n{command}\n");
    let mut write = Command::new("/bin/sh");
    write.args(["-c", r#"printf %s "$0" >"$1""#, &script]);
    assert!(write.arg(file).status().unwrap().success());
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Fills `folder` with programs that only tell their version.
fn stand_ins(folder: PathBuf, version: &str) -> PathBuf {
    std::fs::create_dir_all(&folder).unwrap();
    for name in ["kube-apiserver", "etcd"] {
        script(&folder.join(name), &format!("echo Kubernetes v{version}"));
    }
    folder
}

/// A search that finds nothing but an index of envtest archives, which `tamper` may alter.
async fn search(root: &Path, tamper: fn(&mut Vec<u8>)) -> Search {
    stand_ins(root.join("controller-tools/envtest"), "1.31.10");
    let mut tar = Command::new("tar");
    tar.current_dir(root)
        .args(["-czf", "-", "controller-tools"]);
    let mut archive = tar.output().unwrap().stdout;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let mut index = String::from("releases:\n");
    for version in ["1.31.9", "1.31.10", "1.31.11-beta.0", "1.32.0"] {
        let (name, hash) = (archive_name(version), sha512(&archive));
        index += &format!("  v{version}:\n    {name}:\n      hash: {hash}\n");
        index += &format!("      selfLink: {base}/{version}\n");
    }
    tamper(&mut archive);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let (code, body) = match head.split(' ').nth(1) {
                Some("/index") => (200, index.as_bytes()),
                Some("/1.31.10") => (200, &archive[..]),
                _ => (404, &[][..]),
            };
            let head = format!(
                "HTTP/1.0 {code} -\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            stream
                .write_all(&[head.as_bytes(), body].concat())
                .await
                .unwrap();
        }
    });
    let nowhere: [PathBuf; 0] = [];
    let search = Search::new().assets(None).path(nowhere);
    search.envtest_index(format!("{base}/index"))
}

/// Searches for 1.31, and may install it.
async fn run(search: Search, root: &Path) -> Result<Programs, Error> {
    let search = search.version("v1.31").install_into(root.join("installs"));
    spawn_blocking(move || search.run()).await.unwrap()
}

#[tokio::test]
async fn assets_come_before_the_path_if_their_version_fits() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    for (in_assets, found) in [("1.31.1", "1.31.1"), ("1.310.0", "1.31.2")] {
        let search = (search(root, |_| {}).await)
            .assets(Some(stand_ins(root.join("assets"), in_assets)))
            .path([stand_ins(root.join("path"), "1.31.2")]);
        assert_eq!(run(search, root).await.unwrap().version(), found);
    }
}

#[tokio::test]
async fn nothing_is_downloaded_without_a_folder_for_it() {
    let root = tempfile::tempdir().unwrap();
    let search = search(root.path(), |_| {}).await.version("1.31");
    match spawn_blocking(move || search.run()).await.unwrap() {
        Err(Error::NotFound { reasons, .. }) => {
            assert!(reasons.contains("archive: there is no folder"), "{reasons}");
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_newest_server_is_built_only_if_it_is_asked_for() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let built = stand_ins(root.join("built"), &format!("{NEWEST_VERSION}.1"));
    let build = format!(r#": >"$0.ran"; echo '{}'"#, built.display());
    script(&root.join("build-servers"), &build);
    script(&root.join("kubectl"), "");
    let asking_for = async |version: Option<&'static str>| {
        let search = search(root, |_| {}).await.path([root]);
        let (installs, builder) = (root.join("installs"), root.join("build-servers"));
        let find = move || find_or_build(search, version, &installs, &builder);
        spawn_blocking(find).await.unwrap()
    };

    asking_for(None).await.unwrap_err();
    asking_for(Some("1.31")).await.unwrap();
    assert!(!root.join("build-servers.ran").exists());

    let found = asking_for(Some(NEWEST_VERSION)).await.unwrap();
    assert_eq!(found.etcd(), built.join("etcd"));
    assert_eq!(found.kubectl().unwrap(), root.join("kubectl"));
}

#[tokio::test]
async fn the_newest_fitting_archive_is_installed_once() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let found = run(search(root, |_| {}).await, root).await.unwrap();
    assert_eq!(found.version(), "1.31.10");
    assert!(found.etcd().starts_with(root.join("installs")));
    let again = run(search(root, Vec::clear).await, root).await.unwrap();
    assert_eq!(again.etcd(), found.etcd());
}

#[tokio::test]
async fn an_altered_archive_is_not_unpacked_and_the_error_says_what_to_do() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let error = run(search(root, |archive| archive.push(0)).await, root).await;
    let error = error.unwrap_err().to_string();
    for part in [
        "KUBEBUILDER_ASSETS: not set",
        "SHA-512",
        "Install micromamba",
    ] {
        assert!(error.contains(part), "{error}");
    }
    assert!(!root.join("installs/envtest-1.31").exists());
}

#[tokio::test]
async fn a_conda_that_failed_is_not_tried_again_once_the_archive_is_there() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    script(&root.join("conda"), r#"echo >>"$0.ran"; exit 1"#);
    for _ in 0..2 {
        let found = run(search(root, |_| {}).await.path([root]), root).await;
        assert_eq!(found.unwrap().version(), "1.31.10");
        assert_eq!(std::fs::read(root.join("conda.ran")).unwrap(), b"\n");
    }
}
