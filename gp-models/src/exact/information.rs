//! The average information (Gilmour, Thompson and Cullis 1995): the mean of the observed and the
//! expected Hessian, in which the costly traces cancel. With `uᵢ = (∂A/∂θᵢ) α` it is `½ uᵢᵀ A⁻¹ uⱼ`,
//! and between parameters of the mean, with `uᵢ = ∂mean/∂θᵢ`, it is `uᵢᵀ A⁻¹ uⱼ`.

use std::ops::Range;

use faer::{Mat, MatRef};
use gp_core::Real;
use gp_core::kernel::{Gradient, Kernel};
use gp_core::likelihood::{Likelihood, Observed};
use gp_core::linalg::Cholesky;
use gp_core::mean::Mean;
use gp_core::params::{Params, Path};

use super::Gp;

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Whether scoring beats L-BFGS-B. It does if the kernel has only lengthscales, with a prior,
    /// and no more of them than there are rows. Without priors it crawls along flat ridges.
    pub(super) fn suits_scoring(&self) -> bool {
        /// With fewer, the information costs about as much as the evaluations that it saves.
        const FEWEST_ROWS: usize = 40;
        let mut priors = Vec::new();
        self.params.kernel.visit(&Path::ROOT, &mut |_, entry| {
            priors.push(entry.settings.is_length && entry.prior.is_proper());
        });
        priors == [true]
            && self.has_information()
            && self.data.len() >= self.params.count().max(FEWEST_ROWS)
    }

    fn has_information(&self) -> bool {
        !L::READS_DIAGONAL && self.params.input.count() == 0
    }

    /// The information about the parameters' natural values, in `O(n² p)` for `p` of them.
    pub(super) fn information(&self) -> Option<Mat<f64>> {
        if !self.has_information() {
            return None;
        }
        let (params, n, count) = (&self.params, self.data.len(), self.params.count());
        let stride = count.max(1).next_multiple_of(Cholesky::<T>::ROW_MULTIPLE);
        let mut slopes = vec![0.0; stride * self.factor.padded_order()];
        let alpha = &self.solution.alpha[..n];
        self.covariance.pull_back_rows(&self.points, alpha, &mut slopes[..stride * n], stride);

        let mean = params.kernel.count()..params.kernel.count() + params.mean.count();
        let all = self.data.observed(&[]);
        for (i, (slopes, alpha)) in slopes.chunks_mut(stride).zip(alpha).enumerate() {
            let (x, mut sink) = (all.x.rows(i, 1), Gradient::by_params(slopes));
            params.mean.pull_back(x, &[1.0], sink.part(mean.start));
            let row = Observed { x, first: i, known: all.known.map(|known| &known[i..=i]), ..all };
            params.likelihood.pull_back(row, &[alpha.widen()], sink.part(mean.end), &mut []);
        }
        Some(whitened_products(&self.factor, &slopes, count, mean))
    }
}

/// From `slopes`, which has the layout of [`Cholesky::solve_rows`].
fn whitened_products<T: Real>(
    factor: &Cholesky<T>,
    slopes: &[f64],
    count: usize,
    mean: Range<usize>,
) -> Mat<f64> {
    let stride = slopes.len() / factor.padded_order();
    let mut rows: Vec<T> = slopes.iter().map(|&slope| T::of(slope)).collect();
    factor.solve_rows(&mut rows, stride);
    let rows = MatRef::from_column_major_slice_with_stride(&rows, count, factor.order(), stride);
    let mut products = Mat::zeros(count, count);
    T::add_gram(products.as_mut(), rows, T::of(1.0));
    Mat::from_fn(count, count, |i, j| match (mean.contains(&i), mean.contains(&j)) {
        (true, true) => products[(i.max(j), i.min(j))].widen(),
        (false, false) => 0.5 * products[(i.max(j), i.min(j))].widen(),
        _ => 0.0,
    })
}
