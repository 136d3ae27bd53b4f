use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// A running `peers/serve.py`, which answers one line of JSON with another.
pub(crate) struct Python(Child);

impl Python {
    pub(crate) fn start() -> Result<Self> {
        let interpreter =
            std::env::var_os("PEER_PYTHON").context("run this through `cargo xtask compare`")?;
        let child = Command::new(interpreter)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/serve.py"))
            .arg(gp_models::threads::available().to_string())
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Ok(Self(child.context("starting Python")?))
    }

    /// The seconds that a call takes, and the peer's remark on its result.
    pub(crate) fn time(
        &mut self,
        function: &str,
        arguments: &Value,
    ) -> Result<(f64, Option<String>)> {
        let request = json!({"function": function, "arguments": arguments}).to_string();
        writeln!(self.0.stdin.as_mut().context("no pipe to Python")?, "{request}")?;
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no pipe from Python")?)
            .read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("the peer `{function}` failed"))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.0.wait();
    }
}
