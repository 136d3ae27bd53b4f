//! The harness of `cargo xtask compare`. Each program in `src/bin` lists the cases of one area;
//! the Python side of a case is a function in `peers/<area>.py`.

mod data;
mod harness;
mod python;
#[cfg(feature = "rust-peers")]
pub mod rust_peers;
mod tables;

pub use data::Data;
pub use harness::{Case, Comparison, duration, seconds, seconds_within};
pub use tables::Table;
