use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::python::Python;

/// How long each side is timed for, unless one call takes longer. `peers/serve.py` does the same.
const BUDGET: f64 = 0.4;
const ROUNDS: f64 = 9.0;

/// The median seconds that `work` takes, over rounds of repeated calls after a warm-up. A call of
/// over a second is its own warm-up and runs once.
pub fn seconds<O>(work: impl FnMut() -> O) -> f64 {
    seconds_within(BUDGET, work)
}

/// [`seconds`], spending about `budget` seconds. A call of over 2.5 budgets runs once.
pub fn seconds_within<O>(budget: f64, mut work: impl FnMut() -> O) -> f64 {
    let mut round = |calls: usize| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        start.elapsed().as_secs_f64() / calls as f64
    };
    let (mut calls, mut each) = (1, round(1));
    if each > 2.5 * budget {
        return each;
    }
    while each * (calls as f64) < 0.5 * budget / ROUNDS {
        calls *= 2;
        each = round(calls);
    }
    let rounds = (budget / (each * calls as f64)).clamp(3.0, ROUNDS) as usize;
    let mut times: Vec<f64> = (0..rounds).map(|_| round(calls)).collect();
    times.sort_by(f64::total_cmp);
    times[rounds / 2]
}

/// One program's table. Its arguments are filters, of which a case's name must contain one, and
/// `--ours`, which leaves the peers out.
pub struct Comparison {
    filters: Vec<String>,
    ours_only: bool,
    python: Option<Python>,
}

/// One row, being measured.
pub struct Case<'a> {
    comparison: &'a mut Comparison,
    ours: f64,
    peers: Vec<(String, f64)>,
    notes: Vec<String>,
}

impl Comparison {
    /// Reads the command line.
    pub fn from_arguments() -> Self {
        let (flags, filters): (Vec<_>, _) =
            std::env::args().skip(1).partition(|argument| argument == "--ours");
        Self { filters, ours_only: !flags.is_empty(), python: None }
    }

    /// Measures a case if it is wanted, and prints its row. `target` is the least ratio of the
    /// fastest peer's time to ours.
    pub fn case(
        &mut self,
        name: &str,
        target: f64,
        measure: impl FnOnce(&mut Case<'_>) -> Result<()>,
    ) -> Result<()> {
        if !self.filters.is_empty() && !self.filters.iter().any(|filter| name.contains(filter)) {
            return Ok(());
        }
        let mut case =
            Case { comparison: self, ours: f64::NAN, peers: Vec::new(), notes: Vec::new() };
        measure(&mut case).map_err(|error| error.context(name.to_owned()))?;
        let Case { ours, mut peers, notes, .. } = case;
        peers.sort_by(|a, b| a.1.total_cmp(&b.1));
        let ratio = peers.first().map_or(String::new(), |(_, fastest)| {
            format!(
                "{:.2}x{}",
                fastest / ours,
                if fastest / ours < target { " (missed)" } else { "" }
            )
        });
        let peers: Vec<_> =
            peers.iter().map(|(peer, time)| format!("{peer} {}", duration(*time))).collect();
        let target = if target > 0.0 {
            format!("{target:.3}").trim_end_matches('0').trim_end_matches('.').to_owned() + "x"
        } else {
            String::new()
        };
        println!(
            "| {name} | {} | {} | {ratio} | {target} | {} |",
            duration(ours),
            peers.join(", "),
            notes.join("; ")
        );
        Ok(())
    }
}

impl Case<'_> {
    /// Times this library, and returns a result of `work`.
    pub fn ours<O>(&mut self, mut work: impl FnMut() -> gp_models::Result<O>) -> Result<O> {
        let mut last = None;
        self.ours = seconds(|| last = Some(black_box(work())));
        Ok(last.expect("it ran at least once")?)
    }

    /// Whether peers are being timed.
    pub fn wants_peers(&self) -> bool {
        !self.comparison.ours_only
    }

    /// Times a peer written in Rust, or another part of this library to hold it against.
    pub fn peer<O>(&mut self, name: &str, work: impl FnMut() -> O) {
        self.peers.push((name.to_owned(), seconds(work)));
    }

    /// Times the peer that `function`, as `module.name`, sets up from these keyword `arguments`.
    pub fn python(&mut self, name: &str, function: &str, arguments: &Value) -> Result<()> {
        if !self.wants_peers() {
            return Ok(());
        }
        let python = match &mut self.comparison.python {
            Some(python) => python,
            none => none.insert(Python::start()?),
        };
        let (time, note) = python.time(function, arguments)?;
        self.peers.push((name.to_owned(), time));
        self.notes.extend(note.map(|note| format!("{name}: {note}")));
        Ok(())
    }

    /// Our time, each peer's, and the notes so far, from which another row can be derived.
    pub fn measured(&self) -> (f64, Vec<(String, f64)>, Vec<String>) {
        (self.ours, self.peers.clone(), self.notes.clone())
    }

    /// Reports times that follow from another row's, such as those for each unit of its result.
    pub fn derived(&mut self, ours: f64, peers: Vec<(String, f64)>) {
        (self.ours, self.peers) = (ours, peers);
    }

    /// Adds a remark, such as the quality of a fit.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// A time to three digits, with its unit.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or((1e-9, "ns"));
    let value = seconds / unit;
    format!("{value:.*} {name}", usize::from(value < 100.0) + usize::from(value < 10.0))
}
