//! Reads the config, connects, and waits for the cache.

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use futures::StreamExt;
use kube::Client;
use kube_cache::{Builder, Cache, Config, Error, Limits, Period, Plan, Reader, State, http2};

use crate::exit::Exit;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// The library's own deadline for a response.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, clap::Args)]
pub struct Setup {
    /// What to cache, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// How long to wait for the server and for the first sync; 0 is for ever
    #[arg(long, global = true, value_name = "PERIOD", default_value = "30s")]
    timeout: Period,
    /// Replaces the default resync period, and KUBE_CACHE_RESYNC
    #[arg(long, global = true, value_name = "PERIOD")]
    resync: Option<Period>,
    #[arg(skip)]
    pub replicas: Option<kube_cache::Replicas>,
}

impl Setup {
    pub fn config(&self) -> Result<Config, kube_cache::ConfigError> {
        let config = Config::from_file(&self.config)?.with_env();
        let config = self.resync.into_iter().fold(config, Config::default_resync);
        config.check()?;
        Ok(config)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.duration().unwrap_or(Duration::MAX)
    }

    async fn connect(&self) -> Result<(Builder, Client), Exit> {
        let limits = Limits::new().response_timeout(self.timeout().min(PATIENCE));
        let builder = Builder::from(self.config()?).limits(limits);
        let builder = self
            .replicas
            .iter()
            .cloned()
            .fold(builder, Builder::replicas);

        let config = kube::Config::infer()
            .await
            .map_err(|error| Exit::NoAnswer(format!("cannot connect: {error}")))?;
        let client = http2::client(config).map_err(|error| Exit::from_kube("connect", &error))?;
        Ok((builder, client))
    }

    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, impl Into<Exit>>>,
    ) -> Result<T, Exit> {
        let late = |_| {
            Exit::NoAnswer(format!(
                "timed out: the server did not answer within {}",
                self.timeout
            ))
        };
        let result = tokio::time::timeout(self.timeout(), work).await;
        result.map_err(late)?.map_err(Into::into)
    }

    pub async fn plan(&self) -> Result<Plan, Exit> {
        let (builder, client) = self.connect().await?;
        self.in_time(builder.plan(&client)).await
    }

    pub async fn start(&self) -> Result<Cache, Exit> {
        let (builder, client) = self.connect().await?;
        self.in_time(builder.start(client)).await
    }

    /// Waits until one namespace or the whole kind has synced, has failed, or has had its time. The
    /// read that follows says which.
    pub async fn settle<K>(&self, cache: &Cache, reader: &Reader<K>, namespace: Option<&str>) {
        let in_namespace = async {
            let mut changes = cache.health_changes();
            while namespace.is_none()
                || matches!(reader.check(namespace), Err(Error::NotSynced { .. }))
            {
                changes.next().await;
            }
        };
        let either = async {
            tokio::select! {
                () = in_namespace => {}
                () = settled(|| reader.ready()) => {}
            }
        };
        self.wait(cache, either).await;
    }

    /// Waits for `work` until the time is up, showing progress.
    pub async fn wait(&self, cache: &Cache, work: impl Future<Output = ()>) {
        let _ = tokio::time::timeout(self.timeout(), with_progress(cache, work)).await;
    }
}

/// Returns once every branch that can sync has.
pub async fn settled<F: Future<Output = kube_cache::Result<()>>>(ready: impl Fn() -> F) {
    while let Err(Error::NotSynced { branches, .. }) = ready().await
        && branches.iter().any(|branch| branch.state == State::Syncing)
    {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}

/// Keeps a line of progress on a terminal while `work` takes long.
pub async fn with_progress(cache: &Cache, work: impl Future<Output = ()>) {
    struct Line;
    impl Drop for Line {
        fn drop(&mut self) {
            eprint!("\r\x1b[K");
        }
    }
    let show = async {
        let mut line = None;
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let branches = cache.health().branches;
            let done = branches
                .iter()
                .filter(|branch| branch.state != State::Syncing)
                .count();
            let objects: usize = branches
                .iter()
                .map(|branch| branch.objects.max(branch.listed))
                .sum();
            line.get_or_insert_with(|| Line);
            eprint!(
                "\r\x1b[Ksyncing: {done} of {} branches, {objects} objects",
                branches.len()
            );
        }
    };
    tokio::select! {
        () = work => {}
        () = show, if std::io::stderr().is_terminal() => {}
    }
}
