//! Compresses an object against the most similar text at hand.
//!
//! ```text
//! dictionary   a few whole objects of the kind, as plain text
//!   ├─ object    one that belongs to no family
//!   └─ template  the first object seen of a family, such as the Pods of a ReplicaSet
//!        └─ object
//! ```
//!
//! An object keeps alive what it was compressed against, so nothing is ever repacked, and a
//! dictionary or template is freed with its last user.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use zstd_safe::{CCtx, CDict, DCtx};

use super::{Gauge, Memory, arc_size, gauge::Footprint, meta::WeakTable, scratch::Scratch, secret};

/// The zstd level. Higher ones save a few percent, for twice the time.
const LEVEL: i32 = 1;
/// The zstd level for packing against a template. A negative level does without a Huffman table.
/// Siblings differ so little that this costs a Pod only 50 bytes, and it takes a twentieth off its
/// first read.
const SIBLING_LEVEL: i32 = -1;
const DICTIONARY_SIZE: usize = 32 << 10;
const DICTIONARY_SAMPLES: usize = 8;
/// Bounds the waste when long-lived objects each hold on to an old dictionary.
const MAX_DICTIONARIES: usize = 8;
/// After a better dictionary was tried at 1, 16 and 256 objects, it is tried this often.
const DICTIONARY_INTERVAL: u64 = 4096;
/// Larger objects are not worth a template, and not worth keeping scratch space for.
const LARGE: usize = 128 << 10;
/// A dictionary gets a `Digest` once this many objects were packed against it since the last rest.
/// The digest makes packing quicker, and takes several times the dictionary's size.
const DIGEST_FROM: usize = 8;

/// A Secret that was split begins with one of these, which no zstd frame does. Then come a frame
/// with all but its data, and its data.
const PLAIN_DATA: u8 = 0;
const PACKED_DATA: u8 = 1;

/// A text that objects are compressed against.
pub(super) struct Reference {
    text: Text,
    /// How many of the entries that use it count against the memory limit. The reference counts too
    /// while any of them does.
    members: AtomicUsize,
    gauge: Arc<Gauge>,
}

enum Text {
    Dictionary(Box<[u8]>),
    Template {
        id: u64,
        packed: Box<[u8]>,
        len: u32,
        dictionary: Option<Arc<Reference>>,
    },
}

impl Reference {
    fn new(text: Text, gauge: &Arc<Gauge>) -> Arc<Self> {
        let reference = Self {
            text,
            members: AtomicUsize::new(0),
            gauge: gauge.clone(),
        };
        gauge.hold(reference.size());
        Arc::new(reference)
    }

    pub(super) fn size(&self) -> usize {
        arc_size::<Self>() + self.stored().len()
    }

    pub(super) fn join(&self) {
        if self.members.fetch_add(1, Ordering::Relaxed) == 0 {
            self.gauge.charge_shared(self.size());
            self.dictionary().inspect(|dictionary| dictionary.join());
        }
    }

    pub(super) fn leave(&self) {
        if self.members.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.gauge.discharge_shared(self.size());
            self.dictionary().inspect(|dictionary| dictionary.leave());
        }
    }

    fn dictionary(&self) -> Option<&Self> {
        match &self.text {
            Text::Dictionary(_) => None,
            Text::Template { dictionary, .. } => dictionary.as_deref(),
        }
    }

    fn stored(&self) -> &[u8] {
        match &self.text {
            Text::Dictionary(stored) | Text::Template { packed: stored, .. } => stored,
        }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        self.gauge.release(self.size());
    }
}

fn inflate(
    decoder: &mut Option<DCtx<'static>>,
    packed: &[u8],
    against: &[u8],
    len: usize,
) -> Option<Vec<u8>> {
    let mut json = Vec::with_capacity(len);
    let decoder = decoder.get_or_insert_with(DCtx::create);
    decoder
        .decompress_using_dict(&mut json, packed, against)
        .ok()?;
    Some(json)
}

impl Scratch {
    /// Makes `self.template` the text of `reference`, if that is a template.
    fn load(&mut self, reference: &Reference) -> Option<()> {
        if let Text::Template {
            id,
            packed,
            len,
            dictionary,
        } = &reference.text
            && self.template.0 != *id
        {
            let against = dictionary
                .as_deref()
                .map(Reference::stored)
                .unwrap_or_default();
            self.template = (
                *id,
                inflate(&mut self.decoder, packed, against, *len as usize)?,
            );
        }
        Some(())
    }

    fn deflate(&mut self, json: &[u8], against: Against<'_>) -> Option<Vec<u8>> {
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(json.len()));
        let encoder = self.encoder.get_or_insert_with(CCtx::create);
        let result = match against {
            Against::Digest(digest) => {
                encoder.compress_using_cdict(&mut packed, json, &digest.tables)
            }
            Against::Dictionary(dictionary) => {
                let text = dictionary.map(Reference::stored).unwrap_or_default();
                encoder.compress_using_dict(&mut packed, json, text, LEVEL)
            }
            Against::Template => {
                encoder.compress_using_dict(&mut packed, json, &self.template.1, SIBLING_LEVEL)
            }
        };
        if json.len() > LARGE {
            self.encoder = None;
        }
        result.ok().map(|_| packed)
    }
}

enum Against<'a> {
    Dictionary(Option<&'a Reference>),
    Digest(&'a Digest),
    /// The template that is loaded in the scratch space.
    Template,
}

/// Restores an object's text. An empty `packed` means that the object is the template itself.
pub(super) fn unpack(
    memory: &Memory,
    packed: &[u8],
    reference: Option<&Reference>,
    len: usize,
) -> Option<Vec<u8>> {
    memory.with_scratch(|scratch| {
        let Some((&form @ (PLAIN_DATA | PACKED_DATA), frames)) = packed.split_first() else {
            return unpack_frame(scratch, packed, reference, len);
        };
        let (rest, data) =
            frames.split_at_checked(zstd_safe::find_frame_compressed_size(frames).ok()?)?;
        let rest = unpack_frame(scratch, rest, reference, len)?;
        match form {
            PLAIN_DATA => secret::join(&rest, data, len),
            _ => secret::join(&rest, &unpack_frame(scratch, data, None, len)?, len),
        }
    })
}

fn unpack_frame(
    scratch: &mut Scratch,
    packed: &[u8],
    reference: Option<&Reference>,
    len: usize,
) -> Option<Vec<u8>> {
    let against = match reference {
        None => &[][..],
        Some(Reference {
            text: Text::Dictionary(text),
            ..
        }) => text,
        Some(template) => {
            scratch.load(template)?;
            if packed.is_empty() {
                return Some(scratch.template.1.clone());
            }
            &scratch.template.1
        }
    };
    inflate(&mut scratch.decoder, packed, against, len)
}

/// The tables that make compressing against a dictionary quick.
struct Digest {
    tables: CDict<'static>,
    _footprint: Footprint,
}

pub(super) struct Compressor {
    state: Mutex<State>,
    gauge: Arc<Gauge>,
}

#[derive(Default)]
struct State {
    templates: WeakTable<Reference>,
    dictionary: Option<Arc<Reference>>,
    digest: Option<Arc<Digest>>,
    /// Objects compressed against a dictionary since the last rest.
    streak: usize,
    /// Every dictionary that has been used, and that some entry may still need.
    dictionaries: Vec<Weak<Reference>>,
    /// Objects compressed against a dictionary so far.
    count: u64,
    /// The text of the next dictionary to try.
    samples: Vec<u8>,
}

type Packed = (Vec<u8>, Option<Arc<Reference>>);

impl Compressor {
    pub(super) fn new(gauge: Arc<Gauge>) -> Self {
        Self {
            state: Mutex::default(),
            gauge,
        }
    }

    pub(super) fn pack(&self, json: &[u8], family: Option<u64>, secret: bool) -> Option<Packed> {
        self.gauge.memory.with_scratch(|scratch| {
            if let Some((rest, data)) = secret.then(|| secret::split(json)).flatten() {
                let (rest, dictionary) = self.against_dictionary(scratch, &rest, true)?;
                let packed = scratch.deflate(&data, Against::Dictionary(None))?;
                let (form, data) = if packed.len() < data.len() {
                    (PACKED_DATA, packed)
                } else {
                    (PLAIN_DATA, data)
                };
                return Some(([&[form][..], &rest, &data].concat(), dictionary));
            }
            let Some(family) = family.filter(|_| !secret && json.len() <= LARGE) else {
                return self.against_dictionary(scratch, json, secret);
            };
            let template = self.state.lock().templates.get(family);
            // A small object must not keep a large template alive, once its siblings have gone.
            if let Some(template) = template.filter(|large| large.stored().len() <= json.len()) {
                scratch.load(&template)?;
                let packed = scratch.deflate(json, Against::Template)?;
                // A template that has drifted from its family, such as a Pod that had not started
                // yet, gives way to the new member.
                if packed.len() <= template.stored().len() / 2 + 64 {
                    return Some((packed, Some(template)));
                }
            }
            static IDS: AtomicU64 = AtomicU64::new(1);
            let (packed, dictionary) = self.against_dictionary(scratch, json, false)?;
            let (id, len) = (IDS.fetch_add(1, Ordering::Relaxed), json.len() as u32);
            let text = Text::Template {
                id,
                packed: packed[..].into(),
                len,
                dictionary,
            };
            let template = Reference::new(text, &self.gauge);
            self.state.lock().templates.set(family, &template);
            scratch.template = (id, json.to_vec());
            Some((Vec::new(), Some(template)))
        })
    }

    fn against_dictionary(
        &self,
        scratch: &mut Scratch,
        json: &[u8],
        secret: bool,
    ) -> Option<Packed> {
        let (mut dictionary, digest, samples) = {
            let mut state = self.state.lock();
            let digest = state.digest(&self.gauge);
            (state.dictionary.clone(), digest, state.sample(json, secret))
        };
        // A trial compares two dictionaries, so both are used in the same way.
        let against = match digest.as_deref().filter(|_| samples.is_none()) {
            Some(digest) => Against::Digest(digest),
            None => Against::Dictionary(dictionary.as_deref()),
        };
        let mut packed = scratch.deflate(json, against)?;
        if let Some(samples) = samples {
            let candidate = Reference::new(Text::Dictionary(samples.into()), &self.gauge);
            let better = scratch.deflate(json, Against::Dictionary(Some(&candidate)))?;
            if dictionary.is_none() || better.len() * 100 < packed.len() * 95 {
                let mut state = self.state.lock();
                state.dictionaries.push(Arc::downgrade(&candidate));
                (state.dictionary, state.digest) = (Some(candidate.clone()), None);
                (dictionary, packed) = (Some(candidate), better);
            }
        }
        Some((packed, dictionary))
    }

    /// Frees what only makes packing quicker.
    pub(super) fn rest(&self) {
        let mut state = self.state.lock();
        (state.digest, state.streak) = (None, 0);
    }

    /// The bytes of its bookkeeping, which the gauge does not have.
    pub(super) fn own_bytes(&self) -> usize {
        let state = self.state.lock();
        state.templates.bytes() + state.samples.capacity()
    }

    pub(super) fn sweep(&self, none_left: bool) {
        let mut state = self.state.lock();
        state.templates.sweep();
        if none_left {
            (state.dictionary, state.digest) = (None, None);
            (state.count, state.samples) = (0, Vec::new());
        }
    }
}

impl State {
    /// The digest of the dictionary, if packing is busy enough to be worth one.
    fn digest(&mut self, gauge: &Arc<Gauge>) -> Option<Arc<Digest>> {
        self.streak += 1;
        if self.digest.is_none() && self.streak > DIGEST_FROM && gauge.memory.room() > 1 << 20 {
            let tables = CDict::try_create(self.dictionary.as_ref()?.stored(), LEVEL)?;
            let mut footprint = Footprint::new(gauge);
            footprint.set(tables.sizeof());
            self.digest = Some(Arc::new(Digest {
                tables,
                _footprint: footprint,
            }));
        }
        self.digest.clone()
    }

    /// Collects sample objects for the next trial of a new dictionary, and returns them when the
    /// trial is due. The object that the trial is made on is not among them.
    fn sample(&mut self, json: &[u8], secret: bool) -> Option<Vec<u8>> {
        let trial = [1, 16, 256].into_iter().find(|&trial| trial >= self.count);
        let until_trial =
            trial.unwrap_or(self.count.next_multiple_of(DICTIONARY_INTERVAL)) - self.count;
        self.count += 1;
        if until_trial == 0 {
            self.dictionaries
                .retain(|dictionary| dictionary.strong_count() > 0);
            let samples = std::mem::take(&mut self.samples);
            return (self.dictionaries.len() < MAX_DICTIONARIES).then_some(samples);
        }
        if until_trial <= DICTIONARY_SAMPLES as u64 {
            let outline = secret.then(|| secret::outline(json));
            let sample = outline.as_deref().unwrap_or(json);
            let room = (DICTIONARY_SIZE - self.samples.len()).min(DICTIONARY_SIZE / 2);
            self.samples
                .extend_from_slice(&sample[..sample.len().min(room)]);
        }
        None
    }
}
