//! Installs the control plane from the archives that controller-tools publishes.

use std::{collections::BTreeMap, path::Path, process::Command};

use serde::Deserialize;
use sha2::{Digest, Sha512};

use super::{
    command::{Attempt, is_release_of, run},
    process::Scratch,
};

pub(super) const INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

#[derive(Deserialize)]
struct Index {
    /// By version, then by file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archive {
    hash: String,
    self_link: String,
}

/// The name of the archive of `version` for this machine.
fn archive_name(version: &str) -> String {
    let os = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    format!("envtest-v{version}-{os}-{arch}.tar.gz")
}

fn sha512(bytes: &[u8]) -> String {
    let digest = Sha512::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Unpacks the newest release of `wanted` into `folder`, if its checksum is the index's.
pub(super) fn install(index_url: &str, wanted: &str, folder: &Path) -> Attempt<()> {
    let downloads = Scratch::new()?;
    let file = downloads.join("download");
    let index: Index = serde_saphyr::from_slice(&download(index_url, &file)?)?;
    let (_, archive) = index
        .releases
        .iter()
        .filter_map(|(tag, archives)| {
            let version = tag.strip_prefix('v')?;
            // Alphas and betas have no plain patch number, and drop out here.
            let patch: u32 = version.splitn(3, '.').nth(2)?.parse().ok()?;
            let archive = archives.get(&archive_name(version))?;
            is_release_of(version, wanted).then_some((patch, archive))
        })
        .max_by_key(|(patch, _)| *patch)
        .ok_or_else(|| format!("the index has nothing like {}", archive_name(wanted)))?;

    let hash = sha512(&download(&archive.self_link, &file)?);
    if hash != archive.hash {
        let (url, expected) = (&archive.self_link, &archive.hash);
        return Err(
            format!("the SHA-512 of {url} is {hash}, but the index says {expected}").into(),
        );
    }
    std::fs::create_dir_all(folder)?;
    // The programs are in `controller-tools/envtest/`.
    run(Command::new("tar")
        .args(["--strip-components=2", "-xzf"])
        .arg(&file)
        .arg("-C")
        .arg(folder))?;
    Ok(())
}

fn download(url: &str, file: &Path) -> Attempt<Vec<u8>> {
    run(Command::new("curl")
        .args(["--fail", "--silent", "--show-error", "--location"])
        .args(["--proto-redir", "=https"])
        .args(["--noproxy", "127.0.0.1", "--connect-timeout", "20"])
        .args(["--max-time", "900", "--url", url, "--output"])
        .arg(file))?;
    Ok(std::fs::read(file)?)
}
