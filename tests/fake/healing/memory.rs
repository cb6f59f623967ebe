//! A memory limit stops a branch only for as long as the server's objects do not fit.

use fastrand::Rng;
use kube::api::DynamicObject;
use kube_cache::testing::ApiServer;
use kube_cache::{Cache, Failure, Limits, Reader, State};

use super::{assert_mirrors, pass, remove};
use crate::support::caches::{builder, synced};
use crate::support::objects::config_map;
use crate::support::replica::{Replica, cached};

struct Rig {
    server: ApiServer,
    _cache: Cache,
    reader: Reader<DynamicObject>,
    rng: Rng,
    /// Objects with a `generateName` are packed against one of their family, which may outlive it.
    generated: bool,
}

impl Rig {
    async fn new(limit: usize, generated: bool) -> Self {
        let server = ApiServer::new();
        let limited = builder("kinds: [configmaps]").limits(Limits::new().memory(limit));
        let cache = synced(limited, server.client()).await;
        Self {
            server,
            reader: cache.dynamic("configmaps").unwrap(),
            _cache: cache,
            rng: Rng::with_seed(1),
            generated,
        }
    }

    /// Writes text that packs to about three quarters of its size.
    fn put(&mut self, family: &str, number: usize, size: usize) {
        const DIGITS: &[u8; 64] =
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        let mut noise = vec![0; size];
        self.rng.fill(&mut noise);
        for byte in &mut noise {
            *byte = DIGITS[usize::from(*byte % 64)];
        }
        let key = format!("a/{family}-{number}");
        let mut object = config_map(&key, "", str::from_utf8(&noise).unwrap());
        object.metadata.generate_name = self.generated.then(|| format!("{family}-"));
        self.server.put(&object);
    }

    fn assert_catches_up(&self, mut subscriber: Replica) {
        subscriber.catch_up();
        assert!(subscriber.contents == cached(&self.reader).unwrap());
    }
}

async fn overflow_and_delete(rig: &mut Rig) {
    (0..70).for_each(|n| rig.put("old", n, 13_000));
    pass(1).await;
    assert_mirrors(&rig.server, &rig.reader);
    (0..40).for_each(|n| rig.put("new", n, 13_000));
    pass(5).await;
    let failure = rig.reader.health().remove(0).failure;
    assert_eq!(failure, Some(Failure::MemoryLimit(1_000_000)));

    (0..70).for_each(|n| remove(&rig.server, "configmaps", &format!("a/old-{n}")));
    pass(60).await;
    assert_mirrors(&rig.server, &rig.reader);
}

#[tokio::test(start_paused = true)]
async fn a_full_branch_lets_go_of_what_the_server_deleted() {
    for generated in [false, true] {
        overflow_and_delete(&mut Rig::new(1_000_000, generated).await).await;
    }
}

#[tokio::test(start_paused = true)]
async fn deleted_objects_that_a_subscriber_holds_do_not_keep_a_branch_full() {
    for generated in [false, true] {
        let mut rig = Rig::new(1_000_000, generated).await;
        let subscriber = Replica::of(&rig.reader);
        overflow_and_delete(&mut rig).await;
        (40..70).for_each(|n| rig.put("new", n, 13_000));
        pass(1).await;
        assert_mirrors(&rig.server, &rig.reader);
        rig.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn final_states_that_wait_for_a_subscriber_do_not_fill_the_cache() {
    for generated in [false, true] {
        let mut rig = Rig::new(1_000_000, generated).await;
        (0..70).for_each(|n| rig.put("old", n, 13_000));
        pass(1).await;
        // It knows these objects, so no merging can spare it their deletes.
        let mut subscriber = Replica::of(&rig.reader);
        subscriber.catch_up();
        (0..70).for_each(|n| remove(&rig.server, "configmaps", &format!("a/old-{n}")));
        (0..70).for_each(|n| rig.put("new", n, 13_000));
        pass(60).await;
        assert_mirrors(&rig.server, &rig.reader);
        rig.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn a_relist_may_replace_all_that_a_nearly_full_branch_holds() {
    for generated in [false, true] {
        let mut rig = Rig::new(1_000_000, generated).await;
        (0..70).for_each(|n| rig.put("same", n, 13_000));
        pass(1).await;
        rig.server.disconnect();
        (0..70).for_each(|n| rig.put("same", n, 13_000));
        rig.server.compact();
        pass(60).await;
        assert_mirrors(&rig.server, &rig.reader);
    }
}

async fn update_beside_an_idle_subscriber(mut rig: Rig, size: usize) {
    let mut events = rig.reader.subscribe();
    let subscriber = Replica::of(&rig.reader);
    for _ in 0..400 {
        rig.put("one", 0, size);
        pass(1).await;
        let branch = rig.reader.health().remove(0);
        assert_eq!(branch.state, State::Ready, "{branch}");
    }
    assert_mirrors(&rig.server, &rig.reader);
    let backlog = std::iter::from_fn(|| events.next_waiting()).count();
    assert!(backlog < 150, "{backlog} versions were kept");
    rig.assert_catches_up(subscriber);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_never_polled_does_not_fill_the_cache() {
    update_beside_an_idle_subscriber(Rig::new(20 << 20, false).await, 140_000).await;
}

#[tokio::test(start_paused = true)]
async fn the_backlog_of_a_generated_object_is_bounded_too() {
    update_beside_an_idle_subscriber(Rig::new(1 << 20, true).await, 7_000).await;
}

#[tokio::test(start_paused = true)]
async fn objects_that_come_and_go_beside_an_idle_subscriber_do_not_fill_the_cache() {
    for generated in [false, true] {
        let mut rig = Rig::new(200_000, generated).await;
        let subscriber = Replica::of(&rig.reader);
        for round in 0..60 {
            let family = format!("job{round}");
            (0..2).for_each(|n| rig.put(&family, n, 7_000));
            pass(1).await;
            assert_mirrors(&rig.server, &rig.reader);
            (0..2).for_each(|n| remove(&rig.server, "configmaps", &format!("a/{family}-{n}")));
        }
        pass(1).await;
        rig.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_is_cut_short_when_the_cache_is_at_its_limit() {
    let mut rig = Rig::new(8_000_000, false).await;
    (0..104).for_each(|n| rig.put("rest", n, 100_000));
    pass(1).await;
    assert_mirrors(&rig.server, &rig.reader);
    let mut subscriber = Replica::of(&rig.reader);
    subscriber.catch_up();
    for _ in 0..60 {
        rig.put("one", 0, 20_000);
        pass(1).await;
    }
    // Below the limit it might keep an eighth of that, which is 50 versions.
    let bytes = rig.reader.health()[0].bytes;
    assert!(bytes < 8_100_000, "{bytes}");
    rig.assert_catches_up(subscriber);
}
