use faer::{Mat, MatMut, MatRef};
use gp_core::covariance::PointsOf;
use gp_core::kernel::{Component, Inputs, Kernel, OrthogonalAdditive, Rbf, Tile};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Scratch, cast, check_memory};
use gp_core::mean::Mean;
use gp_core::prior::Prior;
use gp_core::rows::Rows;
use gp_core::transform::{OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Real, Result, threads};

use crate::exact::{Gp, GpBuilder};
use crate::model::{KernelRecipe, Model};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Points whose components are solved for together.
const PANEL: usize = 96;

/// The model that [`Additive`] builds, or [`Gp::builder`] from an [`OrthogonalAdditive`] with base `B`.
pub type AdditiveGp<B = Rbf> = Gp<OrthogonalAdditive<B>>;

/// A sum of one curve for each column, and perhaps of one surface for each pair. Choose it to see
/// what each input does, or when there are many columns that hardly interact.
///
/// The kernel is an [`OrthogonalAdditive`] of RBFs, under which the split into components is unique.
/// For another base kernel, priors or quadrature, pass that kernel to [`Gp::builder`]: the model
/// has the same methods, [`Gp::effects`], [`Gp::main_effects`] and [`Gp::component_posterior`].
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<_> = (0..25).map(|i| [f64::from(i % 5), f64::from(i / 5)]).collect();
/// let y: Vec<_> = x.iter().map(|[a, b]| 3.0 * a + b.sin()).collect();
/// let gp: AdditiveGp = Additive::new().builder().fit(&x, &y)?;
///
/// // The bias, then the curve of each column: `3 a` less its average is -6 at 0 and 6 at 4.
/// let effects = gp.main_effects(&[0.0, 4.0])?;
/// assert!((effects[1].mean[0] + 6.0).abs() < 0.1 && (effects[1].mean[1] - 6.0).abs() < 0.1);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Additive {
    second_order: bool,
}

impl Additive {
    /// The model of main effects only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the interactions of all pairs of columns.
    pub fn second_order(self) -> Self {
        Self { second_order: true }
    }

    /// The builder with this kernel, and otherwise the defaults of [`Gp::builder`].
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl KernelRecipe for Additive {
    type Kernel = OrthogonalAdditive;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let kernel = OrthogonalAdditive::new(width);
        Ok(if self.second_order { kernel.second_order() } else { kernel })
    }
}

/// The posterior of one component of an additive model at some points, on the user's scale.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Effect {
    /// Which one it is.
    pub component: Component,
    /// Its mean at each point. Only the bias includes the prior mean and the outcomes' mean.
    pub mean: Vec<f64>,
    /// Its variance at each point. Components are correlated, so these do not add up.
    pub variance: Vec<f64>,
}

/// For component `a` with kernel `k_a`, the mean is `k_a(x, X) α` and the covariance is
/// `k_a(x, x') - k_a(x, X) A⁻¹ k_a(X, x')`. Outcome transforms must be affine, as standardising is.
impl<B, P0, P1, P2, M, L, T> Gp<OrthogonalAdditive<B, P0, P1, P2>, M, L, T>
where
    B: Kernel,
    P0: Prior + Clone,
    P1: Prior + Clone,
    P2: Prior + Clone,
    M: Mean,
    L: Likelihood,
    T: Real,
{
    /// Every component at the rows `x`, in the order of [`OrthogonalAdditive::components`]. Their
    /// means add up to the model's. It costs `O(n²)` for each component and point.
    pub fn effects(&self, x: impl Rows) -> Result<Vec<Effect>> {
        self.effects_of(self.kernel().components(), x.checked("x", self.input_width())?.view())
    }

    /// The bias, then each column's own curve at the values in `grid`, which are in the data's
    /// units: one list for all columns, or a table with a list for each.
    pub fn main_effects(&self, grid: impl Rows) -> Result<Vec<Effect>> {
        let (grid, width) = (grid.finite("grid")?, self.input_width());
        let grid = match grid.view() {
            grid if grid.ncols() == 1 => MatRef::from_repeated_col(grid.col(0), width),
            grid => grid,
        };
        Error::check_size("grid", "columns", width, grid.ncols())?;
        let columns = (0..self.kernel().width()).map(Component::Column);
        self.effects_of([Component::Bias].into_iter().chain(columns).collect(), grid)
            .map_err(|error| error.in_rows_of("grid", 0))
    }

    /// The joint distribution of one `component` at the rows `x`, from which to draw whole curves.
    pub fn component_posterior(
        &self,
        component: Component,
        x: impl Rows,
    ) -> Result<Posterior<'static>> {
        self.kernel().component_index(component)?;
        let x = x.checked("x", self.input_width())?;
        let site = self.site(x.view())?;
        let (q, scratch) = (site.scales.len(), &mut Scratch::default());
        check_covariance_fits(q)?;
        let (mut lower, mut whitened) = (vec![T::of(0.0); q * q], Vec::new());
        let mean = self.project_component(component, &site, &mut whitened, scratch);
        if q > 0 {
            let tile = Tile::grid(&site.points.prepared, 0..q, &site.points.prepared, 0..q);
            self.covariance.tiles.fill_component(component, tile, &mut lower, scratch);
        }
        let mut lower = MatMut::from_column_major_slice_mut(&mut lower, q, q);
        let largest = (0..q).fold(0.0, |largest, i| {
            f64::max(largest, lower[(i, i)].widen() * site.scales[i].powi(2))
        });
        let whitened = MatRef::from_column_major_slice(&whitened, self.data.len(), q);
        T::add_gram(lower.as_mut(), whitened.transpose(), T::of(-1.0));
        let lower = cast::<T, f64>(lower.as_ref());
        let covariance = Mat::from_fn(q, q, |i, j| site.scales[i] * lower[(i, j)] * site.scales[j]);
        Ok(Gaussian::new(1, mean, covariance)?.with_rounding(4.0 * T::RESOLUTION * largest).into())
    }

    fn effects_of(&self, components: Vec<Component>, x: MatRef<'_, f64>) -> Result<Vec<Effect>> {
        let (entries, n) = (components.len() as u128 * x.nrows() as u128, self.data.len() as f64);
        check_memory::<f64>("the components' moments", 2 * entries, "pass fewer rows at once")?;
        let empty = |component| Effect { component, mean: Vec::new(), variance: Vec::new() };
        let mut effects: Vec<_> = components.into_iter().map(empty).collect();
        for first in (0..x.nrows()).step_by(PANEL) {
            let rows = x.subrows(first, PANEL.min(x.nrows() - first));
            let site = self.site(rows).map_err(|error| error.in_rows_of("x", first))?;
            let flops = (effects.len() * rows.nrows()) as f64 * n * (n + 100.0);
            let share = effects.len().div_ceil(threads::for_work(flops));
            threads::map(effects.chunks_mut(share), |effects| self.extend_effects(effects, &site));
        }
        for effect in &effects {
            Error::check_computed("predicted mean", &effect.mean)?;
            Error::check_computed("predicted variance", &effect.variance)?;
        }
        Ok(effects)
    }

    fn extend_effects(
        &self,
        effects: &mut [Effect],
        site: &Site<OrthogonalAdditive<B, P0, P1, P2>, T>,
    ) {
        let (mut whitened, scratch) = (Vec::new(), &mut Scratch::default());
        let mut prior = vec![T::of(0.0); site.scales.len()];
        for Effect { component, mean, variance } in effects {
            mean.extend(self.project_component(*component, site, &mut whitened, scratch));
            let diagonal = Tile::diagonal(&site.points.prepared, 0..prior.len());
            self.covariance.tiles.fill_component(*component, diagonal, &mut prior, scratch);
            let columns = whitened.chunks(self.data.len()).zip(&prior).zip(&site.scales);
            variance.extend(columns.map(|((column, prior), scale)| {
                scale * (prior.widen() - T::dot(column, column)).clamp(0.0, f64::INFINITY) * scale
            }));
        }
    }

    fn site(&self, x: MatRef<'_, f64>) -> Result<Site<OrthogonalAdditive<B, P0, P1, P2>, T>> {
        let mut trace = Trace::default();
        self.params.input.apply(x, Phase::Prediction, &mut trace)?;
        let (baseline, scales) = baseline(&self.params.mean, &self.outcome, x, trace.inputs())?;
        Ok(Site { points: self.covariance.points(trace.inputs(), "x")?, baseline, scales })
    }

    /// Returns a component's mean on the user's scale, and writes `L⁻¹ k_a(X, x)` by columns.
    fn project_component(
        &self,
        component: Component,
        site: &Site<OrthogonalAdditive<B, P0, P1, P2>, T>,
        whitened: &mut Vec<T>,
        scratch: &mut Scratch<T>,
    ) -> Vec<f64> {
        let (n, q) = (self.data.len(), site.scales.len());
        whitened.resize(n * q, T::of(0.0));
        for (first, out) in (0..).step_by(PANEL).zip(whitened.chunks_mut(n * PANEL)) {
            let columns = first..first + out.len() / n;
            let tile = Tile::grid(&self.points.prepared, 0..n, &site.points.prepared, columns);
            self.covariance.tiles.fill_component(component, tile, out, scratch);
        }
        self.factor.solve_lower_matrix(MatMut::from_column_major_slice_mut(whitened, n, q));
        let mean = |(i, column)| {
            let baseline = if component == Component::Bias { site.baseline[i] } else { 0.0 };
            baseline + site.scales[i] * T::dot(column, &self.solution.whitened)
        };
        whitened.chunks(n).enumerate().map(mean).collect()
    }
}

/// Query points, with what takes their components to the user's scale.
struct Site<K: Kernel, T: Real> {
    points: PointsOf<K, T>,
    /// The prior mean, on the user's scale.
    baseline: Vec<f64>,
    scales: Vec<f64>,
}

/// The prior mean on the user's scale and the outcomes' scale at `inputs`, the image of `x`.
fn baseline(
    mean: &impl Mean,
    outcome: &OutcomeTransforms,
    x: MatRef<'_, f64>,
    inputs: Inputs<'_>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (maps, mut prior) = (outcome.maps(x)?, vec![0.0; inputs.len()]);
    if !maps.iter().all(|map| map.is_affine()) {
        let problem = "components add up on the user's scale only if it is affine";
        return Err(Error::option("outcome_transform", problem));
    }
    mean.fill(inputs, &mut prior)?;
    let undo = |(i, &z): (usize, &f64)| {
        let [value, scale, _] = maps[i * maps.len() / prior.len()].backward(z);
        (value, scale)
    };
    Ok(prior.iter().enumerate().map(undo).unzip())
}
