//! A prior draw plus an update in the span of the kernel at some anchor points.

use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};
use gp_core::covariance::{CovarianceOf, PointsOf, Workspace};
use gp_core::kernel::{Gradient, Inputs, Kernel, Spectral, Tile, Tiles};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Scratch, cast, check_memory, product};
use gp_core::mean::Mean;
use gp_core::random::{Rng, normal, seeded};
use gp_core::{Error, Real, Result, threads};

use super::prior::{Buffers, PriorPaths};
use super::{PathOptions, Paths, SamplePaths};
use crate::deterministic::{Evaluator, Function, Shape, Smooth, pull_back_by_points};
use crate::exact::{Gp, MultiOutputGp};

/// Points whose covariances with the anchors are held at once.
const BLOCK: usize = 96;

struct Matheron<K: Kernel, M, T: Real> {
    prior: PriorPaths,
    mean: M,
    covariance: CovarianceOf<K, T>,
    anchors: PointsOf<K, T>,
    width: usize,
    /// A row an anchor and a column a path.
    weights: Mat<T>,
}

impl Paths {
    /// The paths `prior(x) + k(x, anchors) · weights` of one output, with no transforms yet, where
    /// `prior` is a draw with this `kernel` and `mean`, which have passed their checks.
    ///
    /// `solve` receives the draws at the anchors, mean included, with a row an anchor and a column
    /// a path. It returns the weights in the same shape: `(K + noise)⁻¹ (y - prior - ε)` for
    /// training points, or `K⁻¹ (u - prior)` for inducing points with values `u`.
    pub fn matheron<K: Spectral + 'static, M: Mean + 'static, T: Real>(
        kernel: &K,
        mean: &M,
        anchors: Inputs<'_>,
        options: &PathOptions,
        solve: impl FnOnce(Mat<f64>, &mut Rng) -> Result<Mat<T>>,
    ) -> Result<Self> {
        let (n, width, mut rng) = (anchors.len(), anchors.width(), seeded(options.seed));
        if n == 0 || width == 0 {
            return Err(Error::Empty { argument: "anchors" });
        }
        let entries = n as u128 * options.count as u128;
        check_memory::<f64>("the paths' weights", entries.saturating_mul(3), "draw fewer paths")?;
        let x = Mat::from_fn(n, width, |i, j| anchors.get(i, j));
        let origin = x.row(0).iter().copied().collect();
        let spectrum = |rng: &mut Rng, frequency: &mut [f64]| kernel.add_frequency(rng, frequency);
        let prior = PriorPaths::draw(kernel.variance(), &spectrum, origin, options, &mut rng)?;

        let mut means = vec![0.0; n];
        mean.fill(anchors, &mut means)?;
        let mut draws = Mat::from_fn(n, options.count, |i, _| means[i]);
        prior.add_values(x.as_ref(), 0..options.count, draws.as_mut());
        let weights = solve(draws, &mut rng)?;
        Error::check_size("weights", "rows", n, weights.nrows())?;
        Error::check_size("weights", "columns", options.count, weights.ncols())?;

        let covariance = CovarianceOf::<K, T>::new(kernel, anchors);
        let (anchors, mean) = (covariance.points(anchors, "anchors")?, mean.clone());
        Self::new(Arc::new(Matheron::<K, M, T> {
            prior,
            mean,
            covariance,
            anchors,
            width,
            weights,
        }))
    }
}

impl<K: Spectral + 'static, M: Mean + 'static, L: Likelihood, T: Real> SamplePaths
    for Gp<K, M, L, T>
{
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        let (z, noise, jitter) = (&self.data.z, self.noise_variances(), self.jitter());
        let solve = |mut draws: Mat<f64>, rng: &mut Rng| {
            let deviations: Vec<_> = noise.iter().map(|noise| (noise + jitter).sqrt()).collect();
            for s in 0..draws.ncols() {
                for (i, draw) in draws.col_as_slice_mut(s).iter_mut().enumerate() {
                    *draw = z[i] - *draw - deviations[i] * normal(rng);
                }
            }
            let mut weights = cast::<f64, T>(draws.as_ref());
            self.factor.solve_lower_matrix(weights.as_mut());
            self.factor.solve_upper_matrix(weights.as_mut());
            Ok(weights)
        };
        Paths::matheron(self.kernel(), &self.params.mean, self.data.inputs(), options, solve)?
            .with_input_transforms(self.params.input.clone())?
            .with_outcome_transforms(self.outcome.clone())
    }
}

impl<K: Spectral + 'static, M: Mean + 'static, L: Likelihood, T: Real> SamplePaths
    for MultiOutputGp<K, M, L, T>
{
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        self.as_list().sample_paths(options)
    }
}

impl<K: Kernel, M: Mean, T: Real> Matheron<K, M, T> {
    /// Writes the values at the rows `x` to `out`, which has a column a member.
    fn fill(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        mut out: MatMut<'_, f64>,
    ) -> Result<()> {
        let (n, weights) = (self.anchors.len(), self.weights.subcols(members.start, members.len()));
        let (mut points, mut cross) = (PointsOf::<K, T>::default(), Buffer::default());
        let (mut means, workspace) = ([0.0; BLOCK], &mut Workspace::default());
        for first in (0..x.nrows()).step_by(BLOCK) {
            let len = BLOCK.min(x.nrows() - first);
            let inputs = Inputs::new(x.subrows(first, len));
            self.mean.fill(inputs, &mut means[..len])?;
            self.covariance.prepare(inputs, &mut points)?;
            let mut cross = MatMut::from_column_major_slice_mut(cross.sized(n * len), n, len);
            self.covariance.fill(&self.anchors, &points, cross.as_mut(), workspace);
            let update = product(cross.as_ref().transpose(), weights);
            for s in 0..members.len() {
                let terms = means.iter().zip(update.col_as_slice(s));
                let column = out.as_mut().get_mut(first..first + len, s).iter_mut().zip(terms);
                column.for_each(|(out, (mean, update))| *out = mean + update.widen());
            }
        }
        self.prior.add_values(x, members, out);
        Ok(())
    }
}

impl<K: Kernel, M: Mean, T: Real> Function for Matheron<K, M, T> {
    fn shape(&self) -> Shape {
        Shape { inputs: self.width, outputs: 1, members: self.weights.ncols() }
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        let each = self.prior.flops(members.len()) + 150.0 * self.anchors.len() as f64;
        let share = x.nrows().div_ceil(threads::for_work(each * x.nrows() as f64)).max(1);
        let mut values = Mat::zeros(x.nrows(), members.len());
        let (mut parts, mut rest) = (Vec::new(), values.as_mut());
        for first in (0..x.nrows()).step_by(share) {
            let (part, later) = rest.split_at_row_mut(share.min(x.nrows() - first));
            parts.push((first, part));
            rest = later;
        }
        let results = threads::map(parts, |(first, out)| {
            self.fill(x.subrows(first, out.nrows()), members.clone(), out)
        });
        results.into_iter().collect::<Result<()>>().map(|()| values)
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        pull_back_by_points(self, x, members, weights, by_x)
    }
}

struct MatheronEvaluator<'p, K: Kernel, M, T: Real> {
    paths: &'p Matheron<K, M, T>,
    buffers: Buffers,
    point: PointsOf<K, T>,
    cross: Buffer<T>,
    scratch: Scratch<T>,
}

impl<K: Kernel, M: Mean, T: Real> Smooth for Matheron<K, M, T> {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        let (buffers, point, cross, scratch) = Default::default();
        Box::new(MatheronEvaluator { paths: self, buffers, point, cross, scratch })
    }
}

impl<K: Kernel, M: Mean, T: Real> Evaluator for MatheronEvaluator<'_, K, M, T> {
    fn evaluate(
        &mut self,
        x: &[f64],
        _: usize,
        first_member: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        let Self { paths, buffers, point, cross, scratch } = self;
        let (inputs, mut mean) = (Inputs::new(MatRef::from_row_major_slice(x, 1, x.len())), [0.0]);
        paths.mean.fill(inputs, &mut mean)?;
        paths.covariance.prepare(inputs, point)?;
        paths.prior.at(x, first_member, values, gradients, buffers);

        let (tiles, n) = (&paths.covariance.tiles, paths.anchors.len());
        let tile = Tile::grid(&paths.anchors.prepared, 0..n, &point.prepared, 0..1);
        let cross = cross.sized(n);
        if gradients.is_empty() {
            tiles.fill(tile, cross, scratch);
        }
        let mut gradients = gradients.chunks_mut(x.len());
        for (member, value) in (first_member..).zip(values) {
            let weights = paths.weights.col_as_slice(member);
            *value += mean[0];
            *value += match gradients.next() {
                Some(gradient) => {
                    let mut sink = Gradient::by_inputs(gradient, x.len());
                    paths.mean.pull_back(inputs, &[1.0], sink.part(0));
                    tiles.pull_back(tile, weights, None, sink, scratch)
                }
                None => T::dot(cross, weights),
            };
        }
        Ok(())
    }
}
