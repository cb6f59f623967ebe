//! The little that is held of an object whose body is kept only on demand.
//!
//! An entry has most of a stub anyway: its name, version, labels and owners. So a stub's text is not
//! packed, but written again from those parts and a short rest.

use super::{Header, HiddenFields, TypePrefix, sent::write_sorted};
use crate::{
    config::Transform,
    syntax::{json, path::Path},
};

/// The members of `metadata` that a stub has beside its identity, labels and owners.
const REST: [&str; 4] = [
    "generation",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
];
/// A rest that begins with this byte has the uid in its next 16 bytes.
const UUID: u8 = 0;

/// What the stubs of one rule have in common.
pub(crate) struct StubForm {
    pub(crate) prefix: TypePrefix,
    /// The rule's transform, which applies to an object when its body is read.
    pub(crate) transform: Transform,
}

impl StubForm {
    /// A transform that leaves what a stub has.
    pub(crate) fn as_transform() -> Transform {
        let members = ["labels", "ownerReferences"].into_iter().chain(REST);
        let paths = members.map(|member| Path::of_keys(["metadata", member].into_iter()));
        Transform::keep_paths(paths.collect())
    }

    /// The stub of an object, as JSON.
    pub(crate) fn text_of(&self, header: &Header<'_>) -> Vec<u8> {
        let labels = header.labels.iter().map(|(key, value)| (&**key, &**value));
        let identity = [&*header.name, &header.namespace, &header.version];
        self.write(
            identity,
            labels,
            &HiddenFields::by_stub().owners(header),
            &rest_of(header),
        )
    }

    /// `rest` is from [`rest_of`].
    pub(super) fn write<'a>(
        &self,
        [name, namespace, version]: [&str; 3],
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        owners: &str,
        rest: &[u8],
    ) -> Vec<u8> {
        let mut json = Vec::with_capacity(256 + owners.len() + rest.len());
        json.extend_from_slice(self.prefix.as_bytes());
        append(&mut json, br#","metadata":{"name":"#, name);
        if !namespace.is_empty() {
            append(&mut json, br#","namespace":"#, namespace);
        }
        if !version.is_empty() {
            append(&mut json, br#","resourceVersion":"#, version);
        }
        let packed = rest
            .strip_prefix(&[UUID])
            .and_then(<[u8]>::split_first_chunk);
        match packed {
            Some((uid, members)) => {
                append(
                    &mut json,
                    br#","uid":"#,
                    &uuid_text(u128::from_be_bytes(*uid)),
                );
                json.extend_from_slice(members);
            }
            None => json.extend_from_slice(rest),
        }
        let without_labels = json.len();
        for (key, value) in labels {
            let is_first = json.len() == without_labels;
            append(
                &mut json,
                if is_first { br#","labels":{"# } else { b"," },
                key,
            );
            append(&mut json, b":", value);
        }
        json.extend((json.len() > without_labels).then_some(b'}'));
        if !owners.is_empty() {
            json.extend_from_slice(br#","ownerReferences":"#);
            json.extend_from_slice(owners.as_bytes());
        }
        json.extend_from_slice(b"}}");
        json
    }
}

fn append(json: &mut Vec<u8>, before: &[u8], text: &str) {
    json.extend_from_slice(before);
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(json, text);
}

fn uuid_text(uid: u128) -> String {
    let mut text = format!("{uid:032x}");
    [20, 16, 12, 8]
        .into_iter()
        .for_each(|at| text.insert(at, '-'));
    text
}

/// What an entry must keep of a stub, beside what every entry has.
pub(super) fn rest_of(header: &Header<'_>) -> Vec<u8> {
    let number = u128::from_str_radix(&header.uid.replace('-', ""), 16).ok();
    let mut rest = Vec::with_capacity(32);
    match number.filter(|number| uuid_text(*number) == header.uid) {
        Some(number) => rest.extend([UUID].into_iter().chain(number.to_be_bytes())),
        None if header.uid.is_empty() => {}
        None => append(&mut rest, br#","uid":"#, &header.uid),
    }
    let members = json::children(header.metadata()).map_while(Result::ok);
    let is_kept = |member: &json::Member<'_>| {
        member.value != b"null" && member.name().is_some_and(|name| REST.contains(&&*name))
    };
    write_sorted(&mut rest, members.filter(is_kept));
    rest
}
