//! Choosing inducing points among the rows.

use faer::{Accum, Mat, MatRef};
use gp_core::covariance::Covariance;
use gp_core::kernel::{Inputs, Kernel, Tile, Tiles};
use gp_core::linalg::{Routines, Scratch, check_memory};
use gp_core::params::Named;
use gp_core::rows::{Rows, check_indices};
use gp_core::special::{mills_deficit, normal_pdf};
use gp_core::{Error, Result};

use crate::model::{Model, Predict};

/// A row whose variance given the earlier picks is below this ends a greedy allocation.
const LEAST_VARIANCE: f64 = 1e-6;

/// A rule that picks inducing points among candidate rows.
pub trait Allocator: Send + Sync {
    /// Up to `count` distinct rows of the `candidates`.
    fn allocate(&self, candidates: &mut Candidates<'_>, count: usize) -> Result<Vec<usize>>;

    /// [`Self::allocate`] among the rows `x`, which `kernel` sees as they are.
    fn choose(&self, kernel: &impl Kernel, x: impl Rows, count: usize) -> Result<Vec<usize>>
    where
        Self: Sized,
    {
        let x = x.finite("x")?;
        kernel.validate()?;
        kernel.roles(x.view().ncols())?;
        allocate(self, kernel, x.view(), Inputs::new(x.view()), count)
    }
}

/// The rows that an [`Allocator`] picks from, with their prior covariances.
pub struct Candidates<'a> {
    x: MatRef<'a, f64>,
    inputs: Inputs<'a>,
    variances: Vec<f64>,
    column: &'a mut dyn FnMut(usize, &mut [f64]),
}

/// Runs `allocator` on the rows `x`, which `kernel` sees as `inputs`.
pub(super) fn allocate<K: Kernel>(
    allocator: &dyn Allocator,
    kernel: &K,
    x: MatRef<'_, f64>,
    inputs: Inputs<'_>,
    count: usize,
) -> Result<Vec<usize>> {
    if count == 0 {
        return Err(Error::option("inducing_count", "there must be at least 1"));
    } else if x.nrows() == 0 {
        return Err(Error::Empty { argument: "x" });
    }
    let (covariance, n) = (Covariance::<_, f64>::new(kernel, inputs), x.nrows());
    let (points, mut scratch) = (covariance.points(inputs, "x")?, Scratch::default());
    let mut variances = vec![0.0; n];
    covariance.fill_diagonal(&points, &mut variances, &mut scratch);
    Error::check_computed("covariance", &variances)?;
    let column = &mut |row: usize, out: &mut [f64]| {
        let tile = Tile::grid(&points.prepared, 0..n, &points.prepared, row..row + 1);
        covariance.tiles.fill(tile, out, &mut scratch);
    };
    let rows = allocator.allocate(&mut Candidates { x, inputs, variances, column }, count)?;
    if rows.len() > count {
        return Err(Error::option("allocator", format!("it chose more than {count} rows")));
    }
    check_indices("allocator", &rows, n).map(|()| rows)
}

impl Candidates<'_> {
    /// The rows, on the user's scale.
    pub fn x(&self) -> MatRef<'_, f64> {
        self.x
    }

    /// The prior variance of each.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }

    /// Writes the prior covariance of each with one `row`.
    pub fn covariances(&mut self, row: usize, out: &mut [f64]) -> Result<()> {
        check_indices("row", &[row], self.variances.len())?;
        Error::check_size("out", "entries", self.variances.len(), out.len())?;
        (self.column)(row, out);
        Ok(())
    }

    /// A pivoted Cholesky factorisation: picks, up to `count` times, the row with the largest
    /// `quality² · variance` given the earlier picks. It stops before a row whose variance is
    /// below 1e-6. It takes `O(n count²)` time and `O(n count)` memory.
    pub fn greedy(&mut self, quality: &[f64], count: usize) -> Result<Vec<usize>> {
        let (n, count) = (self.variances.len(), count.min(self.variances.len()));
        Error::check_size("quality", "entries", n, quality.len())?;
        quality.finite("quality")?;
        if let Some(row) = quality.iter().position(|&quality| quality < 0.0) {
            return Err(Error::domain("quality", (row, 0), quality[row], "at least 0"));
        }
        check_memory::<f64>("the allocation", n as u128 * count as u128, "offer fewer rows")?;
        let best = quality.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let mut weights: Vec<_> = quality.iter().map(|quality| (quality / best).powi(2)).collect();
        let (mut left, mut factor) = (self.variances.clone(), Mat::zeros(n, count));
        let mut picks = Vec::new();
        for k in 0..count {
            let pivot =
                first_largest(weights.iter().zip(&left).map(|(weight, left)| weight * left));
            if !(left[pivot] >= LEAST_VARIANCE) {
                break;
            }
            (self.column)(pivot, factor.col_as_slice_mut(k));
            let (earlier, rest) = factor.as_mut().split_at_col_mut(k);
            let (earlier, column) = (earlier.as_ref(), rest.subcols_mut(0, 1));
            let row = earlier.row(pivot).transpose().to_owned();
            f64::matmul(column, Accum::Add, earlier, row.as_mat(), -1.0);
            let column = factor.col_as_slice_mut(k);
            f64::scale(column, left[pivot].sqrt().recip());
            left.iter_mut().zip(column).for_each(|(left, e)| *left = (*left - *e * *e).max(0.0));
            // A score of NaN is never the largest.
            weights[pivot] = f64::NAN;
            picks.push(pivot);
        }
        Ok(picks)
    }
}

fn first_largest(values: impl Iterator<Item = f64>) -> usize {
    let larger = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.enumerate().fold((0, f64::NEG_INFINITY), larger).0
}

/// Picks the rows that the earlier picks explain least (Burt et al. 2020).
#[derive(Clone, Copy, Debug, Default)]
pub struct GreedyVariance;

impl Allocator for GreedyVariance {
    fn allocate(&self, candidates: &mut Candidates<'_>, count: usize) -> Result<Vec<usize>> {
        candidates.greedy(&vec![1.0; candidates.variances.len()], count)
    }
}

/// [`Candidates::greedy`] with a function that gives the quality of each row, on the user's scale.
#[derive(Clone, Copy, Debug)]
pub struct GreedyQuality<F>(pub F);

impl<F: Fn(MatRef<'_, f64>) -> Result<Vec<f64>> + Send + Sync> Allocator for GreedyQuality<F> {
    fn allocate(&self, candidates: &mut Candidates<'_>, count: usize) -> Result<Vec<usize>> {
        candidates.greedy(&(self.0)(candidates.x())?, count)
    }
}

/// Prefers rows where a model of one output expects an improvement on its best mean among the
/// candidates (Moss et al. 2023). Choose it for Bayesian optimisation, with the points held fixed.
#[derive(Clone, Debug)]
pub struct GreedyImprovement<M> {
    model: M,
    sign: f64,
}

impl<M: Model> GreedyImprovement<M> {
    /// For seeking large outcomes of `model`.
    pub fn maximizing(model: M) -> Self {
        Self { model, sign: 1.0 }
    }

    /// For seeking small outcomes of `model`.
    pub fn minimizing(model: M) -> Self {
        Self { model, sign: -1.0 }
    }

    /// The expected improvement at each row of `x`, with variances raised to at least 1e-12.
    pub fn quality(&self, x: impl Rows) -> Result<Vec<f64>> {
        Error::check_size("model", "outputs", 1, self.model.output_count())?;
        let p = self.model.predict(x)?;
        let best = p.mean().iter().fold(f64::NEG_INFINITY, |best, mean| best.max(self.sign * mean));
        let improvement = |(mean, variance): (&f64, &f64)| {
            let deviation = variance.max(1e-12).sqrt();
            let z = (self.sign * mean - best) / deviation;
            deviation * normal_pdf(z) * mills_deficit(z)
        };
        Ok(p.mean().iter().zip(p.variance()).map(improvement).collect())
    }
}

impl<M: Model> Allocator for GreedyImprovement<M> {
    fn allocate(&self, candidates: &mut Candidates<'_>, count: usize) -> Result<Vec<usize>> {
        candidates.greedy(&self.quality(candidates.x())?, count)
    }
}

/// The rows of another allocator, and then those farthest from all picks, up to the count.
///
/// In few dimensions a smooth starting kernel is exhausted by a dozen points, with which a fit
/// could never find a shorter lengthscale.
pub(super) struct Filled<'a>(pub(super) &'a dyn Allocator);

impl Allocator for Filled<'_> {
    fn allocate(&self, candidates: &mut Candidates<'_>, count: usize) -> Result<Vec<usize>> {
        let (mut picks, x) = (self.0.allocate(candidates, count)?, candidates.inputs);
        if picks.len() >= count || picks.iter().any(|&pick| pick >= x.len()) {
            return Ok(picks);
        }
        let (mut distances, mut measured) = (vec![f64::INFINITY; x.len()], 0);
        while picks.len() < count {
            for &pick in &picks[measured..] {
                for (i, distance) in distances.iter_mut().enumerate() {
                    let squares = (0..x.width()).map(|j| (x.get(i, j) - x.get(pick, j)).powi(2));
                    *distance = distance.min(squares.sum());
                }
            }
            measured = picks.len();
            match first_largest(distances.iter().copied()) {
                farthest if distances[farthest] > 0.0 => picks.push(farthest),
                _ => break,
            }
        }
        Ok(picks)
    }
}
