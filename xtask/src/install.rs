//! `cargo xtask install`: uses the library as a newcomer would, from its packages and from git.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::shell::{cargo, root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packages the workspace, then builds and runs a crate outside it against those packages, and
/// against the last commit by its git URL. The crate derives a kernel with one dependency.
pub fn install() -> Result<()> {
    let target = root().join("target/install");
    // Unpacked sources keep their version and date, so an older build would pass for fresh.
    for stale in ["package", "debug/.fingerprint"].map(|folder| target.join(folder)) {
        let entries = stale.read_dir().into_iter().flatten().flatten();
        for entry in
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("gp-models"))
        {
            fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()))?;
        }
    }
    run(cargo("package --workspace --exclude benches --exclude xtask --allow-dirty --target-dir")
        .arg(&target))?;

    let unpacked = |name: &str| {
        format!("{name} = {{ path = {:?} }}\n", target.join(format!("package/{name}-{VERSION}")))
    };
    let patches = ["gp-models-core", "gp-models-derive"].map(unpacked).concat();
    newcomer(&format!("{}\n[patch.crates-io]\n{patches}", unpacked("gp-models")), &target)?;
    newcomer(
        &format!("gp-models = {{ git = {:?} }}\n", format!("file://{}", root().display())),
        &target,
    )
}

fn newcomer(dependency: &str, target: &Path) -> Result<()> {
    let home = tempfile::tempdir()?;
    let package = "[package]\nname = \"newcomer\"\nedition = \"2024\"\n";
    fs::write(home.path().join("Cargo.toml"), format!("{package}\n[dependencies]\n{dependency}"))?;
    fs::copy(root().join("Cargo.lock"), home.path().join("Cargo.lock"))?;
    fs::create_dir(home.path().join("src"))?;
    fs::copy(root().join("gp-models/examples/custom_kernel.rs"), home.path().join("src/main.rs"))?;
    run(cargo("run --target-dir").arg(target).current_dir(home.path()))
}
