//! Waits for a server to do something, but not for ever.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Error;

/// Generous, since tests share their cores with servers and with each other.
const PATIENCE: Duration = Duration::from_secs(90);

/// Asks `holds` until it says yes, or fails.
pub(super) async fn until<F>(awaited: &str, mut holds: impl FnMut() -> F) -> Result<(), Error>
where
    F: Future<Output = Result<bool, Error>>,
{
    let asking = async {
        let mut pause = Duration::from_millis(2);
        while !holds().await? {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        Ok(())
    };
    let awaited = awaited.to_owned();
    timeout(PATIENCE, asking)
        .await
        .unwrap_or(Err(Error::Timeout { awaited }))
}
