//! The example programs, as processes of their own.

mod copier;
mod enrich;
mod inspect;
mod operator;
