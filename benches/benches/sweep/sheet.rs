//! The table of times, and the limit that each is held against.

use anyhow::Result;
use benches::{duration, seconds_within};
use gp_models::Real;
use gp_models::faer::{Accum, Mat};

/// Seconds for each operation.
const BUDGET: f64 = 0.02;
/// Shorter times are mostly the fixed cost of a call, which no arithmetic accounts for.
const SHORTEST_RANKED: f64 = 100e-6;

/// The textbook cost of a model, in floating-point operations.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// The order of its factor.
    pub(crate) order: f64,
    /// Its rows, which are more than that if it is sparse.
    pub(crate) rows: f64,
    /// Whether it is an eigendecomposition, which takes twelve times a Cholesky factor's work and
    /// has no update.
    pub(crate) spectral: bool,
    /// The cost of one covariance.
    pub(crate) entry: f64,
    /// Its independent factors.
    pub(crate) members: f64,
    pub(crate) single_precision: bool,
}

impl Cost {
    pub(crate) fn build(self) -> f64 {
        let Self { order, rows, entry, members, .. } = self;
        let factor = order.powi(3) * if self.spectral { 4.0 } else { 1.0 / 3.0 };
        let sparse = if rows > order { rows * order * (2.0 * order + entry) } else { 0.0 };
        members * (factor + sparse + order * order * entry / 2.0)
    }

    pub(crate) fn evaluation(self) -> f64 {
        3.0 * Self { members: 1.0, spectral: false, ..self }.build()
    }

    pub(crate) fn conditioning(self) -> f64 {
        if self.spectral { self.build() } else { 2.0 * self.whitening(1) }
    }

    /// Of the covariances of some `points` with the data, and their triangular solves.
    pub(crate) fn whitening(self, points: usize) -> f64 {
        self.members * points as f64 * self.order * (self.order + self.entry)
    }
}

pub(crate) struct Sheet {
    filters: Vec<String>,
    /// Operations a second in `f64` and in `f32`.
    rates: [f64; 2],
    /// The share of the limit that each operation reached.
    ranked: Vec<(f64, String)>,
}

pub(crate) struct Row {
    rate: f64,
    /// Each operation with its seconds, and those of its arithmetic alone.
    cells: Vec<(&'static str, f64, f64)>,
}

fn gemm_rate<T: Real>() -> f64 {
    const ORDER: usize = 768;
    let (a, mut out) = (Mat::full(ORDER, ORDER, T::of(0.5)), Mat::zeros(ORDER, ORDER));
    let product = || T::matmul(out.as_mut(), Accum::Replace, a.as_ref(), a.as_ref(), T::of(1.0));
    2.0 * (ORDER as f64).powi(3) / benches::seconds(product)
}

impl Sheet {
    pub(crate) fn from_arguments() -> Self {
        let filters = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
        let rates = [gemm_rate::<f64>(), gemm_rate::<f32>()];
        println!("GEMM: {:.0} GFLOP/s in f64, {:.0} in f32\n", rates[0] / 1e9, rates[1] / 1e9);
        Self { filters, rates, ranked: Vec::new() }
    }

    /// Measures and prints a row, if it is wanted.
    pub(crate) fn row(
        &mut self,
        label: &str,
        cost: Cost,
        measure: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        if !self.filters.is_empty() && !self.filters.iter().any(|filter| label.contains(filter)) {
            return Ok(());
        }
        let mut row = Row { rate: self.rates[usize::from(cost.single_precision)], cells: vec![] };
        measure(&mut row).map_err(|error| error.context(label.to_owned()))?;
        let mut cells = Vec::new();
        for (operation, seconds, limit) in row.cells {
            let mut cell = format!("{operation} {}", duration(seconds));
            if limit > 0.0 {
                cell += &format!(" ({:.1}%)", 100.0 * limit / seconds);
                let ranked = (seconds >= SHORTEST_RANKED).then(|| format!("{label}: {cell}"));
                self.ranked.extend(ranked.map(|text| (limit / seconds, text)));
            }
            cells.push(cell);
        }
        println!("{label}: {}", cells.join(", "));
        Ok(())
    }

    pub(crate) fn print_worst(&mut self) {
        self.ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        println!("\nFarthest from the limit, of {}:", self.ranked.len());
        self.ranked.iter().take(30).for_each(|(_, text)| println!("{text}"));
    }
}

impl Row {
    /// Times `work`, whose arithmetic is `flops`, and returns a result of it.
    pub(crate) fn time<O>(
        &mut self,
        operation: &'static str,
        flops: f64,
        mut work: impl FnMut() -> gp_models::Result<O>,
    ) -> Result<O> {
        let mut last = None;
        let mut call = || last = Some(std::hint::black_box(work()));
        self.record(operation, flops, seconds_within(BUDGET, &mut call as &mut dyn FnMut()));
        last.expect("it ran").map_err(|error| anyhow::Error::from(error).context(operation))
    }

    pub(crate) fn record(&mut self, operation: &'static str, flops: f64, seconds: f64) {
        self.cells.push((operation, seconds, flops / self.rate));
    }
}
