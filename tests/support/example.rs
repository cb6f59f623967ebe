//! Builds the crate's examples for the tests that run them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;

/// A command that runs the example `name`, built from the current sources.
///
/// It finds no cluster until the caller sets `KUBECONFIG`.
pub fn example(name: &str) -> Command {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock();
    let program = built.entry(name.to_owned()).or_insert_with(|| build(name));
    let mut command = Command::new(program);
    command.env("KUBECONFIG", "/dev/null");
    for ambient in [
        "KUBERNETES_SERVICE_HOST",
        "KUBERNETES_SERVICE_PORT",
        "WATCH_NAMESPACE",
        "KUBE_CACHE_RESYNC",
        "HTTPS_PROXY",
        "https_proxy",
    ] {
        command.env_remove(ambient);
    }
    command
}

/// Only cargo knows where the program is and whether it is fresh: `cargo test --test NAME` builds
/// no examples, and `build-dir` may be anywhere.
fn build(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(["--example", name]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Cargo sets these for a test. Build scripts watch them, and would rebuild half the tree.
    for (variable, _) in std::env::vars_os() {
        let text = variable.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    super::binaries::run(&mut cargo)
        .unwrap_or_else(|error| panic!("cannot build the example {name}: {error:#}"))
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the program that it built")
}
