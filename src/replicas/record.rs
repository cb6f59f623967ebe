//! What a Lease says, and how it is written.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::ResourceExt;
use xxhash_rust::xxh3::xxh3_64;

use crate::cache::hooks::Members;

/// The label of a member's Lease. Its value is the group's name.
pub(super) const GROUP_LABEL: &str = "kube-cache/shard-group";
/// The annotation with a member's *claim*: the members that it goes by. It works on no name that
/// another of those would win. The value is the version, and then each member in hexadecimal.
const CLAIM: &str = "kube-cache/members";
const CLAIM_VERSION: &str = "1:";

pub(super) fn member_id(lease_name: &str) -> u64 {
    xxh3_64(lease_name.as_bytes())
}

/// `None` if the Lease is released.
pub(super) fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| !holder.is_empty())
}

/// The group whose list has it.
pub(super) fn group(lease: &Lease) -> Option<&str> {
    lease.labels().get(GROUP_LABEL).map(String::as_str)
}

/// The duration that its holder has asked others to wait.
pub(super) fn duration(lease: &Lease) -> Option<Duration> {
    let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
    Some(Duration::from_secs(seconds.try_into().ok()?))
}

/// A claim that cannot be read, such as a later version's, names nobody and so covers every name.
pub(super) fn claim(lease: &Lease) -> Members {
    let parse = || {
        let text = lease
            .annotations()
            .get(CLAIM)?
            .strip_prefix(CLAIM_VERSION)?;
        let ids = text.split(',').map(|id| u64::from_str_radix(id, 16).ok());
        ids.collect::<Option<_>>()
    };
    parse().unwrap_or_default()
}

/// Whether two versions of a Lease agree in all that other replicas go by.
pub(super) fn says_the_same(a: &Lease, b: &Lease) -> bool {
    (&a.metadata.name, group(a), holder(a), duration(a), claim(a))
        == (&b.metadata.name, group(b), holder(b), duration(b), claim(b))
}

pub(super) fn set_claim(lease: &mut Lease, group: &str, members: &Members) {
    let ids: Vec<_> = members.iter().map(|id| format!("{id:x}")).collect();
    let claim = format!("{CLAIM_VERSION}{}", ids.join(","));
    lease.annotations_mut().insert(CLAIM.into(), claim);
    set_group(lease, group);
}

pub(super) fn set_group(lease: &mut Lease, group: &str) {
    lease.labels_mut().insert(GROUP_LABEL.into(), group.into());
}

/// Acquires or renews it. All else in it stays, with the uid and version as the write's precondition.
pub(super) fn held(mut lease: Lease, identity: &str, duration: Duration, wall: Timestamp) -> Lease {
    let (is_renewal, exists) = (holder(&lease) == Some(identity), lease.uid().is_some());
    let spec = lease.spec.get_or_insert_default();
    // client-go compares times in whole seconds, so a renewal within the same second, or after the
    // wall clock was set back, might look like no renewal.
    let last = spec.renew_time.as_ref().filter(|_| is_renewal);
    let earliest = last.and_then(|last| Timestamp::from_second(last.0.as_second() + 1).ok());
    spec.renew_time = Some(MicroTime(earliest.map_or(wall, |time| time.max(wall))));
    spec.lease_duration_seconds = duration.as_secs().try_into().ok();
    if !is_renewal {
        let transitions = spec.lease_transitions.unwrap_or(0);
        spec.lease_transitions = Some(transitions.saturating_add(exists.into()));
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = spec.renew_time.clone();
    }
    lease
}

/// As client-go releases one.
pub(super) fn released(mut lease: Lease, wall: Timestamp) -> Lease {
    lease.spec = Some(LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        acquire_time: Some(MicroTime(wall)),
        renew_time: Some(MicroTime(wall)),
        ..lease.spec.unwrap_or_default()
    });
    lease
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::hooks::Share;

    /// Old and new replicas are members of one group during a rollout.
    #[test]
    fn the_leases_of_a_release_give_the_shares_that_they_gave() {
        #[derive(serde::Deserialize)]
        struct Member {
            lease: Lease,
            share: Vec<String>,
        }
        let lines = include_str!("../../tests/stored/leases.jsonl").lines();
        let stored: Vec<Member> = (lines.map(serde_json::from_str).map(Result::unwrap)).collect();
        let id = |member: &Member| member_id(&member.lease.name_any());
        let members: Members = stored.iter().map(id).collect();
        assert_eq!(members.len(), 3);
        for member in &stored {
            assert_eq!(claim(&member.lease), members);
            let mut written = member.lease.clone();
            (written.metadata.labels, written.metadata.annotations) = (None, None);
            set_claim(&mut written, "group", &members);
            assert_eq!(written, member.lease);

            let share = Share {
                own: id(member),
                members: members.clone(),
                rivals: Vec::new(),
            };
            for name in (0..12).map(|n| format!("team-{n}")) {
                assert_eq!(share.holds(&name), member.share.contains(&name), "{name}");
            }
        }
    }
}
