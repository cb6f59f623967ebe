use std::sync::Arc;

use serde_json::{Value, json};

use super::*;

struct Kind {
    packer: Packer,
    provenance: Arc<Provenance>,
    rng: fastrand::Rng,
}

impl Kind {
    fn new() -> Self {
        let provenance = Arc::new(Provenance::default());
        Self {
            packer: Packer::new(provenance.gauge.clone()),
            provenance,
            rng: fastrand::Rng::with_seed(1),
        }
    }

    fn noise(&mut self, len: usize) -> String {
        (0..len).map(|_| self.rng.alphanumeric()).collect()
    }

    fn pack(&self, object: &Value, secret: bool) -> Arc<Entry> {
        let json = object.to_string().into_bytes();
        let entry = self.packer.pack(
            &Header::read(&json).unwrap(),
            Ok(&json),
            &self.provenance,
            secret,
        );
        assert_eq!(entry.unpack().unwrap(), json);
        entry
    }
}

fn member(family: usize, index: usize, data: &str) -> Value {
    let metadata =
        json!({"name": format!("{family}-{index}"), "generateName": format!("{family}-")});
    json!({"metadata": metadata, "data": data})
}

#[test]
fn a_family_holds_what_it_has_in_common_once() {
    let mut kind = Kind::new();
    let mut entries = Vec::new();
    for family in 0..20 {
        let common = kind.noise(4000);
        entries.extend((0..25).map(|index| kind.pack(&member(family, index, &common), false)));
    }
    kind.packer.rest();
    assert!(
        kind.provenance.gauge.get() < entries.len() * 400,
        "{}",
        kind.provenance.gauge.get()
    );
}

#[test]
fn a_template_that_has_drifted_gives_way() {
    let mut kind = Kind::new();
    let (before, after) = (kind.noise(2000), kind.noise(2000));
    let others = [0, 1, 2].map(|family| member(family, 0, &kind.noise(2000)));
    let _others = others.map(|other| kind.pack(&other, false));
    let _old = kind.pack(&member(3, 0, &before), false);
    let new = [1, 2, 3].map(|index| kind.pack(&member(3, index, &after), false));
    assert!(new.iter().all(|entry| entry.size() < 200));
}

#[test]
fn old_entries_unpack_after_many_dictionaries_and_all_is_freed_with_them() {
    let mut kind = Kind::new();
    let mut kept = Vec::new();
    for era in 0..12 {
        let common = kind.noise(300);
        for index in 0..4096 {
            let object = json!({"metadata": {"name": format!("{era}-{index}")}, "data": common});
            let entry = kind.pack(&object, false);
            kept.extend((index % 1024 == 0).then_some((object, entry)));
        }
    }
    for (object, entry) in kept {
        assert_eq!(entry.unpack().unwrap(), object.to_string().as_bytes());
    }
    kind.packer.sweep(true);
    assert_eq!(kind.provenance.gauge.get(), 0);
}

#[test]
fn secrets_share_no_data() {
    let mut kind = Kind::new();
    let (data, copy) = (kind.noise(1000), kind.noise(1000));
    for (secret, shared) in [(true, false), (false, true)] {
        let kind = Kind::new();
        let entries = (0..40).map(|index| {
            let mut object = member(0, index, &data);
            object["metadata"]["annotations"] = json!({"last-applied": copy});
            kind.pack(&object, secret)
        });
        let entries: Vec<_> = entries.collect();
        // 2,000 random letters and digits cannot take less than 1,488 bytes.
        assert_eq!(entries.iter().any(|entry| entry.size() < 1488), shared);
    }
}

#[test]
fn a_secret_is_packed_to_what_its_values_hold() {
    use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
    let mut kind = Kind::new();
    let random: Vec<u8> = (0..30_001).map(|_| kind.rng.u8(..)).collect();
    let once = BASE64.encode(&random);
    let size = |value: Value| {
        let data = json!({"empty": "", "key": value, "short": "YQ=="});
        kind.pack(&json!({"data": data, "metadata": {"name": "a"}}), true)
            .size()
    };
    assert!(size(json!(once)) < random.len() + 250);
    assert!(size(json!(BASE64.encode(&once))) < random.len() + 400);
    // These would not come back the same from their bytes, so they are packed as text.
    for odd in [
        json!(once.trim_end_matches('=')),
        json!("YR=="),
        json!(7),
        json!(null),
    ] {
        size(odd);
    }
}

#[test]
fn versions_are_ordered_as_numbers_of_up_to_128_bits() {
    let version = |text: &str| Version::parse(text).unwrap();
    assert!(version("9") < version("10") && version("10") < version(&u128::MAX.to_string()));
    assert_eq!(["", "+1", "1a", "abc"].map(Version::parse), [None; 4]);
}

#[test]
fn a_retired_entry_and_its_template_are_held_but_not_charged() {
    let mut kind = Kind::new();
    let data = kind.noise(50_000);
    let entries = [0, 1].map(|index| kind.pack(&member(0, index, &data), false));
    let gauge = &kind.provenance.gauge;
    let (held, charged) = (gauge.get(), gauge.memory.charged.get());
    assert_eq!(held, charged);
    entries[0].retire();
    assert_eq!(gauge.memory.charged.get(), charged - entries[0].size());
    entries[1].retire();
    assert!(
        gauge.memory.charged.get() < 200,
        "{}",
        gauge.memory.charged.get()
    );
    assert_eq!(gauge.get(), held);
    entries.iter().for_each(|entry| entry.enlist());
    assert_eq!(gauge.memory.charged.get(), charged);
    drop(entries);
    assert_eq!(gauge.memory.charged.get(), 0);
}

#[test]
fn a_small_object_keeps_no_large_sibling_or_earlier_self_alive() {
    let mut kind = Kind::new();
    let small: Vec<_> = (0..200)
        .map(|family| {
            let large = member(family, 0, &kind.noise(100_000));
            let _large = kind.pack(&large, false);
            kind.pack(&member(family, family % 2, "small"), false)
        })
        .collect();
    kind.packer.rest();
    let held = kind.provenance.gauge.get();
    assert!(held < 150_000, "{held} bytes for {} objects", small.len());
}

#[test]
fn an_entry_fits_a_cache_line() {
    assert_eq!(size_of::<Entry>(), 64);
}

#[test]
fn skipped_versions_hold_no_change_back() {
    let kind = Kind::new();
    let queue = queue::Queue::new(std::iter::empty(), 1 << 20).for_reads();
    let entry = kind.pack(&member(0, 0, ""), false);
    (0..10).for_each(|_| queue.pass_over(&entry));
    queue.resync(&[entry]);
    let context = std::task::Context::from_waker(std::task::Waker::noop());
    let is_change = |_| {
        let next = queue.poll_notice(&context);
        matches!(next, std::task::Poll::Ready(Some(Notice::Change(_))))
    };
    assert!((0..2).any(is_change));
}
