//! `cargo xtask ci`: every check that a change must pass.

use anyhow::Result;

use crate::shell::{cargo, run};

/// Runs the checks, the quickest first.
pub fn ci() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features -- --deny warnings"))?;
    run(cargo("doc --workspace --no-deps --lib --all-features")
        .env("RUSTDOCFLAGS", "--deny warnings"))?;
    run(&mut cargo("test --workspace"))
}
