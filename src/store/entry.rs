//! One stored version of one object.

use std::sync::{
    Arc,
    atomic::{AtomicU8, AtomicU16, Ordering},
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Gauge, Header, Version,
    gauge::arc_size,
    meta::{InternedMeta, Interner},
    pack::{Compressor, Reference},
    provenance::Provenance,
};
use crate::syntax::key::Key;

/// An object's text, or why there is none to be had.
pub(crate) type Content<'a> = Result<&'a [u8], &'a str>;

pub(crate) struct Entry {
    meta: Arc<InternedMeta>,
    reference: Option<Arc<Reference>>,
    /// The name, the resource version, the digests of [`HiddenFields`], and then the packed text or
    /// the reason for its absence.
    blob: Box<[u8]>,
    digest: u64,
    uid: u64,
    /// The length of the unpacked text, or 0 if there is none.
    len: u32,
    name_len: u16,
    version_len: u16,
    digests_len: u8,
    flags: AtomicU8,
    pub(crate) reads: LastReads,
}

/// When an entry was last read. Views use this to tell whether a decoded copy is worth keeping.
#[derive(Default)]
pub(crate) struct LastReads {
    /// The time of its last decode.
    pub(crate) decoded: AtomicU16,
    /// The time at which it was last in a list.
    pub(crate) listed: AtomicU16,
    /// How much the cache had decoded by its last decode.
    pub(crate) volume: AtomicU16,
}

/// Some view has decoded the entry, and may still hold the result.
const DECODED: u8 = 1;
/// The entry is no longer in the table.
const RETIRED: u8 = 2;
/// The entry counts against the memory limit: it is in the table, or on its way there.
const CHARGED: u8 = 4;
/// A transform has changed the metadata.
const METADATA_CHANGED: u8 = 8;
/// A transform has changed something.
const CHANGED: u8 = 16;
/// It is the last version of an object that was deleted.
const DELETED: u8 = 32;

/// A hash stands in for a uid, since uids are only ever compared between objects of one name.
pub(crate) fn uid_hash(uid: &str) -> u64 {
    xxh3_64(uid.as_bytes())
}

fn digest(content: Content<'_>) -> u64 {
    xxh3_64(content.unwrap_or_else(str::as_bytes))
}

impl Entry {
    #[inline]
    pub(crate) fn namespace(&self) -> &str {
        self.meta.namespace()
    }

    #[inline]
    pub(crate) fn name_bytes(&self) -> &[u8] {
        &self.blob[..self.name_len.into()]
    }

    pub(crate) fn name(&self) -> &str {
        std::str::from_utf8(self.name_bytes()).unwrap_or_default()
    }

    /// What objects are sorted by.
    #[inline]
    pub(crate) fn order(&self) -> (&str, &[u8]) {
        (self.namespace(), self.name_bytes())
    }

    pub(crate) fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }

    fn version_end(&self) -> usize {
        usize::from(self.name_len) + usize::from(self.version_len)
    }

    fn payload_start(&self) -> usize {
        self.version_end() + usize::from(self.digests_len)
    }

    /// The digests and the owners that the entry keeps for its [`HiddenFields`].
    pub(super) fn hidden_parts(&self) -> (&[u8], &str) {
        let digests = &self.blob[self.version_end()..self.payload_start()];
        (digests, self.meta.hidden_owners())
    }

    pub(crate) fn resource_version(&self) -> &str {
        let bytes = &self.blob[self.name_len.into()..self.version_end()];
        std::str::from_utf8(bytes).unwrap_or_default()
    }

    pub(crate) fn version(&self) -> Option<Version> {
        Version::parse(self.resource_version())
    }

    pub(crate) fn uid(&self) -> u64 {
        self.uid
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.meta.labels()
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels()
            .find(|label| label.0 == key)
            .map(|label| label.1)
    }

    pub(crate) fn provenance(&self) -> &Provenance {
        &self.meta.provenance
    }

    /// Whether the object, or its metadata alone, is byte for byte as an API server sent it.
    pub(crate) fn is_as_sent(&self, metadata_alone: bool) -> bool {
        let changed = if metadata_alone {
            METADATA_CHANGED
        } else {
            CHANGED
        };
        !self.provenance().second_hand && self.flags.load(Ordering::Relaxed) & changed == 0
    }

    pub(crate) fn is_stub(&self) -> bool {
        self.provenance().stub.is_some()
    }

    /// Whether the object as the server sent it may be kept beside this entry, which has less.
    pub(crate) fn may_have_body(&self) -> bool {
        self.provenance().keeps_bodies() && !self.is_as_sent(true)
    }

    /// Whether this is the very version that `entry` has less of, under the same rule.
    pub(crate) fn is_body_of(&self, entry: &Self) -> bool {
        let of_bodies = entry.provenance().of_bodies.as_ref();
        of_bodies.is_some_and(|own| Arc::ptr_eq(own, &self.meta.provenance))
            && (self.uid, self.resource_version()) == (entry.uid, entry.resource_version())
            && self.version_len > 0
    }

    /// The bytes that this entry does not share with others.
    pub(crate) fn size(&self) -> usize {
        /// An entry's cost in the table: a pointer, in a B-tree whose nodes are about half full.
        const TABLE_SLOT: usize = 16;
        arc_size::<Self>() + self.blob.len() + TABLE_SLOT
    }

    /// As [`size`](Self::size), with the template that was made of this entry, if one was.
    pub(crate) fn footprint(&self) -> usize {
        let is_template = self.blob.len() == self.payload_start();
        let template = self.reference.as_ref().filter(|_| is_template);
        self.size() + template.map_or(0, |template| template.size())
    }

    pub(crate) fn json_len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn unpack(&self) -> Result<Vec<u8>, String> {
        let payload = &self.blob[self.payload_start()..];
        if self.len == 0 {
            return Err(String::from_utf8_lossy(payload).into_owned());
        }
        if let Some(form) = &self.provenance().stub {
            let identity = [self.name(), self.namespace(), self.resource_version()];
            return Ok(form.write(identity, self.labels(), self.meta.hidden_owners(), payload));
        }
        let memory = &self.provenance().gauge.memory;
        memory.heap.note_turnover(self.json_len());
        super::pack::unpack(memory, payload, self.reference.as_deref(), self.json_len())
            .ok_or_else(|| "it could not be unpacked".to_owned())
    }

    /// Whether packing these arguments would give this entry again.
    pub(crate) fn is(
        &self,
        header: &Header<'_>,
        content: Content<'_>,
        provenance: &Arc<Provenance>,
    ) -> bool {
        self.resource_version() == header.version
            && self.digest == digest(content)
            && self.uid == uid_hash(&header.uid)
            && self.meta.describes(header, provenance)
    }

    /// Whether a reader could not tell the two apart.
    pub(crate) fn reads_as(&self, other: &Self) -> bool {
        // Two transforms may write one object with its keys in different orders.
        let value =
            |entry: &Self| serde_json::from_slice::<serde_json::Value>(&entry.unpack().ok()?).ok();
        self.resource_version() == other.resource_version()
            && self.provenance().metadata_only == other.provenance().metadata_only
            && (self.digest == other.digest || value(self).is_some_and(|v| Some(v) == value(other)))
    }

    /// Notes that a view is about to keep a decoded copy; `false` if it must not, since the entry
    /// has left the table and nothing would remove the copy.
    pub(crate) fn mark_decoded(&self) -> bool {
        self.flags.fetch_or(DECODED, Ordering::SeqCst) & RETIRED == 0
    }

    pub(crate) fn was_decoded(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & DECODED != 0
    }

    /// Notes that the entry leaves the table; `true` if a view may hold a decoded copy.
    pub(crate) fn retire(&self) -> bool {
        self.set_charged(false);
        self.flags.fetch_or(RETIRED, Ordering::SeqCst) & DECODED != 0
    }

    pub(crate) fn enlist(&self) {
        self.set_charged(true);
        self.flags.fetch_and(!(RETIRED | DELETED), Ordering::SeqCst);
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & RETIRED != 0
    }

    pub(crate) fn mark_deleted(&self) {
        self.flags.fetch_or(DELETED, Ordering::SeqCst);
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.flags.load(Ordering::SeqCst) & DELETED != 0
    }

    /// Sets whether the entry counts against the memory limit. The calls cannot race: only the
    /// entry's maker, the one writer of its table and its last owner make them.
    fn set_charged(&self, charged: bool) {
        if (self.flags.load(Ordering::Relaxed) & CHARGED != 0) == charged {
            return;
        }
        self.flags.fetch_xor(CHARGED, Ordering::SeqCst);
        let total = &self.provenance().gauge.memory.charged;
        if charged {
            total.add(self.size());
            self.reference.iter().for_each(|shared| shared.join());
        } else {
            total.sub(self.size());
            self.reference.iter().for_each(|shared| shared.leave());
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.set_charged(false);
        let gauge = &self.provenance().gauge;
        gauge.release(self.size());
        gauge.memory.heap.note_turnover(self.size());
    }
}

/// Makes the entries of one kind, for all its branches.
pub(crate) struct Packer {
    interner: Mutex<Interner>,
    compressor: Compressor,
}

impl Packer {
    pub(crate) fn new(gauge: Arc<Gauge>) -> Self {
        Self {
            interner: Mutex::default(),
            compressor: Compressor::new(gauge),
        }
    }

    /// Makes an entry. With `secret`, neither the object's data nor its annotations go into
    /// anything that objects share.
    pub(crate) fn pack(
        &self,
        header: &Header<'_>,
        content: Content<'_>,
        provenance: &Arc<Provenance>,
        secret: bool,
    ) -> Arc<Entry> {
        let packed = content.and_then(|json| {
            let len = u32::try_from(json.len()).map_err(|_| "it is too large")?;
            provenance.gauge.memory.heap.note_turnover(json.len());
            let packed = match provenance.stub {
                Some(_) => Some((super::stub::rest_of(header), None)),
                None => self.compressor.pack(json, header.family, secret),
            };
            Ok((packed.ok_or("it could not be packed")?, len))
        });
        let (payload, reference, len) = match &packed {
            Ok(((payload, reference), len)) => (&payload[..], reference.clone(), *len),
            Err(reason) => (reason.as_bytes(), None, 0),
        };
        let digests = provenance.hidden.digests(header);
        let transformed = content.ok().filter(|_| !provenance.transform.is_empty());
        let is_kept = |json| match provenance.stub {
            Some(_) => (false, false),
            None => header.is_kept_in(json),
        };
        let changed = match transformed.map(is_kept) {
            None | Some((true, true)) => 0,
            Some((true, false)) => CHANGED,
            Some((false, _)) => CHANGED | METADATA_CHANGED,
        };
        let entry = Entry {
            meta: self.interner.lock().intern(header, provenance),
            reference,
            blob: [
                header.name.as_bytes(),
                header.version.as_bytes(),
                &digests,
                payload,
            ]
            .concat()
            .into(),
            digest: digest(content),
            uid: uid_hash(&header.uid),
            len,
            name_len: header.name.len() as u16,
            version_len: header.version.len() as u16,
            digests_len: digests.len() as u8,
            // A new entry counts as retired, so that no view keeps it before it is in the table.
            flags: AtomicU8::new(RETIRED | changed),
            reads: LastReads::default(),
        };
        provenance.gauge.hold(entry.size());
        entry.set_charged(true);
        Arc::new(entry)
    }

    /// Frees what only makes packing quicker.
    pub(crate) fn rest(&self) {
        self.compressor.rest();
    }

    /// The bytes of its bookkeeping, which the gauge does not have.
    pub(crate) fn own_bytes(&self) -> usize {
        self.interner.lock().known.bytes() + self.compressor.own_bytes()
    }

    /// Frees the bookkeeping of objects that are gone.
    pub(crate) fn sweep(&self, none_left: bool) {
        self.interner.lock().known.sweep();
        self.compressor.sweep(none_left);
    }
}
