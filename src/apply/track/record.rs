//! The text that says which version of an object was last handled.
//!
//! ```text
//! kube-cache/1:SCHEME:OWNER:DIGEST:COPY:CHECK
//! ```
//!
//! - `SCHEME` is `sha256` or `hmac-sha256`.
//! - `OWNER` is the first 6 bytes of the SHA-256 of the object's uid. Annotations get copied along
//!   with objects, and a copy has not been handled.
//! - `DIGEST` covers the uid, a newline and the canonical JSON of the tracked fields. The uid keeps equal
//!   Secrets from having equal digests.
//! - `COPY` is that JSON as a zstd frame that states its size, or is empty.
//! - `CHECK` is the first 6 bytes of the SHA-256 of all before its colon.
//!
//! Bytes are in base64 without padding. Records outlive releases: a new layout needs a new version,
//! and this one must still be read.

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::apply::canonical::canonical;

const PREFIX: &str = "kube-cache/";
const VERSION: u32 = 1;
const PLAIN: &str = "sha256";
const KEYED: &str = "hmac-sha256";

/// The most bytes of tracked fields that are copied or unpacked. The server takes no request over 3 MiB.
const MAX_UNPACKED: usize = 8 << 20;
const COMPRESSION_LEVEL: i32 = 6;

/// Why a record could not be used. The object then counts as changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordProblem {
    /// It was cut short or edited, or is no record at all.
    #[error("the record is damaged")]
    Damaged,
    /// A later release of this crate wrote it, in the format with this number.
    #[error("the record has format {0}, and this release reads up to format {VERSION}")]
    Newer(u32),
    /// Its copy claims to unpack to more than 8 MiB.
    #[error("the record's copy unpacks to more than 8 MiB")]
    TooLarge,
    /// It was made with a key and the tracker has none, or the other way round.
    #[error("one of the record and the tracker has a key, and the other has none")]
    Keying,
}

/// The key of a keyed digest.
pub(super) struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    /// `None` if `bytes` is empty.
    pub(super) fn new(bytes: &[u8]) -> Option<Self> {
        let mac = Hmac::new_from_slice(bytes).ok();
        mac.filter(|_| !bytes.is_empty()).map(Self)
    }
}

/// One version of an object, ready to be recorded or compared with a record.
pub(super) struct TrackedState {
    json: String,
    scheme: &'static str,
    owner: String,
    digest: String,
}

/// What a record says of a [`TrackedState`].
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The record is of another object.
    Foreign,
    Same,
    /// The object has changed. This holds the tracked fields as they were, if the record has a
    /// copy.
    Differs(Option<Value>),
}

impl TrackedState {
    pub(super) fn new(uid: &str, tracked_fields: &Value, key: Option<&DigestKey>) -> Self {
        let json = canonical(tracked_fields);
        let message = [uid, "\n", &json].concat();
        let (scheme, digest) = match key {
            Some(DigestKey(mac)) => (
                KEYED,
                mac.clone().chain_update(message).finalize().into_bytes(),
            ),
            None => (PLAIN, Sha256::digest(message)),
        };
        Self {
            json,
            scheme,
            owner: tag(uid),
            digest: BASE64.encode(digest),
        }
    }

    pub(super) fn digest_record(&self) -> String {
        self.record("")
    }

    /// Makes a record with a compressed copy, or gives `None` if that would be longer than `room`.
    pub(super) fn copy_record(&self, room: usize) -> Option<String> {
        if room == 0 || self.json.len() > MAX_UNPACKED {
            return None;
        }
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(self.json.len()));
        zstd_safe::compress(&mut packed, self.json.as_bytes(), COMPRESSION_LEVEL).ok()?;
        Some(self.record(&BASE64.encode(packed))).filter(|record| record.len() <= room)
    }

    fn record(&self, copy: &str) -> String {
        let (scheme, owner, digest) = (self.scheme, &self.owner, &self.digest);
        seal(&format!(
            "{PREFIX}{VERSION}:{scheme}:{owner}:{digest}:{copy}"
        ))
    }

    pub(super) fn judge(&self, record: &str) -> Result<Verdict, RecordProblem> {
        let [scheme, owner, digest, copy] = open(record)?;
        if owner != self.owner {
            Ok(Verdict::Foreign)
        } else if scheme != self.scheme {
            Err(RecordProblem::Keying)
        } else if digest == self.digest {
            Ok(Verdict::Same)
        } else {
            let copy = (!copy.is_empty()).then(|| unpack(copy));
            copy.transpose().map(Verdict::Differs)
        }
    }
}

/// Whether `record` is whole, and is that of another object than the one with this uid.
pub(super) fn is_foreign(record: &str, uid: &str) -> bool {
    open(record).is_ok_and(|[_, owner, ..]| owner != tag(uid))
}

/// The scheme, owner, digest and copy of a record.
fn open(record: &str) -> Result<[&str; 4], RecordProblem> {
    match format_of(record) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => return Err(RecordProblem::Newer(newer)),
        _ => return Err(RecordProblem::Damaged),
    }
    let sealed = record
        .rsplit_once(':')
        .filter(|(body, check)| tag(body) == *check);
    let (body, _) = sealed.ok_or(RecordProblem::Damaged)?;
    let parts: Vec<_> = body.splitn(6, ':').collect();
    match parts[..] {
        [_, scheme @ (PLAIN | KEYED), owner, digest, copy] => Ok([scheme, owner, digest, copy]),
        _ => Err(RecordProblem::Damaged),
    }
}

pub(super) fn looks_like_one(text: &str) -> bool {
    format_of(text).is_some()
}

fn format_of(record: &str) -> Option<u32> {
    record.strip_prefix(PREFIX)?.split_once(':')?.0.parse().ok()
}

fn tag(text: &str) -> String {
    BASE64.encode(&Sha256::digest(text)[..6])
}

fn seal(body: &str) -> String {
    format!("{body}:{}", tag(body))
}

fn unpack(copy: &str) -> Result<Value, RecordProblem> {
    let packed = BASE64.decode(copy).map_err(|_| RecordProblem::Damaged)?;
    let size = zstd_safe::get_frame_content_size(&packed).ok().flatten();
    let size = usize::try_from(size.ok_or(RecordProblem::Damaged)?).ok();
    let size = size.filter(|size| *size <= MAX_UNPACKED);
    // The capacity bounds the output, whatever the frame goes on to hold.
    let mut json = Vec::with_capacity(size.ok_or(RecordProblem::TooLarge)?);
    zstd_safe::decompress(&mut json, &packed).map_err(|_| RecordProblem::Damaged)?;
    let tracked_fields = serde_json::from_slice(&json).ok().filter(Value::is_object);
    tracked_fields.ok_or(RecordProblem::Damaged)
}

/// Checks for fuzzing that no text makes the parser panic, even with a correct checksum, and that a
/// copy is always a JSON object.
#[cfg(any(test, fuzzing))]
pub(crate) fn check_any_record(text: &str) {
    let version = TrackedState::new("0b7c6f0e-5d0a-4a57-9a52-6c1f6a3f2d11", &Value::Null, None);
    for record in [text, &seal(text)] {
        if let Ok(Verdict::Differs(Some(copy))) = version.judge(record) {
            assert!(copy.is_object());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const UID: &str = "0b7c6f0e-5d0a-4a57-9a52-6c1f6a3f2d11";

    // These are in clusters. They must open in every later release, so never change them.
    const DIGEST: &str =
        "kube-cache/1:sha256:Bq4INJyX:sjlHntSQssVrPTiTrckd7TVzAn+SG0xKTiiZihESB98::PjeKUMJf";
    const KEYED_DIGEST: &str =
        "kube-cache/1:hmac-sha256:Bq4INJyX:WHUrUu6PhIH3zcVJrhbiocVplRxyoRjTMQdY5eQGC2o::ZeWwaCoW";
    const COPY: &str = "kube-cache/1:sha256:Bq4INJyX:sjlHntSQssVrPTiTrckd7TVzAn+SG0xKTiiZihESB98:KLUv/SBz7QIAcgUUHMAXOv/8v/K2kLVl27h5FdIy6lasmsyVbsyu+gLdhiNGCJwNALarjqlScAHfuF1A7k6VU14cj+OZoXxQlG7dN7o4HqFMqyb3C5+ciGRNfAUDAMZRkZOtruUO:62cZaXNM";

    fn tracked_fields() -> Value {
        json!({
            "spec": {"z": [true, null, -3, 0.5, 1e21], "text": "é\"\n\u{1}/"},
            "metadata": {"labels": {"app": "web"}},
        })
    }

    fn other() -> TrackedState {
        TrackedState::new(UID, &json!({}), None)
    }

    #[test]
    fn format_1_stays_as_it_is() {
        let plain = TrackedState::new(UID, &tracked_fields(), None);
        let keyed = TrackedState::new(UID, &tracked_fields(), DigestKey::new(b"a key").as_ref());
        assert_eq!(plain.digest_record(), DIGEST);
        assert_eq!(keyed.digest_record(), KEYED_DIGEST);
        for (version, record) in [(&plain, DIGEST), (&plain, COPY), (&keyed, KEYED_DIGEST)] {
            assert_eq!(version.judge(record), Ok(Verdict::Same));
        }
        assert_eq!(other().judge(DIGEST), Ok(Verdict::Differs(None)));
        assert_eq!(
            other().judge(COPY),
            Ok(Verdict::Differs(Some(tracked_fields())))
        );
    }

    #[test]
    fn a_copy_is_made_only_if_it_fits() {
        let version = TrackedState::new(UID, &tracked_fields(), None);
        let record = version.copy_record(1000).unwrap();
        assert_eq!(
            other().judge(&record),
            Ok(Verdict::Differs(Some(tracked_fields())))
        );
        assert_eq!(version.copy_record(record.len() - 1), None);
        let huge = TrackedState::new(UID, &json!({"data": "a".repeat(MAX_UNPACKED)}), None);
        assert_eq!(huge.copy_record(usize::MAX), None);
    }

    #[test]
    fn records_of_others_are_told_apart() {
        let twin = TrackedState::new("another uid", &tracked_fields(), None);
        assert_eq!(twin.judge(DIGEST), Ok(Verdict::Foreign));
        let rotated = TrackedState::new(
            UID,
            &tracked_fields(),
            DigestKey::new(b"a new key").as_ref(),
        );
        assert_eq!(rotated.judge(KEYED_DIGEST), Ok(Verdict::Differs(None)));
        assert_eq!(rotated.judge(DIGEST), Err(RecordProblem::Keying));
        assert_eq!(other().judge(KEYED_DIGEST), Err(RecordProblem::Keying));
        assert_eq!(
            other().judge("kube-cache/2:?"),
            Err(RecordProblem::Newer(2))
        );
        assert_eq!(other().judge(""), Err(RecordProblem::Damaged));
    }

    #[test]
    fn a_copy_cannot_unpack_past_the_limit() {
        let pack = |size| {
            let mut packed = Vec::with_capacity(4096);
            zstd_safe::compress(&mut packed, &vec![b' '; size], 1).unwrap();
            packed
        };
        let bomb = pack(MAX_UNPACKED + 1);
        assert_eq!(unpack(&BASE64.encode(&bomb)), Err(RecordProblem::TooLarge));
        let behind_a_small_frame = BASE64.encode([pack(2), bomb].concat());
        assert_eq!(unpack(&behind_a_small_frame), Err(RecordProblem::Damaged));
    }

    #[test]
    fn every_mutation_is_noticed() {
        let version = TrackedState::new(UID, &tracked_fields(), None);
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..4000 {
            let original = [DIGEST, COPY][round % 2];
            let mut record = original.to_owned();
            let at = random.usize(..record.len());
            match random.u8(..4) {
                0 => record.truncate(at),
                1 => drop(record.remove(at)),
                2 => record.insert(at, [':', 'é', '0', 'A'][random.usize(..4)]),
                _ => record.replace_range(at..=at, &random.alphanumeric().to_string()),
            }
            assert_eq!(
                version.judge(&record).is_err(),
                record != original,
                "{record}"
            );
        }
    }
}
