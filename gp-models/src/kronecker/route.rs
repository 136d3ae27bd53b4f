//! The ways to solve a table with gaps, and the choice among them.

use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Operations below which an exact route is taken even if iterating would be cheaper.
const CHEAP_EVALUATION: f64 = 3e9;
/// The same for the one factorisation that all predictions share.
const CHEAP_FACTORISATION: f64 = 3e11;
/// The iterations expected of a solve.
const ITERATIONS: f64 = 40.0;

/// How a table of `n` points and `t` steps is solved when `h` entries are missing and `N` observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Exact: the complete table's eigendecompositions, corrected for the gaps in `O(h³)`.
    Complement,
    /// Exact: the Cholesky factor of the observed entries, in `O(N³)`.
    Observed,
    /// The same correction by preconditioned conjugate gradients, in `O(n t (n + t))` an iteration
    /// and `O(n² + t² + n t)` memory.
    Iterative,
}

/// The options of [`Route::Iterative`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Iterative {
    /// The relative residual at which a solve ends, in the preconditioner's norm; 1e-3.
    pub tolerance: f64,
    /// The iterations after which a solve fails with [`Error::NotConverged`]; 10,000.
    pub max_iterations: usize,
    /// The random vectors that estimate the log determinant and its gradient; 7.
    pub probes: usize,
    /// Seeds those vectors, which stay the same throughout a fit; 0.
    pub seed: u64,
    /// Whether predictions may iterate; true. Otherwise they take the cheaper exact route.
    pub solves: bool,
    /// Whether the log likelihood may be estimated; true. Otherwise it takes the cheaper exact route.
    pub log_determinants: bool,
    /// The columns of a random root that stands in for the gaps' posterior covariance; none.
    ///
    /// Without it each predicted variance costs a solve. With it they cost no solve, and the part
    /// that is due to the gaps has a relative error of about `√(2 / columns)`.
    pub roots: Option<usize>,
}

impl Default for Iterative {
    fn default() -> Self {
        Self {
            tolerance: 1e-3,
            max_iterations: 10_000,
            probes: 7,
            seed: 0,
            solves: true,
            log_determinants: true,
            roots: None,
        }
    }
}

impl Iterative {
    pub(super) fn check(&self) -> Result<()> {
        if !(1e-14..1.0).contains(&self.tolerance) {
            Err(Error::option("tolerance", "it must be at least 1e-14 and below 1"))
        } else if !(1..=1_000_000).contains(&self.max_iterations) {
            Err(Error::option("max_iterations", "it must be from 1 to 1,000,000"))
        } else if !(1..=10_000).contains(&self.probes) {
            Err(Error::option("probes", "there must be from 1 to 10,000"))
        } else if self.roots.is_some_and(|columns| !(1..=10_000).contains(&columns)) {
            Err(Error::option("roots", "a root has from 1 to 10,000 columns"))
        } else {
            Ok(())
        }
    }
}

/// A model's choices of how to solve.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Routing {
    pub(crate) route: Option<Route>,
    pub(crate) iterative: Iterative,
}

/// The sizes that decide a route.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) points: usize,
    pub(super) steps: usize,
    pub(super) gaps: usize,
}

impl Sizes {
    /// The cheaper exact route, with the operations of its log likelihood and gradient.
    pub(super) fn exact(self) -> (Route, f64) {
        let [n, t, h] = [self.points, self.steps, self.gaps].map(|size| size as f64);
        let observed = (n * t - h).powi(2) * (n * t - h + 200.0);
        let contractions = 4.0 * n * t * (n * n.min(h) + t * t.min(h));
        let complement = self.decompositions() + h * h * (h + 6.0 * (n + t)) + contractions;
        match observed < complement {
            true => (Route::Observed, observed),
            false => (Route::Complement, complement),
        }
    }

    /// Weighted for their low speed.
    fn decompositions(self) -> f64 {
        20.0 * ((self.points as f64).powi(3) + (self.steps as f64).powi(3))
    }

    fn iterative(self, probes: usize) -> f64 {
        let (n, t) = (self.points as f64, self.steps as f64);
        self.decompositions() + (probes + 1) as f64 * ITERATIONS * 4.0 * n * t * (n + t)
    }
}

impl Routing {
    pub(super) fn for_likelihood(&self, sizes: Sizes) -> Route {
        self.choose(sizes, self.iterative.log_determinants, CHEAP_EVALUATION)
    }

    pub(super) fn for_predictions(&self, sizes: Sizes) -> Route {
        self.choose(sizes, self.iterative.solves, CHEAP_FACTORISATION)
    }

    fn choose(&self, sizes: Sizes, may_iterate: bool, cheap: f64) -> Route {
        let (exact, cost) = sizes.exact();
        let costly = cost > cheap.max(2.0 * sizes.iterative(self.iterative.probes));
        match self.route.unwrap_or(if costly { Route::Iterative } else { exact }) {
            _ if sizes.gaps == 0 => Route::Complement,
            Route::Iterative if !may_iterate => exact,
            route => route,
        }
    }
}
