//! `cargo xtask ci`: every check that a change must pass.

use anyhow::Result;

use crate::shell::{cargo, run};

const FEATURES: [&str; 5] = ["parallel", "nuts", "ndarray", "nalgebra", "testing"];

/// Runs the checks, the quickest first.
pub fn ci() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("fmt --manifest-path fuzz/Cargo.toml --check"))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features -- --deny warnings"))?;
    run(&mut cargo(
        "clippy --manifest-path fuzz/Cargo.toml --target-dir target -- --deny warnings",
    ))?;
    for feature in [""].into_iter().chain(FEATURES) {
        run(cargo("clippy --package gp-models --no-default-features --features")
            .args([feature, "--", "--deny", "warnings"]))?;
    }
    run(cargo("doc --workspace --no-deps --lib --all-features")
        .env("RUSTDOCFLAGS", "--deny warnings"))?;
    run(&mut cargo("test --workspace"))?;
    // The run above took this processor's best instructions.
    for level in ["avx2", "baseline"] {
        run(cargo("test --workspace --lib --test *kernels --test reference")
            .env("GP_MODELS_SIMD", level))?;
    }
    crate::install::install()
}
