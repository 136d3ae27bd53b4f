//! `cargo xtask compare`: sets the peers up and runs each program of the `benches` crate.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{cargo, root, run};

/// Its own pins conflict with BoTorch's, and it needs nothing that BoTorch does not bring.
const NUBO: &str = "nubopy==1.2.1";

/// Prints a table for one thread and one for two, or for the count after `--threads`. Other
/// arguments go to the programs: filters, and `--ours` to leave the peers out.
pub fn compare(arguments: &[&str]) -> Result<()> {
    let mut arguments = arguments.to_vec();
    let mut thread_counts = vec!["1", "2"];
    if let Some(flag) = arguments.iter().position(|&argument| argument == "--threads") {
        arguments.get(flag + 1).context("`--threads` needs a number")?;
        thread_counts = arguments.drain(flag..flag + 2).skip(1).collect();
    }
    let python = if arguments.contains(&"--ours") { PathBuf::new() } else { peer_python()? };
    let options = "--release --package benches --features rust-peers";
    run(&mut cargo(&format!("build {options} --bins")))?;

    let sources = root().join("benches/src/bin").read_dir()?.collect::<Result<Vec<_>, _>>()?;
    let mut programs: Vec<_> =
        sources.iter().filter_map(|entry| Some(entry.path().file_stem()?.to_owned())).collect();
    programs.sort();
    for threads in thread_counts {
        println!("\nThreads on each side: {threads}\n");
        println!("| case | ours | peers | ratio | target | notes |\n|---|---|---|---|---|---|");
        for program in &programs {
            let mut command = cargo(&format!("run --quiet {options} --bin"));
            command.arg(program).arg("--").args(&arguments);
            run(command.env("RAYON_NUM_THREADS", threads).env("PEER_PYTHON", &python))?;
        }
    }
    Ok(())
}

/// The interpreter named by `PEER_PYTHON`, or that of an environment under `target`.
fn peer_python() -> Result<PathBuf> {
    if let Some(python) = std::env::var_os("PEER_PYTHON") {
        return Ok(python.into());
    }
    let (home, requirements) =
        (root().join("target/peers"), root().join("benches/peers/requirements.txt"));
    let python = home.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let (stamp, wanted) =
        (home.join("installed.txt"), std::fs::read_to_string(&requirements)? + NUBO);
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        run(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "-r"])
            .arg(requirements))?;
        run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "--no-deps", NUBO]))?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(python)
}
