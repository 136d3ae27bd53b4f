//! The command line of `cargo xtask`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use xtask::{ci, compare, fuzz, install};

const USAGE: &str = "usage: cargo xtask COMMAND

  ci                        formatting, lints, features, docs, tests and install
  compare [FILTER]          times this library beside its peers; takes --threads N and --ours
  conformance DIR [FILTER]  checks the reference cases DIR/<family>/<name>.json
  fuzz SECONDS              runs each fuzz target for that long
  install                   builds a new crate against the packages, and against git";

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ci"] => ci::ci()?,
        ["compare", ref arguments @ ..] => compare::compare(arguments)?,
        ["conformance", directory, ref filter @ ..] => return conformance(directory, filter),
        ["fuzz", seconds] => fuzz::fuzz(seconds.parse()?)?,
        ["install"] => install::install()?,
        _ => bail!(USAGE),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(feature = "conformance")]
fn conformance(directory: &str, filter: &[&str]) -> Result<ExitCode> {
    let tally = xtask::conformance::check_directory(directory.as_ref(), filter)?;
    println!("{} passed, {} failed", tally.passed, tally.failed);
    Ok(ExitCode::from(u8::from(tally.failed > 0 || tally.passed == 0)))
}

/// Runs this program again, built with the library.
#[cfg(not(feature = "conformance"))]
fn conformance(directory: &str, filter: &[&str]) -> Result<ExitCode> {
    let mut command = xtask::shell::cargo("run --quiet --package xtask -- conformance");
    let status = command.arg(std::path::absolute(directory)?).args(filter).status()?;
    Ok(ExitCode::from(u8::from(!status.success())))
}
