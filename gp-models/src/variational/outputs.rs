//! What goes output by output: subsets and sample paths.

use faer::Mat;
use gp_core::Result;
use gp_core::kernel::{Inputs, Kernel, Spectral};
use gp_core::mean::Mean;
use gp_core::random::{Rng, normal};

use super::{Hyperparameters, Outputs, Response, VariationalGp, algebra};
use crate::model::Subset;
use crate::paths::{PathOptions, Paths, SamplePaths};

impl<K: Kernel, M: Mean, L: Response> Subset for VariationalGp<K, M, L> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        fn pick<T: Clone>(all: &[T], outputs: &[usize]) -> Vec<T> {
            outputs.iter().map(|&output| all[output].clone()).collect()
        }
        let outcome = self.outcome.subset(outputs)?;
        let own = Outputs(pick(&self.params.outputs, outputs));
        Ok(Self {
            params: Hyperparameters { outputs: own, ..self.params.clone() },
            outcome,
            bases: pick(&self.bases, outputs),
            q: pick(&self.q, outputs),
            bounds: pick(&self.bounds, outputs),
            report: self.report.clone(),
            ..*self
        })
    }

    fn has_independent_outputs(&self) -> bool {
        true
    }
}

/// Paths of the latent function, whatever the likelihood. Each is a prior draw, moved to pass
/// through a draw of the inducing values.
impl<K: Spectral + 'static, M: Mean + 'static, L: Response> SamplePaths for VariationalGp<K, M, L> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        let draw = |output: usize| {
            let (q, factor) = (&self.q[output], &self.bases[output].factor);
            let mean = self.prior_inducing_mean(output)?;
            let solve = |mut draws: Mat<f64>, rng: &mut Rng| {
                for path in 0..draws.ncols() {
                    let column = draws.col_as_slice_mut(path);
                    for (draw, mean) in column.iter_mut().zip(&mean) {
                        *draw = mean - *draw - self.jitter.sqrt() * normal(rng);
                    }
                    factor.solve_lower(column);
                    let base: Vec<_> = mean.iter().map(|_| normal(rng)).collect();
                    algebra::add_lower_times(&q.root, &base, 1.0, column);
                    column.iter_mut().zip(&q.mean).for_each(|(entry, w)| *entry += w);
                    factor.solve_upper(column);
                }
                Ok(draws)
            };
            let (own, anchors) =
                (&self.params.outputs[output], Inputs::new(self.params.inducing()));
            Paths::matheron(&own.kernel, &own.mean, anchors, &options.for_part(output), solve)
        };
        Paths::side_by_side((0..self.q.len()).map(draw).collect::<Result<_>>()?)?
            .with_input_transforms(self.params.input.clone())?
            .with_outcome_transforms(self.outcome.clone())
    }
}
