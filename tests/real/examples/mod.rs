//! The example programs, as processes of their own.

mod copier;
mod inspect;
mod operator;
