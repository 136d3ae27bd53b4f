//! Solves with the covariance of the observed entries, by any route. Nothing here knows a kernel.
//!
//! Every route gives a posterior covariance of the form `prior - grid + linksᵀ M links`. The grid
//! term is what a complete table would explain; a link is linear in the query's covariances.
//!
//! | route | grid term | links | `M` |
//! |---|---|---|---|
//! | no gaps | yes | none | |
//! | complement, iterative | yes | `H_M· k` | `H_MM⁻¹` |
//! | observed | no | the observed entries of `k` | `-A⁻¹` |

use faer::{Mat, MatMut, MatRef};
use gp_core::linalg::{Buffer, Cholesky, Routines, Scratch, check_memory};
use gp_core::special::LN_SQRT_TAU;
use gp_core::{Error, Result, threads};

use super::complement;
use super::gaps::Gaps;
use super::iterative::{Preconditioner, Probe, System};
use super::observed::Entries;
use super::route::{Iterative, Route, Sizes};
use super::spectrum::{Slopes, Spectrum};
use super::structure::OutputPrior;
use super::tensor::{Table, multiply, view, view_mut};

/// The covariance `kernel ⊗ prior` of a table without its `missing` entries.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub(super) kernel: MatRef<'a, f64>,
    pub(super) prior: &'a OutputPrior,
    pub(super) missing: &'a [(usize, usize)],
}

#[derive(Default)]
enum Method {
    #[default]
    Complete,
    Complement(Gaps),
    Iterative {
        gaps: Gaps,
        preconditioner: Preconditioner,
        root: Option<Mat<f64>>,
    },
    Observed(Entries),
}

/// It keeps its large buffers from one factorisation to the next.
#[derive(Default)]
pub(super) struct Solver {
    method: Method,
    spectrum: Spectrum,
    factor: Cholesky,
    options: Iterative,
}

impl Solver {
    pub(super) fn factorise(
        &mut self,
        problem: Problem<'_>,
        route: Route,
        options: Iterative,
    ) -> Result<()> {
        (self.method, self.options) = (Method::Complete, options);
        if route == Route::Observed {
            self.method = Method::Observed(Entries::factorise(problem, &mut self.factor)?);
            return Ok(());
        }
        self.spectrum.decompose(problem.kernel, problem.prior)?;
        if problem.missing.is_empty() {
            return Ok(());
        }
        let gaps = Gaps::new(&self.spectrum, problem.missing);
        self.method = if route == Route::Iterative {
            let preconditioner = Preconditioner::new(&self.spectrum, &gaps)?;
            Method::Iterative { gaps, preconditioner, root: None }
        } else {
            complement::factorise(&self.spectrum, &gaps, &mut self.factor)?;
            Method::Complement(gaps)
        };
        Ok(())
    }

    /// Draws the root that [`Iterative::roots`] asks for.
    pub(super) fn draw_root(&mut self) -> Result<()> {
        let drawn = self.system().zip(self.options.roots);
        let drawn = drawn.map(|(system, columns)| system.inverse_root(columns)).transpose()?;
        if let Method::Iterative { root, .. } = &mut self.method {
            *root = drawn;
        }
        Ok(())
    }

    pub(super) fn route(&self) -> Route {
        match self.method {
            Method::Complete | Method::Complement(_) => Route::Complement,
            Method::Iterative { .. } => Route::Iterative,
            Method::Observed(_) => Route::Observed,
        }
    }

    /// The complete table's spectrum, if the route has a grid term. Its basis is then the solver's.
    pub(super) fn spectrum(&self) -> Option<&Spectrum> {
        (!matches!(self.method, Method::Observed(_))).then_some(&self.spectrum)
    }

    fn system(&self) -> Option<System<'_>> {
        let Method::Iterative { gaps, preconditioner, .. } = &self.method else { return None };
        Some(System { spectrum: &self.spectrum, gaps, preconditioner, options: &self.options })
    }

    /// The operations of one [`Self::solve`] of a table of this shape.
    pub(super) fn work(&self, (n, m): (usize, usize)) -> f64 {
        let direct = 4.0 * (n * m) as f64 * (n + m) as f64 + (self.link_count() as f64).powi(2);
        self.system().map_or(direct, System::work)
    }

    /// Replaces `table`, which is 0 in the gaps, by its solve in the solver's basis, and returns
    /// its quadratic form.
    pub(super) fn solve(&self, table: &mut Table) -> Result<f64> {
        let gaps = match &self.method {
            Method::Observed(entries) => return Ok(entries.solve(&self.factor, table)),
            Method::Complete => None,
            Method::Complement(gaps) | Method::Iterative { gaps, .. } => Some(gaps),
        };
        self.spectrum.solve(table);
        let complete = self.spectrum.misfit(table);
        let Some(gaps) = gaps else { return Ok(complete) };
        // Minus the posterior mean of the gaps: filled with it, the table has the same solve.
        let (mut filling, scratch) = (vec![0.0; gaps.len()], &mut Scratch::default());
        gaps.restrict(&table.values, &mut filling, scratch);
        match self.system() {
            Some(system) => system.solve(&mut filling, Some(complete), scratch)?,
            None => self.factor.solve(&mut filling),
        }
        gaps.lift(&self.spectrum, &filling, &mut table.spare, scratch);
        f64::add_scaled(&mut table.values, -1.0, &table.spare);
        Ok(self.spectrum.misfit(table))
    }

    /// Takes a solve from the solver's basis to the points and outputs.
    pub(super) fn rotate_back(&self, solved: &mut Table) {
        if let Some(spectrum) = self.spectrum() {
            solved.premultiply(spectrum.points.vectors.as_ref());
            spectrum.outputs.rotate_back(solved);
        }
    }

    /// [`Self::solve`], returning the log likelihood and any probes that went into it.
    pub(super) fn log_likelihood(&self, table: &mut Table) -> Result<(f64, Vec<Probe>)> {
        let (entries, grid) = (table.values.len(), self.spectrum.log_determinant);
        let (observed, exact_part) = match &self.method {
            Method::Complete => (entries, grid),
            Method::Complement(gaps) => {
                (entries - gaps.len(), grid + self.factor.log_determinant())
            }
            Method::Iterative { gaps, .. } => (entries - gaps.len(), grid),
            Method::Observed(entries) => (entries.len(), self.factor.log_determinant()),
        };
        let (misfit, estimate) = match self.system() {
            Some(system) => threads::join(|| self.solve(table), || system.log_determinant()),
            None => (self.solve(table), Ok((0.0, Vec::new()))),
        };
        let (misfit, (estimate, probes)) = (misfit?, estimate?);
        let log_likelihood =
            -0.5 * (misfit + exact_part + estimate) - observed as f64 * LN_SQRT_TAU;
        Error::check_computed("log likelihood", &[log_likelihood])?;
        Ok((log_likelihood, probes))
    }

    /// The derivatives of [`Self::log_likelihood`]. It consumes the factorisation.
    pub(super) fn slopes(
        &mut self,
        problem: Problem<'_>,
        solved: &Table,
        probes: &[Probe],
        spare: &mut Buffer<f64>,
    ) -> Slopes {
        if let Method::Observed(entries) = &self.method {
            return entries.slopes(problem, solved, &mut self.factor, spare);
        }
        let mut slopes = self.spectrum.slopes(solved);
        if let Method::Complement(gaps) = &self.method {
            complement::add_slopes(&self.spectrum, gaps, &mut self.factor, spare, &mut slopes);
        } else if let Some(system) = self.system() {
            system.add_slopes(probes, &mut slopes);
        }
        self.spectrum.slopes_back(slopes)
    }

    /// Writes covariances with the training points in the solver's basis.
    pub(super) fn rotate_points(&self, cross: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        match self.spectrum() {
            Some(spectrum) => multiply(out, spectrum.points.vectors.transpose(), cross),
            None => out.copy_from(cross),
        }
    }

    /// The pullback of [`Self::rotate_points`].
    pub(super) fn pull_back_rotation(&self, by_rotated: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        match self.spectrum() {
            Some(spectrum) => multiply(out, spectrum.points.vectors.as_ref(), by_rotated),
            None => out.copy_from(by_rotated),
        }
    }

    /// The length of a link.
    pub(super) fn link_count(&self) -> usize {
        match &self.method {
            Method::Complete => 0,
            Method::Complement(gaps) | Method::Iterative { gaps, .. } => gaps.len(),
            Method::Observed(entries) => entries.len(),
        }
    }

    /// Writes the link of one `point` with each column of `steps`, both in the solver's basis.
    pub(super) fn links(
        &self,
        point: &[f64],
        steps: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
        scratch: &mut Scratch<f64>,
    ) {
        match &self.method {
            Method::Complete => {}
            Method::Complement(gaps) | Method::Iterative { gaps, .. } => {
                gaps.links(&self.spectrum, point, steps, out, scratch);
            }
            Method::Observed(entries) => entries.links(point, steps, out),
        }
    }

    /// Adds the pullback of [`Self::links`] to `by_point`.
    pub(super) fn pull_back_links(
        &self,
        by_links: MatRef<'_, f64>,
        steps: MatRef<'_, f64>,
        by_point: &mut [f64],
        scratch: &mut Scratch<f64>,
    ) {
        match &self.method {
            Method::Complete => {}
            Method::Complement(gaps) | Method::Iterative { gaps, .. } => {
                gaps.pull_back_links(&self.spectrum, by_links, steps, by_point, scratch);
            }
            Method::Observed(entries) => entries.pull_back_links(by_links, steps, by_point),
        }
    }

    /// `links ← M links`, for a table of them.
    pub(super) fn weigh(&self, links: &mut [f64], scratch: &mut Scratch<f64>) -> Result<()> {
        let len = self.link_count();
        match (&self.method, self.system()) {
            (Method::Iterative { root: Some(root), .. }, _) => {
                scratch.with(links.len() / len * root.ncols(), |half, _| {
                    multiply(view_mut(half, root.ncols()), root.transpose(), view(links, len));
                    multiply(view_mut(links, len), root.as_ref(), view(half, root.ncols()));
                });
            }
            (_, Some(system)) if links.len() == len => system.solve(links, None, scratch)?,
            (_, Some(system)) => {
                let solve = |link| system.solve(link, None, &mut Scratch::default());
                let work = (links.len() / len) as f64 * system.work();
                let solved = threads::map_sized(work, links.chunks_mut(len), solve);
                solved.into_iter().collect::<Result<()>>()?;
            }
            (_, None) => {
                self.factor.solve_lower_matrix(view_mut(links, len));
                self.factor.solve_upper_matrix(view_mut(links, len));
                f64::scale(links, self.sign());
            }
        }
        Ok(())
    }

    /// Adds `linkᵀ M link` to `out` for each of a table of `links`, which it overwrites.
    pub(super) fn add_quadratics(
        &self,
        links: &mut [f64],
        out: &mut [f64],
        scratch: &mut Scratch<f64>,
    ) -> Result<()> {
        let len = self.link_count();
        let mut add = |left: &[f64], right: &[f64], rows: usize| {
            for ((out, left), right) in
                out.iter_mut().zip(left.chunks(rows)).zip(right.chunks(rows))
            {
                *out += self.sign() * f64::dot(left, right);
            }
        };
        match &self.method {
            Method::Iterative { root: Some(root), .. } => {
                scratch.with(links.len() / len * root.ncols(), |half, _| {
                    multiply(view_mut(half, root.ncols()), root.transpose(), view(links, len));
                    add(half, half, root.ncols());
                });
            }
            Method::Iterative { .. } => scratch.with(links.len(), |weighed, scratch| {
                weighed.copy_from_slice(links);
                self.weigh(weighed, scratch).map(|()| add(links, weighed, len))
            })?,
            _ => {
                self.factor.solve_lower_matrix(view_mut(links, len));
                add(links, links, len);
            }
        }
        Ok(())
    }

    fn sign(&self) -> f64 {
        if matches!(self.method, Method::Observed(_)) { -1.0 } else { 1.0 }
    }
}

/// Refuses at once a table whose `route` needs more memory than there is.
pub(super) fn check_fits(sizes: Sizes, route: Route, options: &Iterative) -> Result<()> {
    let [n, m, h] = [sizes.points, sizes.steps, sizes.gaps].map(|size| size as u128);
    let own = match route {
        Route::Complement => (2 * h + m) * h + complement::BATCH as u128 * n.max(m).min(h).pow(2),
        Route::Observed => 2 * (n * m - h).pow(2),
        Route::Iterative => 2 * h * (options.probes + options.roots.unwrap_or(0)) as u128,
    };
    let advice = "use fewer points, or `Route::Iterative` for a table with gaps";
    check_memory::<f64>("a Kronecker fit", 6 * n * n + 6 * n * m + own, advice)
}
