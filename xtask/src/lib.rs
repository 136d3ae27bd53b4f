//! Development commands, run as `cargo xtask COMMAND`.

pub mod ci;
pub mod compare;
#[cfg(feature = "conformance")]
pub mod conformance;
pub mod fuzz;
pub mod install;
pub mod shell;
