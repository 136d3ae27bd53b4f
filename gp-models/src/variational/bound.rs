//! One output's evidence lower bound: its value, its gradient, and its maximum over `q`.

use faer::{Mat, Par};
use gp_core::covariance::Workspace;
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::{Cholesky, Routines};
use gp_core::mean::Mean;
use gp_core::{Error, Result};

use super::Response;
use super::algebra::{self, Full, Lower, Upper, below, below_mut};
use super::sweep::{Backward, Pass, Problem, Site, Sites, Slopes, Sweep};
use super::whitened::{Iterate, Sketch, Sums, Whitened};
use crate::posterior::mirror_lower;

/// Natural-gradient steps in one search for `q`; it takes about four from a warm start.
const MOST_STEPS: usize = 200;
const SMALLEST_RATE: f64 = 1e-3;

/// The memory in which bounds are computed.
pub(super) struct Engine<K: Kernel> {
    sweep: Sweep<K>,
    pub(super) workspace: Workspace<f64>,
    /// Of the last evaluation.
    pub(super) sums: Sums,
    /// If set, it stands in for the covariance of `q` wherever the bound is linear in that.
    pub(super) sketch: Option<Sketch>,
    squares: Squares,
    /// Where a search for `q` last stood.
    previous: Option<(Iterate, Sums)>,
}

/// Matrices of the order of the inducing points.
struct Squares {
    /// `C = S Sᵀ - I` in the lower triangle, or with a sketch `G V`; see [`Self::couple`].
    coupling: Mat<f64>,
    /// `tr(C G)`
    trace: f64,
    first: Mat<f64>,
    second: Mat<f64>,
    factor: Cholesky,
}

/// One output's search for `q`. The sites barely depend on the hyperparameters, so they carry it
/// over from one setting of those to the next.
pub(super) struct Search {
    pub(super) iterate: Iterate,
    pub(super) sites: Vec<Site>,
    warm: bool,
}

impl Search {
    pub(super) fn from(q: Whitened) -> Self {
        Self { iterate: Iterate::at(q), sites: Vec::new(), warm: false }
    }
}

impl<K: Kernel> Engine<K> {
    pub(super) fn new() -> Self {
        let ([coupling, first, second], factor) =
            ([(); 3].map(|()| Mat::new()), Cholesky::default());
        let squares = Squares { coupling, trace: 0.0, first, second, factor };
        let (workspace, sums) = Default::default();
        Self { sweep: Sweep::new(), workspace, sums, sketch: None, squares, previous: None }
    }

    /// The bound at `q`. The rows are projected again if `fresh`.
    pub(super) fn evaluate<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        q: &Whitened,
        sites: &mut Vec<Site>,
        fresh: bool,
    ) -> Result<f64> {
        self.gather(problem, Sites::Expect(q), sites, fresh)?;
        let mut expected = self.sums.value;
        if problem.process.output.likelihood.gaussian_variance().is_some() {
            self.squares.couple(q, self.sketch.as_ref(), &mut self.sums.gram);
            expected -= 0.5 * self.squares.trace;
        }
        Ok(problem.scale * expected - q.kl())
    }

    /// Takes a natural-gradient step from the `q` just evaluated, as long as `rate` allows.
    pub(super) fn step(&mut self, iterate: &mut Iterate, scale: f64, rate: f64) -> Result<()> {
        let (next, _) = self.previous.get_or_insert_with(|| (iterate.clone(), Sums::default()));
        let spare = (&mut self.squares.factor, &mut self.squares.first);
        if !next.step_from(iterate, &self.sums, (scale, rate), spare) {
            return Err(Error::Overflow { quantity: "variational distribution" });
        }
        std::mem::swap(iterate, next);
        Ok(())
    }

    /// Moves `q` to the maximum of the bound, and returns that. Unless the noise is Gaussian, it
    /// stops at a step that gains less than `tolerance` a row.
    pub(super) fn maximize<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        search: &mut Search,
        tolerance: f64,
    ) -> Result<f64> {
        let Search { iterate, sites, warm } = search;
        let value = if problem.process.output.likelihood.gaussian_variance().is_some() {
            // One whole step reaches the maximum (Titsias 2009), where `tr(P S Sᵀ) = M`.
            iterate.reset();
            self.gather(problem, Sites::Expect(&iterate.q), sites, true)?;
            self.step(iterate, 1.0, 1.0)?;
            let (q, Sums { value, pull, gram, .. }) = (&iterate.q, &mut self.sums);
            self.squares.couple(q, None, gram);
            let explained = f64::dot(pull, &q.mean) + gram.diagonal().column_vector().sum();
            *value + 0.5 * explained + q.log_root_determinant()
        } else {
            let resumes = std::mem::take(warm);
            if resumes {
                iterate.reset();
                self.gather(problem, Sites::Recentre, sites, true)?;
                // If the old sites give no distribution, the search starts from the prior.
                let _ = self.step(iterate, 1.0, 1.0);
            }
            let value = self.evaluate(problem, &iterate.q, sites, !resumes)?;
            self.climb(problem, iterate, sites, value, tolerance * sites.len() as f64)?
        };
        *warm = value.is_finite();
        if !*warm {
            iterate.reset();
        }
        Error::check_computed("evidence lower bound", &[value]).map(|()| value)
    }

    /// Natural-gradient ascent from an evaluated point, halving any step that loses.
    fn climb<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        iterate: &mut Iterate,
        sites: &mut Vec<Site>,
        mut value: f64,
        tolerance: f64,
    ) -> Result<f64> {
        let (mut start, mut sums) =
            self.previous.take().unwrap_or_else(|| (iterate.clone(), Sums::default()));
        let (mut rate, mut moved) = (1.0, true);
        for _ in 0..MOST_STEPS {
            if moved {
                std::mem::swap(iterate, &mut start);
                std::mem::swap(&mut self.sums, &mut sums);
            }
            let spare = (&mut self.squares.factor, &mut self.squares.first);
            let gain = match iterate.step_from(&start, &sums, (1.0, rate), spare) {
                true => self.evaluate(problem, &iterate.q, sites, false)? - value,
                false => f64::NEG_INFINITY,
            };
            moved = gain > -tolerance;
            if moved {
                value += gain;
            }
            if moved && gain < tolerance * rate || rate < SMALLEST_RATE {
                break;
            }
            rate = if moved { (1.3 * rate).min(1.0) } else { 0.5 * rate };
        }
        if !moved {
            std::mem::swap(iterate, &mut start);
            value = self.evaluate(problem, &iterate.q, sites, false)?;
        }
        self.previous = Some((start, sums));
        Ok(value)
    }

    /// Adds the derivatives of the bound by all parameters but `q`, at the `q` just evaluated or
    /// maximised. At a maximum they are also those of the maximum.
    pub(super) fn add_gradient<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        q: &Whitened,
        sites: &mut [Site],
        mut slopes: Slopes<'_>,
    ) -> Result<()> {
        let Self { sweep, workspace, sums, sketch, squares, .. } = self;
        let sketch = sketch.as_ref();
        let (output, basis, scale) = (problem.process.output, problem.process.basis, problem.scale);
        let (noise, mut alpha) = (output.likelihood.gaussian_variance(), vec![0.0; q.mean.len()]);
        algebra::upper_times(&basis.inverse, &q.mean, &mut alpha);
        if noise.is_none() {
            squares.couple(q, sketch, &mut sums.gram);
        }
        let mut bend = (basis.inverse.as_ref(), Lower);
        if sketch.is_none() {
            mirror_lower(squares.coupling.as_mut());
            let (excess, par) =
                ((squares.coupling.as_ref(), Full), algebra::square_par(alpha.len()));
            algebra::multiply(&mut squares.first, Full, excess, bend, par);
            bend = (squares.first.as_ref(), Full);
        }

        let moves_inducing = !slopes.inducing.is_empty();
        let backward = Backward { alpha: &alpha, bend, sketch, moves_inducing };
        let update = if noise.is_some() { Sites::Expect(q) } else { Sites::Keep };
        let pass = Pass { fresh: false, sites: update, gram: false, backward: Some(backward) };
        sweep.run(problem, pass, sites, sums, Some(&mut slopes))?;

        let by_likelihood = &mut slopes.own[output.kernel.count() + output.mean.count()..];
        f64::add_scaled(by_likelihood, scale, &sums.by_likelihood);
        if let Some(noise) = noise {
            // The expectation is affine in the variance, so the rows' missing parts add up.
            let missing = noise * squares.trace;
            for (variance, weight) in [(missing, scale), (0.0, -scale)] {
                let gradient = Gradient::by_params(by_likelihood).scaled(weight);
                output.likelihood.expectation(0.0, 0.0, variance, gradient);
            }
        }
        squares.weigh_inducing(&basis.inverse, &q.mean, sketch, sums);
        let by_inducing = moves_inducing.then_some(slopes.inducing);
        let width = problem.process.input.output_width();
        let sink = Gradient::new(Some(slopes.own), by_inducing, width).scaled(scale);
        basis.covariance.pull_back_symmetric(
            &basis.points,
            squares.first.as_ref(),
            sink,
            workspace,
        );
        Ok(())
    }

    /// Adds the derivatives by `w` and by the rows of `S`, or its diagonal, after
    /// [`Self::add_gradient`]: `scale h - w` and `diag(1 / Sᵢᵢ) - (I + scale G) S`.
    pub(super) fn add_gradient_by_q(&mut self, q: &Whitened, scale: f64, gradient: &mut [f64]) {
        let (order, product) = (q.mean.len(), &mut self.squares.first);
        let (by_mean, by_root) = gradient.split_at_mut(order);
        f64::add_scaled(by_mean, scale, &self.sums.pull);
        f64::add_scaled(by_mean, -1.0, &q.mean);
        let (gram, par) = ((self.sums.gram.as_ref(), Full), algebra::square_par(order));
        algebra::multiply(product, Lower, gram, (q.root(), Lower), par);
        let slope = |i, j| -scale * product[(i, j)] - q.root[(i, j)];
        for i in 0..order {
            let place = if q.mean_field { i } else { i * order + i };
            by_root[place] += slope(i, i) + q.root[(i, i)].recip();
        }
        if !q.mean_field {
            algebra::each_below(order, |i, j| by_root[i * order + j] += slope(i, j));
        }
    }

    fn gather<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        update: Sites<'_>,
        sites: &mut Vec<Site>,
        fresh: bool,
    ) -> Result<()> {
        sites.resize(problem.z.len(), Site::default());
        let pass = Pass { fresh, sites: update, gram: true, backward: None };
        self.sweep.run(problem, pass, sites, &mut self.sums, None)
    }
}

impl Squares {
    /// Computes `coupling` and `trace` for this `q` and this `G`, which it mirrors.
    fn couple(&mut self, q: &Whitened, sketch: Option<&Sketch>, gram: &mut Mat<f64>) {
        mirror_lower(gram.as_mut());
        let Some(Sketch { draws, .. }) = sketch else {
            q.excess(&mut self.coupling);
            self.trace = algebra::trace_of_product(&self.coupling, gram);
            return;
        };
        let (left, right) = ((gram.as_ref(), Full), (draws.as_ref(), Full));
        algebra::multiply(&mut self.coupling, Full, left, right, Par::Seq);
        let seen = |k| f64::dot(draws.col_as_slice(k), self.coupling.col_as_slice(k));
        self.trace =
            (0..draws.ncols()).map(seen).sum::<f64>() - gram.diagonal().column_vector().sum();
    }

    /// Leaves in the lower triangle of `first` the weights on `k(Z, Z)`: the symmetric part of
    /// `L⁻ᵀ Φ(C G - w hᵀ) L⁻¹`, where `Φ` keeps the lower triangle and halves the diagonal
    /// (Murray 2016).
    fn weigh_inducing(
        &mut self,
        inverse: &Mat<f64>,
        mean: &[f64],
        sketch: Option<&Sketch>,
        sums: &Sums,
    ) {
        let (Self { coupling, first, second, .. }, order) = (self, mean.len());
        let (inverse, par) = (inverse.as_ref(), algebra::square_par(order));
        let (coupling, gram) = (coupling.as_ref(), sums.gram.as_ref());
        if let Some(Sketch { draws, .. }) = sketch {
            algebra::multiply(
                first,
                Lower,
                (draws.as_ref(), Full),
                (coupling.transpose(), Full),
                par,
            );
            (0..order)
                .for_each(|j| f64::add_scaled(below_mut(first, j), -1.0, below(&sums.gram, j)));
        } else {
            algebra::multiply(first, Lower, (coupling, Full), (gram, Full), par);
        }
        for (j, pull) in sums.pull.iter().enumerate() {
            f64::add_scaled(below_mut(first, j), -pull, &mean[j..]);
            first[(j, j)] *= 0.5;
        }
        algebra::multiply(second, Lower, (first.as_ref(), Lower), (inverse, Lower), par);
        algebra::multiply(first, Full, (inverse.transpose(), Upper), (second.as_ref(), Lower), par);
        let mut first = first.as_mut();
        algebra::each_below(order, |i, j| first[(i, j)] = 0.5 * (first[(i, j)] + first[(j, i)]));
    }
}
