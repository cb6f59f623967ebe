//! A busy cluster that remembers only its recent history.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use kube_cache::testing::{ApiServer, Fault};

use super::{is_streaming_list, pass, put, remove};

/// The least history that a real server's watch cache keeps.
const SECONDS: usize = 75;

/// Unlike `ApiServer::compact`, it spares a watch that has had a recent bookmark.
pub struct Window {
    refused: Arc<AtomicUsize>,
}

impl Window {
    /// Makes and deletes an unlabelled ConfigMap each second, and answers 410 to watches from before the window.
    pub fn slide(server: &ApiServer) -> Self {
        let (oldest, refused) = (Arc::new(AtomicU64::new(0)), Arc::<AtomicUsize>::default());
        let (floor, count) = (oldest.clone(), refused.clone());
        server.intercept(move |request| {
            let from: u64 = request.parameter("resourceVersion")?.parse().unwrap();
            let resumes = request.verb() == "watch" && !is_streaming_list(request);
            (resumes && from < floor.load(Relaxed)).then(|| {
                count.fetch_add(1, Relaxed);
                Fault::status(410)
            })
        });
        let server = server.clone();
        tokio::spawn(async move {
            let mut versions = VecDeque::from([0; SECONDS]);
            for tick in 0_u64.. {
                put(&server, "busy/x", "", &tick.to_string());
                remove(&server, "configmaps", "busy/x");
                versions.push_back(server.resource_version());
                oldest.store(versions.pop_front().unwrap(), Relaxed);
                pass(1).await;
            }
        });
        Self { refused }
    }

    /// How many watches got 410.
    pub fn refused(&self) -> usize {
        self.refused.load(Relaxed)
    }
}
