//! A memory limit stops a branch only for as long as the server's objects do not fit.

use fastrand::Rng;
use kube::api::DynamicObject;
use kube_cache::testing::ApiServer;
use kube_cache::{Failure, Limits, Reader, State};

use super::{assert_mirrors, pass, remove};
use crate::rig::Rig;
use crate::support::caches::builder;
use crate::support::objects::config_map;
use crate::support::replica::{Replica, cached};

struct Limited {
    rig: Rig,
    reader: Reader<DynamicObject>,
    rng: Rng,
    /// Objects with a `generateName` are packed against one of their family, which may outlive it.
    generated: bool,
}

impl Limited {
    async fn new(limit: usize, generated: bool) -> Self {
        let limited = builder("kinds: [configmaps]").limits(Limits::new().memory(limit));
        let rig = Rig::synced(ApiServer::new(), limited).await;
        Self {
            reader: rig.cache.dynamic("configmaps").unwrap(),
            rig,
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
        self.rig.server.put(&object);
    }

    fn assert_catches_up(&self, mut subscriber: Replica) {
        subscriber.catch_up();
        assert!(subscriber.contents == cached(&self.reader).unwrap());
    }
}

async fn overflow_and_delete(rig: &mut Limited) {
    (0..70).for_each(|n| rig.put("old", n, 13_000));
    pass(1).await;
    assert_mirrors(&rig.rig.server, &rig.reader);
    (0..40).for_each(|n| rig.put("new", n, 13_000));
    pass(5).await;
    let failure = rig.reader.health().remove(0).failure;
    assert_eq!(failure, Some(Failure::MemoryLimit(1_000_000)));

    (0..70).for_each(|n| remove(&rig.rig.server, "configmaps", &format!("a/old-{n}")));
    pass(60).await;
    assert_mirrors(&rig.rig.server, &rig.reader);
}

#[tokio::test(start_paused = true)]
async fn a_full_branch_lets_go_of_what_the_server_deleted() {
    for generated in [false, true] {
        overflow_and_delete(&mut Limited::new(1_000_000, generated).await).await;
    }
}

#[tokio::test(start_paused = true)]
async fn deleted_objects_that_a_subscriber_holds_do_not_keep_a_branch_full() {
    for generated in [false, true] {
        let mut limited = Limited::new(1_000_000, generated).await;
        let subscriber = Replica::of(&limited.reader);
        overflow_and_delete(&mut limited).await;
        (40..70).for_each(|n| limited.put("new", n, 13_000));
        pass(1).await;
        assert_mirrors(&limited.rig.server, &limited.reader);
        limited.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn final_states_that_wait_for_a_subscriber_do_not_fill_the_cache() {
    for generated in [false, true] {
        let mut limited = Limited::new(1_000_000, generated).await;
        (0..70).for_each(|n| limited.put("old", n, 13_000));
        pass(1).await;
        // It knows these objects, so no merging can spare it their deletes.
        let mut subscriber = Replica::of(&limited.reader);
        subscriber.catch_up();
        (0..70).for_each(|n| remove(&limited.rig.server, "configmaps", &format!("a/old-{n}")));
        (0..70).for_each(|n| limited.put("new", n, 13_000));
        pass(60).await;
        assert_mirrors(&limited.rig.server, &limited.reader);
        limited.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn a_relist_may_replace_all_that_a_nearly_full_branch_holds() {
    for generated in [false, true] {
        let mut limited = Limited::new(1_000_000, generated).await;
        (0..70).for_each(|n| limited.put("same", n, 13_000));
        pass(1).await;
        limited.rig.server.disconnect();
        (0..70).for_each(|n| limited.put("same", n, 13_000));
        limited.rig.server.compact();
        pass(60).await;
        assert_mirrors(&limited.rig.server, &limited.reader);
    }
}

async fn update_beside_an_idle_subscriber(mut limited: Limited, size: usize) {
    let mut events = limited.reader.subscribe();
    let subscriber = Replica::of(&limited.reader);
    for _ in 0..400 {
        limited.put("one", 0, size);
        pass(1).await;
        let branch = limited.reader.health().remove(0);
        assert_eq!(branch.state, State::Ready, "{branch}");
    }
    assert_mirrors(&limited.rig.server, &limited.reader);
    let backlog = std::iter::from_fn(|| crate::support::caches::waiting(&mut events)).count();
    assert!(backlog < 150, "{backlog} versions were kept");
    limited.assert_catches_up(subscriber);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_never_polled_does_not_fill_the_cache() {
    update_beside_an_idle_subscriber(Limited::new(20 << 20, false).await, 140_000).await;
}

#[tokio::test(start_paused = true)]
async fn the_backlog_of_a_generated_object_is_bounded_too() {
    update_beside_an_idle_subscriber(Limited::new(1 << 20, true).await, 7_000).await;
}

#[tokio::test(start_paused = true)]
async fn objects_that_come_and_go_beside_an_idle_subscriber_do_not_fill_the_cache() {
    for generated in [false, true] {
        let mut limited = Limited::new(200_000, generated).await;
        let subscriber = Replica::of(&limited.reader);
        for round in 0..60 {
            let family = format!("job{round}");
            (0..2).for_each(|n| limited.put(&family, n, 7_000));
            pass(1).await;
            assert_mirrors(&limited.rig.server, &limited.reader);
            (0..2).for_each(|n| {
                remove(
                    &limited.rig.server,
                    "configmaps",
                    &format!("a/{family}-{n}"),
                )
            });
        }
        pass(1).await;
        limited.assert_catches_up(subscriber);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_is_cut_short_when_the_cache_is_at_its_limit() {
    let mut limited = Limited::new(8_000_000, false).await;
    (0..104).for_each(|n| limited.put("rest", n, 100_000));
    pass(1).await;
    assert_mirrors(&limited.rig.server, &limited.reader);
    let mut subscriber = Replica::of(&limited.reader);
    subscriber.catch_up();
    for _ in 0..60 {
        limited.put("one", 0, 20_000);
        pass(1).await;
    }
    // Below the limit it might keep an eighth of that, which is 50 versions.
    let bytes = limited.reader.health()[0].bytes;
    assert!(bytes < 8_100_000, "{bytes}");
    limited.assert_catches_up(subscriber);
}
