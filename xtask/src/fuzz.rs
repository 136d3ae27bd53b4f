//! `cargo xtask fuzz`: runs the targets under `fuzz/`.

use std::process::Stdio;

use anyhow::Result;

use crate::shell::{cargo, root, run};

/// Each target, with the folder of the inputs that it starts from.
const TARGETS: [(&str, Option<&str>); 2] =
    [("load", Some("gp-models/tests/saved/v1")), ("fit_predict", None)];

/// Runs each target for `seconds`, installing cargo-fuzz if it is missing.
pub fn fuzz(seconds: u32) -> Result<()> {
    if run(cargo("fuzz --version").stderr(Stdio::null())).is_err() {
        run(&mut cargo("install cargo-fuzz --locked"))?;
    }
    for (target, seeds) in TARGETS {
        let corpus = format!("fuzz/corpus/{target}");
        std::fs::create_dir_all(root().join(&corpus))?;
        // The address sanitizer needs a nightly compiler.
        let command = format!("fuzz run --sanitizer none --codegen-units 16 {target} {corpus}");
        run(cargo(&command).args(seeds).args([
            "--",
            "-timeout=20",
            &format!("-max_total_time={seconds}"),
        ]))?;
    }
    Ok(())
}
