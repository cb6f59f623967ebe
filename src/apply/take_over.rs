//! When an applier claims what its manager wrote in other ways.

/// When an [`Applier`](super::Applier) takes over the fields that its field manager wrote by a
/// create, an update or a patch. The apply then **removes** those of them that it does not send.
///
/// Finalizers and owner references that are not sent always stay. If the server refuses the object
/// without the other fields, the take-over is undone, they stay too, and a warning is logged.
///
/// A take-over rewrites `managedFields`, as kubectl does when it moves an object to server-side
/// apply. The server may refuse the result if a field that is not sent is immutable or required.
/// The undo also works after a crash, because the manager's entry in `managedFields` holds what it
/// needs until an apply succeeds. Under `Never`, the applier undoes such an unfinished take-over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TakeOver {
    /// Never: an apply removes only what an earlier apply sent. It suits a manager that has always
    /// applied, or that creates some fields and applies others.
    #[default]
    Never,
    /// Only on the manager's first apply to an object, and to its status. An apply that sends
    /// nothing but metadata takes over nothing but metadata.
    ///
    /// The server forgets an apply once others have changed all that it sent. So an apply counts as
    /// the first only if no other manager has taken a value that it sends, and if the manager's own
    /// writes have set one of those values or, outside the status, made a map or list that holds one.
    /// A repair is not a first apply.
    OnFirstApply,
    /// On every apply, so whatever the manager patches and does not apply is removed again.
    Always,
}
