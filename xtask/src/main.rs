//! The command line of `cargo xtask`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use xtask::{ci, compare, conformance, fuzz, install};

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
        ["conformance", directory, ref filter @ ..] => {
            let tally = conformance::check_directory(Path::new(directory), filter)?;
            println!("{} passed, {} failed", tally.passed, tally.failed);
            if tally.failed > 0 || tally.passed == 0 {
                return Ok(ExitCode::FAILURE);
            }
        }
        ["fuzz", seconds] => fuzz::fuzz(seconds.parse()?)?,
        ["install"] => install::install()?,
        _ => bail!(USAGE),
    }
    Ok(ExitCode::SUCCESS)
}
