use faer::{Mat, MatRef};
use gp_core::rows::Rows;

use super::contract::{assert_close, owned};
use crate::fantasy::{Fantasize, FantasyPlan};
use crate::model::{Differentiable, Predict};
use crate::posterior::Sampler;

/// The fantasies of `plan` at the rows `new` predict at `x` what conditioned copies of the model
/// do, and their derivatives by the `continuous` columns of both agree with finite differences.
#[track_caller]
pub fn check_fantasies<M: Fantasize + Differentiable>(
    model: &M,
    new: impl Rows,
    plan: &FantasyPlan,
    x: impl Rows,
    continuous: &[usize],
) {
    let points = [owned(&new), owned(&x)];
    let [new, x] = &points;
    let fantasies = model.fantasize(new, plan).unwrap();
    let (moments, posteriors) = (fantasies.predict(x).unwrap(), fantasies.posteriors(x).unwrap());
    for (s, posterior) in posteriors.iter().enumerate() {
        let copy = fantasies.model(s).unwrap();
        let (want, row) = (copy.predict(x).unwrap(), |all: &Mat<f64>| entries(all.subrows(s, 1)));
        assert_close("a fantasy's mean", &row(&moments.mean), want.mean(), 1e-7);
        assert_close("a fantasy's variance", &row(&moments.variance), want.variance(), 1e-6);
        assert_close("a fantasy's joint mean", &posterior.mean().unwrap(), want.mean(), 1e-7);
        if let Ok(want) = copy.posterior(x).unwrap().covariance() {
            let got = entries(posterior.covariance().unwrap().as_ref());
            assert_close("a fantasy's covariance", &got, &entries(want.as_ref()), 1e-6);
        }
    }

    let (count, len) = moments.mean.shape();
    let weights = [0, 1].map(|seed| Sampler::Normal(seed).base_samples(count, len).unwrap());
    let gradient = fantasies.pull_back(x, &weights[0], Some(weights[1].as_ref())).unwrap();
    let value = |table: usize, at: (usize, usize), step: f64| -> f64 {
        let mut points = points.clone();
        points[table][at] += step;
        let moments = model.fantasize(&points[0], plan).unwrap().predict(&points[1]).unwrap();
        let pairs = [moments.mean, moments.variance].into_iter().zip(&weights);
        let terms =
            pairs.flat_map(|(a, b)| entries(a.as_ref()).into_iter().zip(entries(b.as_ref())));
        terms.map(|(a, b)| a * b).sum()
    };
    for (table, got) in [gradient.by_new, gradient.by_query].iter().enumerate() {
        let row = got.nrows() - 1;
        let slope = |&j: &usize| {
            let step = 1e-4 * (x.col(j).max().unwrap() - x.col(j).min().unwrap()).max(1e-2);
            let at = |steps: f64| value(table, (row, j), steps * step);
            (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / (12.0 * step)
        };
        let got: Vec<_> = continuous.iter().map(|&j| got[(row, j)]).collect();
        let want: Vec<_> = continuous.iter().map(slope).collect();
        assert_close(
            ["the gradient by a new point", "the gradient by a query"][table],
            &got,
            &want,
            1e-4,
        );
    }
}

fn entries(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}
