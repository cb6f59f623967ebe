//! Finds values in JSON text without decoding it.
//!
//! Nothing here validates: the text is trusted only as far as brackets and quotes go, and whatever
//! else is wrong with it shows when it is decoded. No input makes these functions panic.

mod decode;
mod scan;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use decode::{Misfit, decode};
pub(crate) use scan::Scanner;
pub(crate) use walk::{Malformed, Member, children, items, member, scalar, text};
