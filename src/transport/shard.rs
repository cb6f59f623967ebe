//! The parameter `shardSelector`, with which a server sends only some namespaces of a cluster-wide
//! list or watch. A server without the feature gate `ShardedListAndWatch` ignores it.

use std::fmt;

/// Ranges of the server's hash of a namespace's name, in order and with both ends included. Without
/// any, it lets all through.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ShardSelector(Vec<(u64, u64)>);

/// FNV-1a, as the server has it.
fn hash(namespace: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    namespace.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

impl ShardSelector {
    /// The room that a range takes in a URL.
    pub(crate) const RANGE_BYTES: usize = 112;
    /// Bounds the number of ranges, since the server tests each one on each event.
    const MOST_RANGES: usize = 256;

    /// Lets these namespaces through. If they do not fit into so many bytes of a URL, those with the
    /// closest hashes share a range, which may let others through too.
    pub(crate) fn of<'a>(namespaces: impl Iterator<Item = &'a str>, bytes: usize) -> Self {
        let Some(cuts) = (bytes / Self::RANGE_BYTES)
            .min(Self::MOST_RANGES)
            .checked_sub(1)
        else {
            return Self::default();
        };
        let mut hashes: Vec<_> = namespaces.map(hash).collect();
        hashes.sort_unstable();
        hashes.dedup();
        let mut starts: Vec<_> = (1..hashes.len()).collect();
        starts.sort_by_key(|&at| std::cmp::Reverse(hashes[at] - hashes[at - 1]));
        starts.truncate(cuts);
        starts.extend([0, hashes.len()]);
        starts.sort_unstable();
        starts.dedup();
        let range = |pair: &[usize]| (hashes[pair[0]], hashes[pair[1] - 1]);
        Self(starts.windows(2).map(range).collect())
    }

    pub(crate) fn ranges(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn leaves_out(&self, namespace: &str) -> bool {
        let hash = hash(namespace);
        !self.0.is_empty() && !self.0.iter().any(|(a, b)| (a..=b).contains(&&hash))
    }
}

impl fmt::Display for ShardSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, (first, last)) in self.0.iter().enumerate() {
            let (or, end) = (if number == 0 { "" } else { "||" }, u128::from(*last) + 1);
            write!(
                f,
                "{or}shardRange(object.metadata.namespace,'{first:#018x}','{end:#018x}')"
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_written_as_the_server_parses_it() {
        let both = ShardSelector(vec![(1, 1), (hash("a"), u64::MAX)]);
        let expected = "shardRange(object.metadata.namespace,'0x0000000000000001','0x0000000000000002')||\
                        shardRange(object.metadata.namespace,'0xaf63dc4c8601ec8c','0x10000000000000000')";
        assert_eq!(both.to_string(), expected);
        let encoded: String = form_urlencoded::byte_serialize(expected.as_bytes()).collect();
        assert!(encoded.len() <= 2 * ShardSelector::RANGE_BYTES);
    }

    #[test]
    fn however_little_room_there_is_no_wanted_namespace_is_left_out() {
        let names: Vec<_> = (0..900).map(|number| format!("team-{number}")).collect();
        for (wanted, room, ranges) in [(0, 9, 0), (9, 0, 0), (9, 1, 1), (9, 99, 9), (600, 999, 256)]
        {
            let (own, others) = names.split_at(wanted);
            let bytes = room * ShardSelector::RANGE_BYTES;
            let selector = ShardSelector::of(own.iter().map(String::as_str), bytes);
            assert_eq!(selector.ranges(), ranges);
            assert!(!own.iter().any(|name| selector.leaves_out(name)));
            assert!(
                ranges != wanted || wanted == 0 || others.iter().all(|n| selector.leaves_out(n))
            );
        }
    }
}
