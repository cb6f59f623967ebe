//! When a feed wants discovery to be asked about its kind again.

/// Why a feed thinks that discovery's answer about its kind is out of date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rediscovery {
    /// The kind's lists are refused, or bring objects of the wrong scope.
    Changed,
    /// The server answered 404.
    Gone,
}
