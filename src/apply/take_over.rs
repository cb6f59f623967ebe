//! When an applier claims what its manager wrote in other ways.

/// When an [`Applier`](super::Applier) takes over the fields that its field manager wrote by a
/// create, an update or a patch. The apply then **removes** those of them that it does not send.
///
/// Finalizers and owner references that are not sent always stay. If the server refuses the object
/// without the other fields, the take-over is undone, they stay too, and a warning is logged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TakeOver {
    /// Never: `managedFields` is left to the server, as with a plain apply.
    Never,
    /// Only while the manager does not yet own anything by an apply. The object and its status are
    /// judged separately. An apply that sends nothing but metadata takes over nothing but metadata.
    #[default]
    OnFirstApply,
    /// On every apply, so whatever the manager patches and does not apply is removed again.
    Always,
}
