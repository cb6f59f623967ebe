//! The order of resource versions.

/// A resource version that can be compared with others of the same resource and server.
///
/// Kubernetes guarantees the order for decimal versions (KEP-5504). Any other text is opaque, and
/// then the order in which things arrive is all there is to go by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(u128);

impl Version {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.starts_with(|c: char| c.is_ascii_digit())
            .then(|| text.parse().ok().map(Self))?
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
