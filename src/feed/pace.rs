//! Keeps a feed that always has more to read from holding its worker.

use crate::transport::Raw;

/// Lets other tasks run after about a quarter of a millisecond of work. Sixteen lists may each take
/// such a turn before a timer gets one.
#[derive(Default)]
pub(super) struct Pace(usize);

impl Pace {
    pub(super) async fn after(&mut self, raw: &Raw) {
        self.0 += raw.json.len() + (4 << 10);
        if self.0 > 128 << 10 {
            self.0 = 0;
            tokio::task::yield_now().await;
        }
    }
}
