//! `cargo xtask install`: uses the library as a newcomer would, from its packages and from git.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packages the workspace, then builds and runs a crate outside it against those packages, and
/// against the last commit by its git URL. The crate derives a kernel with one dependency.
pub fn install() -> Result<()> {
    let target = root().join("target/install");
    // The first crate below verifies the packages. Cargo's own verification would reuse whatever
    // it once unpacked under the same version.
    let package = "package --workspace --exclude benches --exclude xtask --no-verify --allow-dirty";
    run(cargo(package).arg("--target-dir").arg(&target))?;
    let folder = tempfile::tempdir()?;
    for name in ["gp-models", "gp-models-core", "gp-models-derive"] {
        let archive = target.join(format!("package/{name}-{VERSION}.crate"));
        run(Command::new("tar").arg("-xzf").arg(archive).current_dir(folder.path()))?;
    }

    let unpacked = |name: &str| {
        format!("{name} = {{ path = {:?} }}\n", folder.path().join(format!("{name}-{VERSION}")))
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
