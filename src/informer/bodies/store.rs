//! Makes bodies of the server's answers, and keeps them in step with the table.

use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

use bytes::Bytes;

use crate::{
    feed::Pace,
    informer::{Informer, ingest_rule::IngestRule},
    store::{Entry, Header},
    syntax::key::Key,
    transport::Raw,
};

/// The body of an entry, if it is held. That counts as a use.
pub(crate) fn held(informer: &Informer, entry: &Entry) -> Option<Arc<Entry>> {
    (entry.may_have_body()).then(|| informer.bodies.held.lock().get(entry.key(), entry))?
}

/// The body of a stub if that is held, and else the entry itself. It does not count as a use.
pub(crate) fn peek(informer: &Informer, entry: Arc<Entry>) -> Arc<Entry> {
    let body = || {
        informer
            .bodies
            .held
            .lock()
            .peek(&entry.key(), &entry)
            .cloned()
    };
    entry.is_stub().then(body).flatten().unwrap_or(entry)
}

/// Notes that an object was asked for and is missing, so that the watch keeps its body if it comes.
pub(crate) fn expect(informer: &Informer, namespace: &str, name: &str) {
    let rule = rule_for(informer, namespace);
    if rule.is_some_and(|rule| rule.provenance.keeps_bodies()) {
        informer.bodies.held.lock().want(Key::new(namespace, name));
    }
}

fn rule_for(informer: &Informer, namespace: &str) -> Option<Arc<IngestRule>> {
    informer.read(|state| Some(state.routing.slot(namespace).served.as_ref()?.rule.clone()))
}

fn pack(
    informer: &Informer,
    rule: &IngestRule,
    header: &Header<'_>,
    raw: &Raw,
) -> Option<Arc<Entry>> {
    let (json, provenance) = (rule.body(header, raw)?, rule.provenance.of_bodies.as_ref()?);
    let body = (informer.packer).pack(header, Ok(&json), provenance, rule.kind.is_secret);
    // It is not in the table, so it must not stop a branch at the memory limit.
    body.retire();
    Some(body)
}

/// Makes a body of a whole object that the server has sent, if its rule allows for one.
pub(super) fn of_answer(informer: &Informer, header: &Header<'_>, raw: &Raw) -> Option<Arc<Entry>> {
    pack(
        informer,
        &*rule_for(informer, &header.namespace)?,
        header,
        raw,
    )
}

/// As [`of_answer`], for an event. It is `None` unless the object is wanted.
pub(in crate::informer) fn of_event(
    informer: &Informer,
    rule: &IngestRule,
    header: &Header<'_>,
    raw: &Raw,
) -> Option<Arc<Entry>> {
    let key = || Key::new(&header.namespace, &header.name);
    let is_wanted = rule.provenance.keeps_bodies() && informer.bodies.held.lock().is_wanted(&key());
    let body = is_wanted.then(|| pack(informer, rule, header, raw))?;
    // Packing it may have shown what the rule hides.
    body.filter(|_| rule.provenance.keeps_bodies())
}

/// Puts the body of an event in the place of the last, which it gives. Call it in the commit.
pub(in crate::informer) fn follow_event(
    informer: &Informer,
    (namespace, name): (&str, &str),
    body: Option<Arc<Entry>>,
) -> Option<Arc<Entry>> {
    let body = body.filter(|_| has_room(informer));
    let mut held = informer.bodies.held.lock();
    (!held.is_empty()).then(|| held.replace(&Key::new(namespace, name), body))?
}

/// Whether the memory limit has room for the bodies that have been made.
pub(super) fn has_room(informer: &Informer) -> bool {
    informer.context().memory.overshoot() == 0
}

/// Keeps a body if it is that of the table's entry and has a slot, and says whether it does.
pub(super) fn keep(informer: &Informer, key: &Key, body: &Arc<Entry>) -> bool {
    // Decoded objects make way for it, and older bodies for the next one.
    informer.context().keep_to_limits();
    let replaced = informer.read(|state| {
        let entry = state.table.objects().get(body.namespace(), body.name());
        let fits = entry.is_some_and(|entry| entry.may_have_body() && body.is_body_of(entry));
        (fits && has_room(informer))
            .then(|| informer.bodies.held.lock().replace(key, Some(body.clone())))
    });
    replaced.is_some()
}

/// Keeps the items of a list of whole objects, which somebody has asked the server for.
pub(crate) async fn keep_listed(informer: &Informer, items: Vec<Bytes>) {
    let mut pace = Pace::default();
    for raw in items.into_iter().map(Raw::from) {
        if let Some(header) = Header::read(&raw.json)
            && let Some(entry) = informer.held((&header.namespace, &header.name))
            && entry.may_have_body()
            && held(informer, &entry).is_none()
        {
            let (key, Some(body)) = (entry.key(), of_answer(informer, &header, &raw)) else {
                return;
            };
            informer.bodies.held.lock().want(key.clone());
            if !keep(informer, &key, &body) && !has_room(informer) {
                return;
            }
        }
        pace.after(&raw).await;
    }
}

/// Drops all bodies, since their versions may no longer tell what they hold.
pub(in crate::informer) fn forget(informer: &Informer) {
    let gone = informer.bodies.held.lock().remove_where(|_, _| true);
    informer.in_background_if_many(gone.len(), move || drop(gone));
}

/// Frees bodies, until the memory limit has a sixteenth to spare.
pub(in crate::informer) fn shed(informer: &Informer) {
    let lacking = informer.context().memory.lacking();
    if lacking > 0 {
        let gone = informer.bodies.held.lock().shed(lacking);
        drop(gone);
    }
}

/// Frees the bodies that are idle, and those that a list or a change of scope has outdated.
pub(in crate::informer) fn tick(informer: &Arc<Informer>) {
    informer.bodies.read_ahead.lock().tick();
    let (gone, expiring) = informer.bodies.held.lock().tick();
    let is_outdated = informer.bodies.may_be_outdated.swap(false, Relaxed);
    let all = match is_outdated {
        true => informer.bodies.held.lock().all(),
        false => Vec::new(),
    };
    let (size, own) = (gone.len() + expiring.len() + all.len(), informer.clone());
    informer.in_background_if_many(size, move || {
        drop(gone);
        let keepers: Vec<_> = own
            .bodies
            .keepers
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        for key in expiring {
            let entry = own.held(key.parts());
            if keepers.iter().any(|names| names(&key, entry.as_ref())) {
                own.bodies.held.lock().want(key);
            }
        }
        for (key, _body) in all {
            own.read(|state| {
                let (entry, mut held) = (
                    state.table.objects().get(key.parts().0, key.name()),
                    own.bodies.held.lock(),
                );
                if entry.is_none_or(|entry| held.peek(&key, entry).is_none()) {
                    held.replace(&key, None);
                }
            });
        }
    });
}
