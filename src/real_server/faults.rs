//! Ways for a real server to fail.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{Error, RealServer, command::run, process::Process, wait};

/// A copy of a [`RealServer`]'s data. It lasts as long as that server.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

/// These methods make the server fail, to test how a client copes.
impl RealServer {
    /// Kills kube-apiserver, as a crash would. etcd keeps running.
    pub fn stop(&self) {
        let running = &mut *self.running.lock();
        (running.controller_manager, running.api_server) = (None, None);
    }

    /// Kills kube-apiserver if it runs, and starts it again at the same address.
    ///
    /// # Errors
    ///
    /// [`Error::Exited`] or [`Error::Timeout`] if it does not start.
    pub async fn restart(&self) -> Result<(), Error> {
        self.stop();
        self.launch().await
    }

    /// Freezes etcd while `paused`, so that kube-apiserver runs on and gets no answer from it. This
    /// takes effect a moment after the call.
    pub fn pause_etcd(&self, paused: bool) {
        self.signal_etcd(if paused { "STOP" } else { "CONT" });
    }

    /// A backup for [`restore`](Self::restore). The server is restarted to take it.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the data cannot be copied, and [`Error::Exited`] or [`Error::Timeout`] if
    /// the server does not start again.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        let copy = self
            .folder
            .join(&format!("snapshot-{:x}", fastrand::u64(..)));
        self.copy_at_rest(&self.folder.join("etcd"), &copy).await?;
        Ok(Snapshot(copy))
    }

    /// Goes back to a backup, resource versions included, and restarts the server.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the data cannot be copied, and [`Error::Exited`] or [`Error::Timeout`] if
    /// the server does not start again.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<(), Error> {
        std::fs::metadata(&snapshot.0).map_err(Error::io("read the snapshot"))?;
        self.copy_at_rest(&snapshot.0, &self.folder.join("etcd"))
            .await
    }

    async fn copy_at_rest(&self, from: &Path, to: &Path) -> Result<(), Error> {
        self.stop();
        self.signal_etcd("CONT");
        self.signal_etcd("TERM");
        let has_ended = || {
            let etcd = &mut self.running.lock().etcd;
            etcd.take_if(Process::has_ended);
            std::future::ready(Ok(etcd.is_none()))
        };
        wait::until("etcd has ended", has_ended).await?;
        if to.exists() {
            std::fs::remove_dir_all(to).map_err(Error::io("remove etcd's data"))?;
        }
        run(Command::new("cp").arg("-Rp").args([from, to]))
            .map_err(|error| io::Error::other(error.to_string()))
            .map_err(Error::io("copy etcd's data"))?;
        self.launch().await
    }

    fn signal_etcd(&self, name: &str) {
        if let Some(etcd) = &mut self.running.lock().etcd {
            etcd.signal(name);
        }
    }
}
