//! What every model promises, checked through the model traits alone.

use faer::{Mat, MatRef};
use gp_core::Error;
use gp_core::linalg::product;
use gp_core::rows::Rows;

use crate::model::{
    Condition, Differentiable, Model, Observations, Persist, Predict, Predictor, Query,
};
use crate::posterior::Sampler;

/// All the checks of this module, at a few distinct points `x`. Derivatives are checked by the
/// columns listed as `continuous`, and conditioning on `new`.
#[track_caller]
pub fn check_contract<M: Differentiable + Condition + Persist>(
    model: &M,
    x: impl Rows,
    continuous: &[usize],
    new: &Observations<'_>,
) {
    check_model(model, &x);
    check_gradients(model, &x, continuous);
    check_conditioning(model, new);
    check_saving(model, &x);
}

#[track_caller]
pub(super) fn assert_close(what: &str, got: &[f64], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len(), "{what}: lengths differ");
    let size = want.iter().fold(0.0, |size, want| want.abs().max(size));
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!(
            (got - want).abs() <= tolerance * size + 1e-12,
            "{what}, entry {index}: {got}, expected {want}"
        );
    }
}

pub(super) fn owned(x: &impl Rows) -> Mat<f64> {
    x.finite("x").expect("the points are valid").view().to_owned()
}

/// Marginals, the joint posterior, samples and output subsets agree with each other, a point does
/// not depend on its company, and malformed queries are errors.
#[track_caller]
pub fn check_model(model: &dyn Model, x: impl Rows) {
    let x = owned(&x);
    let (marginals, joint) = (model.predict(&x).unwrap(), model.posterior(&x).unwrap());
    let (m, len) = (marginals.outputs(), marginals.mean().len());
    assert_eq!((joint.points(), joint.outputs()), (marginals.points(), m), "the posterior's shape");
    assert_close("the joint mean", &joint.mean().unwrap(), marginals.mean(), 1e-8);
    assert_close("the joint variance", &joint.variance().unwrap(), marginals.variance(), 1e-6);
    let noisy = model.posterior_with(&x, &Query::noisy()).unwrap();
    assert_close(
        "the noisy variance",
        &noisy.variance().unwrap(),
        marginals.noisy_variance(),
        1e-6,
    );
    assert_close("the noisy mean", &noisy.mean().unwrap(), marginals.noisy_mean(), 1e-8);
    assert!(marginals.variance().iter().all(|&variance| variance >= 0.0), "a variance is negative");

    let first = model.predict(x.subrows(0, 1)).unwrap();
    assert_close("a point alone", first.mean(), &marginals.mean()[..first.mean().len()], 1e-8);
    let last: Vec<_> = marginals.mean().iter().skip(m - 1).step_by(m).copied().collect();
    let subset = Query::latent().outputs([-1]);
    if m > 1 {
        assert_close(
            "the last output",
            model.predict_with(&x, &subset).unwrap().mean(),
            &last,
            1e-8,
        );
        assert_close(
            "the last output, jointly",
            &model.posterior_with(&x, &subset).unwrap().mean().unwrap(),
            &last,
            1e-8,
        );
    }

    if let Ok(covariance) = joint.covariance() {
        let diagonal: Vec<_> = (0..len).map(|i| covariance[(i, i)]).collect();
        assert_close("the covariance's diagonal", &diagonal, marginals.variance(), 1e-6);
        assert!(
            (&covariance - covariance.transpose()).norm_max() <= 1e-12 * covariance.norm_max(),
            "it is not symmetric"
        );
        if joint.is_gaussian() {
            // Unit base samples give the columns of a root of the covariance.
            let samples = joint
                .samples_from(Mat::<f64>::identity(joint.base_count(), joint.base_count()))
                .unwrap();
            let root =
                Mat::from_fn(samples.nrows(), len, |s, j| samples[(s, j)] - marginals.mean()[j]);
            let error = (product(root.transpose(), root.as_ref()) - &covariance).norm_max();
            assert!(
                error <= 1e-6 * covariance.norm_max() + 1e-12,
                "samples have another covariance, by {error}"
            );
        }
    }
    assert_eq!(
        joint.sample(4, Sampler::Sobol(1)).unwrap(),
        joint.sample(4, Sampler::Sobol(1)).unwrap(),
        "samples repeat"
    );
    let (low, high) = (joint.quantile(0.1).unwrap(), joint.quantile(0.9).unwrap());
    assert!(low.iter().zip(&high).all(|(low, high)| low <= high), "quantiles are out of order");

    assert_eq!(model.predict(x.subrows(0, 0)).unwrap().points(), 0, "an empty query");
    let (wide, mut spoiled) = (Mat::<f64>::zeros(1, x.ncols() + 2), x.clone());
    spoiled[(x.nrows() - 1, 0)] = f64::NAN;
    assert!(
        matches!(model.predict(&wide), Err(Error::Size { .. })) && model.posterior(&wide).is_err(),
        "a wrong width"
    );
    let named = matches!(model.predict(&spoiled), Err(Error::NotFinite { row, column: 0, .. }) if row == x.nrows() - 1);
    assert!(named && model.posterior(&spoiled).is_err(), "NaN in a query");
    assert!(
        model.predict_with(&x, &Query::latent().outputs([isize::MAX])).is_err(),
        "an output out of range"
    );
}

/// The predictor agrees with `predict`, and its gradients and the pullbacks of the joint moments
/// and of samples agree with finite differences, by the columns listed as `continuous`.
#[track_caller]
pub fn check_gradients(model: &impl Differentiable, x: impl Rows, continuous: &[usize]) {
    let x = owned(&x);
    // Five-point differences of `value`, by the chosen columns of row `i`.
    let differences = |i: usize, value: &dyn Fn(MatRef<'_, f64>) -> f64| -> Vec<f64> {
        let slope = |&j: &usize| {
            let step =
                1e-4 * (x.col(j).max().unwrap_or(0.0) - x.col(j).min().unwrap_or(0.0)).max(1e-2);
            let at = |steps: f64| {
                value(
                    Mat::from_fn(x.nrows(), x.ncols(), |r, c| {
                        x[(r, c)] + f64::from((r, c) == (i, j)) * steps * step
                    })
                    .as_ref(),
                )
            };
            (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / (12.0 * step)
        };
        continuous.iter().map(slope).collect()
    };
    let chosen = |gradient: &dyn Fn(usize) -> f64| {
        continuous.iter().map(|&j| gradient(j)).collect::<Vec<_>>()
    };

    let (marginals, mut predictor) = (model.predict(&x).unwrap(), model.predictor());
    let point: Vec<_> = x.row(0).iter().copied().collect();
    let (mut by_mean, mut by_variance) = (point.clone(), point.clone());
    for output in [0, marginals.outputs() - 1] {
        predictor.select_output(output).unwrap();
        let (plain, at) = (
            predictor.at(&point).unwrap(),
            predictor.with_gradients(&point, &mut by_mean, &mut by_variance).unwrap(),
        );
        assert_close(
            "the predictor's mean",
            &[plain.mean, at.mean],
            &[marginals.mean()[output]; 2],
            1e-8,
        );
        assert_close(
            "the predictor's variance",
            &[plain.variance, at.variance],
            &[marginals.variance()[output]; 2],
            1e-6,
        );
        let want = differences(0, &|x| model.predict(x).unwrap().mean()[output]);
        assert_close("the mean's gradient", &chosen(&|j| by_mean[j]), &want, 1e-5);
        let want = differences(0, &|x| model.predict(x).unwrap().variance()[output]);
        assert_close("the variance's gradient", &chosen(&|j| by_variance[j]), &want, 1e-4);
    }
    assert!(predictor.at(&vec![0.0; point.len() + 2]).is_err(), "a wrong width");

    let tracked = model.tracked_posterior(&x, &Query::noisy()).unwrap();
    let (len, row) = (marginals.mean().len(), x.nrows() - 1);
    let weigh = |weights: &Mat<f64>, values: Mat<f64>| {
        product(weights.transpose(), values.as_ref()).diagonal().column_vector().sum()
    };
    let noisy = |x: MatRef<'_, f64>| model.posterior_with(x, &Query::noisy()).unwrap();
    let random = |seed, rows, columns| Sampler::Normal(seed).base_samples(rows, columns).unwrap();
    let (base, weights) =
        (random(0, 3, tracked.base_count()), random(1, 3 * tracked.draws_per_base(), len));
    let got = tracked.pull_back_samples(&base, &weights).unwrap();
    let want = differences(row, &|x| weigh(&weights, noisy(x).samples_from(&base).unwrap()));
    assert_close("the pullback of samples", &chosen(&|j| got[(row, j)]), &want, 1e-4);
    if tracked.covariance().is_ok() {
        let (on_mean, on_covariance) = (random(2, len, 1), random(3, len, len));
        let got = tracked
            .pull_back_moments(on_mean.col_as_slice(0), Some(on_covariance.as_ref()))
            .unwrap();
        let want = differences(row, &|x| {
            let (posterior, weights) = (noisy(x), on_mean.col_as_slice(0));
            let by_mean: f64 = posterior
                .mean()
                .unwrap()
                .iter()
                .zip(weights)
                .map(|(mean, weight)| mean * weight)
                .sum();
            by_mean + weigh(&on_covariance, posterior.covariance().unwrap())
        });
        assert_close("the pullback of the moments", &chosen(&|j| got[(row, j)]), &want, 1e-4);
    }
}

/// Adding `new`, which has two or more rows, at once or row by row gives the same model; it differs
/// from the old one, which stays as it was; adding nothing, or failing to add, changes nothing.
#[track_caller]
pub fn check_conditioning<M: Condition>(model: &M, new: &Observations<'_>) {
    let rows = |first, len| {
        let y_var = new.y_var().map(|y_var| y_var.subrows(first, len));
        Observations::from_views(new.x().subrows(first, len), new.y().subrows(first, len), y_var)
            .unwrap()
    };
    let before = model.predict(new.x()).unwrap();
    let after = model.conditioned(new).unwrap().predict(new.x()).unwrap();
    assert_ne!(after.mean(), before.mean(), "conditioning had no effect");
    assert_eq!(model.predict(new.x()).unwrap(), before, "the old model changed");

    let mut stepwise = model.conditioned(&rows(0, 0)).unwrap();
    let wide = Mat::<f64>::zeros(new.len(), new.x().ncols() + 2);
    assert!(
        stepwise
            .absorb(&Observations::from_views(wide.as_ref(), new.y(), new.y_var()).unwrap())
            .is_err(),
        "a wrong width"
    );
    assert_close(
        "the mean after adding nothing",
        stepwise.predict(new.x()).unwrap().mean(),
        before.mean(),
        1e-12,
    );
    (0..new.len()).for_each(|row| stepwise.absorb(&rows(row, 1)).unwrap());
    let stepwise = stepwise.predict(new.x()).unwrap();
    assert_close("the mean row by row", stepwise.mean(), after.mean(), 1e-8);
    assert_close("the variance row by row", stepwise.variance(), after.variance(), 1e-6);
}

/// A saved and loaded model predicts the same and saves the same; half a file is an error; and no
/// damaged field makes loading or predicting panic.
#[track_caller]
pub fn check_saving<M: Model + Persist>(model: &M, x: impl Rows) {
    let text = model.to_json().unwrap();
    let loaded = M::from_json(&text).unwrap();
    let (got, want) = (loaded.predict(&x).unwrap(), model.predict(&x).unwrap());
    assert_close("the loaded mean", got.mean(), want.mean(), 1e-12);
    assert_close("the loaded variance", got.noisy_variance(), want.noisy_variance(), 1e-10);
    assert!(loaded.to_json().unwrap() == text, "the loaded model saves differently");
    let half: String = text.chars().take(text.len() / 2).collect();
    assert!(matches!(M::from_json(&half), Err(Error::Format { .. })), "a truncated file");
    super::doctored::check_doctored::<M>(&text, owned(&x).as_ref());
}
