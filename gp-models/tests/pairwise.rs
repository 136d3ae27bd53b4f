//! Preference learning.

mod common;

use std::fmt::Debug;

use common::{assert_close, assert_gradient, data, points};
use gp_models::Result;
use gp_models::fit::Evidence;
use gp_models::pairwise::{Preference, Verdict, comparisons_from};
use gp_models::prelude::*;
use gp_models::special::sigmoid;
use gp_models::testing::{
    HardInput, Layout, check_gradients, check_hard_inputs, check_model, check_saving,
};

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

/// `n` items of `d` columns, and `count` comparisons by their noisy outcomes.
fn judged(n: usize, d: usize, count: usize) -> (Vec<Vec<f64>>, Vec<[usize; 2]>) {
    let (x, y) = data(n, d, 0);
    let pair = |draw: &Vec<f64>| {
        let i = (draw[0] * n as f64) as usize;
        let j = (i + 1 + (draw[1] * (n - 1) as f64) as usize) % n;
        if y[i] - y[j] > 0.5 * (draw[2] - 0.5) { [i, j] } else { [j, i] }
    };
    (x, points(count, 3, 1).iter().map(pair).collect())
}

/// The logit, from its probability alone.
#[derive(Clone)]
struct OwnLogit;

impl Preference for OwnLogit {
    fn at(&self, difference: f64) -> Verdict {
        let p = sigmoid(difference);
        let slope = p * (1.0 - p);
        Verdict::from_probability(p, [slope, slope * (1.0 - 2.0 * p), slope * (1.0 - 6.0 * slope)])
    }
}

#[test]
fn curvature_slopes_equal_finite_differences() {
    for likelihood in [&Probit as &dyn Preference, &Logit] {
        for difference in [-60.0, -28.0, -7.1, -7.0, -1.0, 0.0, 2.0, 12.0] {
            let at = |step: f64| likelihood.at(difference + step);
            let want = (at(1e-3).curvature - at(-1e-3).curvature) / 2e-3;
            assert_close(&[at(0.0).curvature_slope], &[want], 1e-8, 1e-4);
        }
    }
}

#[test]
fn the_evidence_has_its_true_gradient_in_both_forms() -> Result<()> {
    for count in [7, 60] {
        let (x, pairs) = judged(15, 2, count);
        let kernel = Scale::new(Matern52::ard(2)).with_outputscale(9.0);
        // Finite differences divide the mode's error by their step.
        let builder = PairwiseGp::builder().kernel(kernel).mode_tolerance(1e-13);
        assert_gradient(&mut builder.clone().objective(&x, &pairs)?);
        let warped = builder.clone().likelihood(Logit).input_transform(Warp::new());
        assert_gradient(&mut warped.objective(&x, &pairs)?);

        let got = builder.clone().likelihood(OwnLogit).evidence(&x, &pairs)?.log_terms()?;
        let want = builder.likelihood(Logit).evidence(&x, &pairs)?.log_terms()?;
        assert_close(
            &[&[got.0], &got.2[..]].concat(),
            &[&[want.0], &want.2[..]].concat(),
            1e-9,
            0.0,
        );
    }
    Ok(())
}

#[test]
fn items_that_are_never_compared_change_nothing() -> Result<()> {
    // They also turn the solves over items into solves over comparisons.
    let ((x, pairs), query) = (judged(8, 2, 20), points(4, 2, 2));
    let few = PairwiseGp::fit(&x, &pairs)?;
    let many = few.condition_on(points(30, 2, 3), &[])?;
    assert_close(&[many.log_likelihood()], &[few.log_likelihood()], 1e-9, 0.0);
    let (got, want) = (many.predict(&query)?, few.predict(&query)?);
    assert_close(got.mean(), want.mean(), 1e-8, 0.0);
    assert_close(got.variance(), want.variance(), 1e-8, 0.0);
    assert_close(&many.utilities(), many.predict(many.items())?.mean(), 1e-8, 0.0);
    Ok(())
}

#[test]
fn models_keep_the_contract() -> Result<()> {
    let ((x, pairs), query) = (judged(20, 3, 50), points(4, 3, 2));
    let (fitted, prior) = (PairwiseGp::fit(&x, &pairs)?, PairwiseGp::builder().prior(3)?);
    for gp in [&fitted, &fitted.with_data(&x, &pairs[..6])?, &prior] {
        check_model(gp, &query);
        check_gradients(gp, &query, &[0, 1, 2]);
        check_saving(gp, &query);
    }
    let loaded = PairwiseGp::builder().build(&x, &pairs)?.with_state(&fitted.named_state())?;
    assert_eq!(loaded.predict(&query)?, fitted.predict(&query)?);
    assert!(fitted.refit(&Fit::default())?.log_posterior() >= fitted.log_posterior() - 1e-9);

    let warped = PairwiseGp::builder().normalize().input_transform(Warp::new());
    let (start, warped) = (warped.clone().build(&x, &pairs)?, warped.fit(&x, &pairs)?);
    check_saving(&warped, &query);
    assert_eq!(start.with_state(&warped.named_state())?.predict(&query)?, warped.predict(&query)?);
    let at_items = PairwiseGp::builder().kernel(Scale::new(Matern52::ard(3))).build(&x, &pairs)?;
    check_gradients(&at_items, &x[..3], &[0, 1, 2]);

    let direct = PairwiseGp::builder().raw_inputs().build(&x, &pairs)?;
    assert_eq!(prior.condition_on(&x, &pairs)?.predict(&query)?, direct.predict(&query)?);
    assert_eq!(prior.predict(&query)?.variance(), [1.0; 4]);
    Ok(())
}

#[test]
fn a_singular_covariance_needs_no_jitter() -> Result<()> {
    let (x, pairs) = judged(120, 1, 400);
    let gp = PairwiseGp::builder().merge_within(0.0, 0.0).fit(&x, &pairs)?;
    let p = gp.predict([0.05, 0.5, 0.95])?;
    assert!(gp.jitter() == 0.0 && p.mean()[1] > p.mean()[0].max(p.mean()[2]) + 2.0, "{gp}");
    assert_eq!(gp.report().failed_evaluations, 0);
    Ok(())
}

#[test]
fn many_items_are_predicted_as_their_joint_posterior_has_them() -> Result<()> {
    let (x, pairs) = judged(110, 3, 200);
    check_model(&PairwiseGp::builder().build(&x, &pairs)?, points(100, 3, 2));
    Ok(())
}

#[test]
fn hard_inputs() {
    // The other kinds hold a model to the values of its outcomes, of which this sees only the order.
    use HardInput::*;
    let kinds = [
        SingularPosterior,
        InputUnits,
        ConstantColumn,
        LongQuery,
        OtherRowsInQuery,
        SinglePrecision,
        Repeatable,
        RowOrder,
        Malformed,
    ];
    let fit = |data: &Observations<'_>| {
        let (y, rows) = (data.y(), 0..data.len());
        let pairs = rows.clone().flat_map(|i| rows.clone().map(move |j| [i, j]));
        let won: Vec<_> = pairs.filter(|&[i, j]| y[(i, 0)] > y[(j, 0)]).collect();
        data.require_data().and_then(|()| PairwiseGp::fit(data.x(), &won))
    };
    check_hard_inputs(fit, Layout::default(), &kinds);
}

#[test]
fn contradictory_comparisons() -> Result<()> {
    let cycle = PairwiseGp::fit([0.0, 0.5, 1.0], &[[0, 1], [1, 2], [2, 0]])?;
    assert_close(&cycle.utilities(), &[0.0; 3], 1e-6, 0.0);
    assert_close(
        &PairwiseGp::fit([0.0, 1.0], &[[0, 1], [1, 0]])?.utilities(),
        &[0.0; 2],
        1e-6,
        0.0,
    );
    let x = [0.0, 0.5, 0.5, 1.0];
    let f = PairwiseGp::fit(x, &[[1, 0], [3, 2]])?.utilities();
    assert!(f[0] < f[1] && f[1] == f[2] && f[2] < f[3], "{f:?}");
    assert_error(PairwiseGp::fit(x, &[[1, 0], [1, 1]]), "`comparisons` is 1 at row 1, column 1");
    assert_error(PairwiseGp::fit(x, &[[1, 0], [4, 1]]), "`comparisons` is 4 at row 1, column 0");
    Ok(())
}

#[test]
fn duplicates_merge_after_normalising_into_the_nearest_kept_row() -> Result<()> {
    let tiny = PairwiseGp::fit([0.0, 5e-11, 1e-10], &[[1, 0], [2, 1]])?;
    assert_eq!(tiny.merged_index(), [0, 1, 2]);

    let builder = PairwiseGp::builder().raw_inputs().merge_within(0.1, 0.0);
    let x = [0.0, 0.08, 0.15, 0.09, 1.0];
    let gp = builder.clone().build(x, &[[4, 1], [0, 1]])?;
    assert_eq!(gp.merged_index(), [0, 0, 1, 1, 2]);
    assert_eq!((gp.merged_items().nrows(), gp.merged_comparisons()), (3, vec![[2, 0], [0, 0]]));
    let without = builder.clone().build(x, &[[4, 1]])?;
    assert_close(&[gp.log_likelihood() - without.log_likelihood()], &[0.5_f64.ln()], 1e-12, 0.0);
    assert_eq!(gp.utilities(), without.utilities());
    assert!(builder.clone().build(x, &[[4, 1], [4, 0]])?.utilities()[4] > gp.utilities()[4]);
    let relative = builder.merge_within(0.0, 0.01).build([1.0, 1.5, 100.0, 100.5], &[])?;
    assert_eq!(relative.merged_index(), [0, 1, 2, 2]);
    Ok(())
}

#[test]
fn rankings_become_comparisons() -> Result<()> {
    let data = RankingDataset::new([0.1, 0.5, 0.9], &[[0, 1, 2]], &[[2, 1, 0]])?;
    let f = PairwiseGp::builder().fit_rankings(&data)?.utilities();
    assert!(f[2] > f[1] && f[1] > f[0], "{f:?}");
    Ok(())
}

#[test]
#[cfg(feature = "nuts")]
fn the_hyperparameters_can_be_sampled() -> Result<()> {
    let (x, pairs) = judged(10, 1, 30);
    let kernel = Scale::new(Rbf::dimension_scaled(1)).with_prior(Gamma::new(2.0, 0.2));
    let evidence = PairwiseGp::builder().kernel(kernel).evidence(&x, &pairs)?;
    let gp =
        gp_models::bayesian::Bayesian::sample(&evidence, &Nuts::default().warmup(80).samples(64))?;
    let p = gp.predict([0.05, 0.5])?;
    assert!(gp.members().len() == 4 && p.mean()[0] < p.mean()[1], "{gp}");
    Ok(())
}

#[test]
fn invalid_inputs_are_named() -> Result<()> {
    let (builder, (x, pairs)) = (PairwiseGp::builder, judged(6, 2, 9));
    assert_eq!(comparisons_from([[2.0, 0.0]])?, [[2, 0]]);
    assert_error(comparisons_from([[2.0, 0.5]]), "is 0.5 at row 0, column 1");
    assert_error(comparisons_from([[-1.0, 0.0]]), "is -1 at row 0, column 0");
    assert_error(comparisons_from([[0.0, 1.0, 2.0]]), "has 3 columns, expected 2");
    assert_error(builder().fit(&x, &[]), "`comparisons` is empty");
    assert_error(builder().fit([0.0, f64::NAN], &[[0, 1]]), "`x` is NaN at row 1");
    assert_error(builder().merge_within(-1.0, 0.0).fit(&x, &pairs), "`merge_within`");
    assert_error(builder().mode_tolerance(-1.0).fit(&x, &pairs), "`mode_tolerance`");
    assert_error(builder().standardize().fit(&x, &pairs), "`outcome_transform`");
    assert_error(
        builder().mode_iterations(1).build(&x, &pairs),
        "did not converge in 1 iterations",
    );
    let mut gp = builder().build(&x, &pairs)?;
    assert_error(gp.observe(&x[..2], &[[0, 2]]), "must be below 2");
    assert_error(gp.observe([0.0, 1.0], &[[0, 1]]), "`x` has 1 columns");
    assert_eq!(gp.comparisons(), pairs);
    Ok(())
}

#[test]
fn a_saved_model_still_loads() -> Result<()> {
    let ((x, pairs), query) = (judged(6, 2, 9), points(3, 2, 2));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/v1/pairwise.json");
    let fresh = PairwiseGp::builder().build(&x, &pairs)?;
    let loaded: PairwiseGp = PairwiseGp::load(path)?;
    assert_close(loaded.predict(&query)?.mean(), fresh.predict(&query)?.mean(), 1e-9, 0.0);
    let text = fresh.to_json()?;
    let logit = PairwiseGp::<gp_models::pairwise::PreferenceKernel, Logit>::from_json(&text);
    assert_error(logit, "the file holds a `Probit");
    let doctored = text.replace("\"comparisons\":[", "\"comparisons\":[[0,99],");
    assert_error(<PairwiseGp>::from_json(&doctored), "is 99 at row 0");
    Ok(())
}
