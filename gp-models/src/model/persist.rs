use std::io::Write;
use std::path::Path;

use gp_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT: &str = "gp-models";
const VERSION: u64 = 1;

/// Saving a model as JSON and loading it back, with the same predictions.
///
/// A file holds the parameters, the transforms and the data; factors are recomputed on loading.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved",
    note = "a kernel, mean, likelihood or prior of your own needs `#[derive(Serialize, Deserialize)]`"
)]
pub trait Persist: Sized {
    /// What is written.
    type State: Serialize + DeserializeOwned;

    /// The family of the model, such as `exact`.
    const KIND: &'static str;

    /// A copy of what is to be written.
    fn state(&self) -> Self::State;

    /// The components of a state by name. Types with the same fields, such as two Matérn kernels,
    /// are told apart by it.
    fn signature(state: &Self::State) -> String;

    /// Rebuilds the model, trusting nothing in `state`.
    fn restore(state: Self::State) -> Result<Self>;

    /// The text of the file.
    fn to_json(&self) -> Result<String> {
        let state = self.state();
        let (kind, model) = (Self::KIND.to_owned(), Self::signature(&state));
        let file = File { format: FORMAT.to_owned(), version: VERSION, kind, model, state };
        serde_json::to_string(&file)
            .map_err(|error| Error::option("model", format!("it cannot be saved: {error}")))
    }

    /// The model in the text of a file.
    fn from_json(text: &str) -> Result<Self> {
        let found = read_header(text, Self::KIND)?;
        let state = match serde_json::from_str::<File<Self::State>>(text) {
            Ok(file) => file.state,
            Err(error) => {
                return Err(malformed(format!("its `{found}` does not fit this type: {error}")));
            }
        };
        match Self::signature(&state) {
            expected if expected == found => Self::restore(state),
            expected => Err(Error::WrongModel { expected, found }),
        }
    }

    /// Writes the file, replacing any old one only once the new one is whole.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace(path, self.to_json()?.as_bytes())
            .map_err(|source| Error::Io { path: path.into(), source })
    }

    /// Reads a file that this or an earlier release saved.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path)
            .map_err(|source| Error::Io { path: path.into(), source })?;
        Self::from_json(text.trim_start_matches('\u{feff}'))
    }
}

#[derive(Serialize, Deserialize)]
struct File<S> {
    format: String,
    version: u64,
    kind: String,
    model: String,
    state: S,
}

/// What can be read of any version.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    model: String,
}

fn malformed(problem: impl ToString) -> Error {
    Error::Format { problem: problem.to_string() }
}

/// Checks the header, and returns the saved signature.
fn read_header(text: &str, kind: &str) -> Result<String> {
    let header: Header = serde_json::from_str(text).map_err(malformed)?;
    if header.format != FORMAT || header.version == 0 {
        Err(malformed(format!("its format is `{}`, version {}", header.format, header.version)))
    } else if header.version > VERSION {
        Err(Error::NewerFormat { found: header.version, supported: VERSION })
    } else if header.kind != kind {
        Err(Error::WrongModel { expected: kind.to_owned(), found: header.kind })
    } else {
        Ok(header.model)
    }
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    // Follow a link, so that it stays one.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(&path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
