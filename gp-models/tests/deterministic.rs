//! Deterministic models, ensembles and sample paths.

mod common;

use common::{assert_close, data, points};
use gp_models::deterministic::{Affine, FidelityCost};
use gp_models::faer::Mat;
use gp_models::kernel::Spectral;
use gp_models::mixture::MixtureModel;
use gp_models::paths::Paths;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::random::seeded;
use gp_models::rows::Rows;
use gp_models::testing::{
    HardInput, Layout, check_gradients, check_hard_inputs, check_model, check_saving,
};
use gp_models::transform::{InputTransforms, OutcomeTransforms};
use gp_models::{Error, Result};

#[track_caller]
fn check(model: &impl Differentiable) {
    let x = points(4, 2, 9);
    check_model(model, &x);
    check_gradients(model, &x, &[0, 1]);
    assert!(model.predict_with(&x, &Query::with_noise([0.1]).unwrap()).is_err());
}

#[test]
fn transforms_and_subsets_apply_in_order() -> Result<()> {
    let (x, y) = ([[0.0, 0.0], [2.0, 4.0]], [[1.0; 3]; 2]);
    let (x, y) = (x.table("x")?, y.table("y")?);
    let input = InputTransforms::learn(vec![Normalize::new().into()], x.view())?;
    let outcome =
        OutcomeTransforms::learn(vec![OutcomeTransform::log().on([2])], x.view(), y.view())?;
    let model = Deterministic::affine([[1.0, 2.0, 3.0], [4.0, 5.0, -6.0]])?
        .with_offset(&[0.1, 0.2, 0.3])?
        .with_input_transforms(input)?
        .with_outcome_transforms(outcome)?
        .subset(&[-1, 0])?;
    let p = model.predict([[1.0, 1.0]])?;
    assert_close(p.mean(), &[0.3_f64.exp(), 1.6], 1e-14, 0.0);
    assert_eq!(p.noisy_variance(), [0.0; 2]);
    check(&model);
    check_saving(&model, points(3, 2, 0));
    Ok(())
}

#[test]
fn a_saved_file_still_loads() -> Result<()> {
    let text = include_str!("saved/v1/affine.json");
    let model = Deterministic::<Affine>::from_json(text)?;
    assert_eq!(model.predict([[1.0, 1.0]])?.mean(), [6.25, 4.5]);
    assert!(Deterministic::<Affine>::from_json(&text.replace("[1,0]", "[2,0]")).is_err());
    Ok(())
}

#[test]
fn costs_have_their_defaults() -> Result<()> {
    let cost = Deterministic::fidelity_cost(2, &FidelityCost::default())?;
    assert_eq!(cost.predict([[7.0, 0.5]])?.mean(), [0.51]);
    assert_eq!(Deterministic::affine([2.0])?.predict([1.0])?.mean(), [2.01]);
    let fixed = Deterministic::fixed_cost(2, &[3.0, 4.0])?;
    assert_eq!(fixed.subset(&[1])?.predict([[7.0, 0.5]])?.mean(), [4.0]);
    check(&cost);
    check(&fixed);
    Ok(())
}

#[test]
fn derived_models_follow_their_base() -> Result<()> {
    let ((x, y), query) = (data(12, 2, 0), points(3, 2, 1));
    let gp = SingleTaskGp::fit(&x, &y)?;
    let (p, mean) = (gp.predict(&query)?, Deterministic::posterior_mean(gp.clone())?);
    assert_eq!(mean.predict(&query)?.mean(), p.mean());
    let sample = Deterministic::fixed_sample(gp, 3)?.with_deviates(&[-1.5])?.with_jitter(0.01)?;
    let want: Vec<_> =
        (0..3).map(|i| p.mean()[i] - 1.5 * (p.variance()[i] + 0.01).sqrt()).collect();
    assert_close(sample.predict(&query)?.mean(), &want, 1e-14, 0.0);
    check(&mean);
    check(&sample);
    assert!(
        sample.clone().with_deviates(&[1.0, 2.0]).is_err() && sample.with_jitter(-1.0).is_err()
    );
    Ok(())
}

#[test]
fn derived_models_and_paths_take_hard_inputs() {
    use HardInput::{ConstantColumn, ConstantOutcome, KnownNoiseOfZero, OneRow, RowOrder};
    // A function has no variance to grow away from one row.
    let mean = |data: &Observations<'_>| Deterministic::posterior_mean(Gp::builder().fit_to(data)?);
    check_hard_inputs(mean, Layout::default(), &HardInput::all_but(&[OneRow]));

    // Draws scatter around the posterior mean, which is what the first four pin down, and a seed
    // hands out its noise to the rows in their order.
    let kinds =
        HardInput::all_but(&[ConstantColumn, ConstantOutcome, KnownNoiseOfZero, OneRow, RowOrder]);
    let options = PathOptions::default().count(4).features(32);
    let paths = |data: &Observations<'_>| Gp::builder().fit_to(data)?.sample_paths(&options);
    check_hard_inputs(paths, Layout::default(), &kinds);
}

#[test]
fn an_ensemble_weighs_its_members() -> Result<()> {
    let lines = Deterministic::ensemble(1, 1, 3, |k, x| {
        Mat::from_fn(x.nrows(), 1, |i, _| k as f64 * x[(i, 0)])
    })?;
    let weighted = lines.clone().with_weights(&[1.0, 1.0, 2.0])?;
    let p = weighted.predict([2.0])?;
    assert_close(&[p.mean()[0], p.variance()[0]], &[2.5, 2.75 / 0.625], 1e-14, 0.0);
    let samples = weighted.posterior([2.0, 3.0])?.sample(256, Sampler::Sobol(0))?;
    assert_eq!(samples.row_iter().filter(|row| (row[0], row[1]) == (4.0, 6.0)).count(), 128);
    check_model(&weighted, [0.5, 2.0]);
    assert_eq!(lines.clone().with_weights(&[0.0, 3.0, 0.0])?.predict([2.0])?.variance(), [0.0]);
    for weights in [&[1.0, 1.0][..], &[1.0, -1.0, 1.0], &[0.0; 3], &[1.0, f64::NAN, 1.0]] {
        assert!(lines.clone().with_weights(weights).is_err(), "{weights:?}");
    }
    Ok(())
}

#[test]
fn a_long_query_of_an_ensemble_comes_in_blocks() -> Result<()> {
    let x: Vec<_> = (0..20_000).map(f64::from).collect();
    let lines = Deterministic::ensemble(1, 1, 33, |k, x| {
        assert!(x.nrows() < 5000);
        Mat::from_fn(x.nrows(), 1, |i, _| k as f64 * x[(i, 0)].sqrt())
    })?;
    // The numbers from 0 to 32 have mean 16 and sample variance 93.5.
    let p = lines.predict(&x)?;
    assert_close(p.mean(), &x.iter().map(|x| 16.0 * x.sqrt()).collect::<Vec<_>>(), 0.0, 1e-13);
    assert_close(p.variance(), &x.iter().map(|x| 93.5 * x).collect::<Vec<_>>(), 0.0, 1e-13);
    let undefined = lines.predict([x, vec![-1.0]].concat());
    assert!(matches!(undefined, Err(Error::NotFinite { argument: "values", row: 20_000, .. })));
    assert_eq!(lines.predict([0.0; 0])?.points(), 0);
    Ok(())
}

#[test]
fn invalid_functions_are_errors() -> Result<()> {
    assert!(matches!(Deterministic::ensemble(1, 1, 0, |_, _| [0.0]), Err(Error::Empty { .. })));
    let constant = |outputs, value: f64| Deterministic::from_fn(1, outputs, move |_| [value]);
    assert!(matches!(constant(1, 0.0)?.predict([1.0, 2.0]), Err(Error::Size { unit: "rows", .. })));
    assert!(matches!(constant(2, 0.0)?.predict([1.0]), Err(Error::Size { unit: "columns", .. })));
    assert!(matches!(constant(1, f64::NAN)?.predict([1.0]), Err(Error::NotFinite { .. })));
    assert!(Deterministic::affine([[1.0, 2.0, 3.0]])?.with_offset(&[1.0, 2.0]).is_err());
    for weights in [vec![(3, 1.0)], vec![(2, 1.0), (-1, 1.0)], vec![]] {
        assert!(
            Deterministic::fidelity_cost(3, &FidelityCost { weights, fixed_cost: 1.0 }).is_err()
        );
    }
    Ok(())
}

#[test]
fn frequencies_average_to_their_kernel() -> Result<()> {
    #[track_caller]
    fn check(kernel: impl Spectral) -> Result<()> {
        let (mut rng, draws, step) = (seeded(0), 40_000, [0.3, -0.5]);
        let mut cosine = || {
            let mut frequency = [0.0; 2];
            kernel.add_frequency(&mut rng, &mut frequency);
            (frequency[0] * step[0] + frequency[1] * step[1]).cos()
        };
        let mean = (0..draws).map(|_| cosine()).sum::<f64>() / f64::from(draws);
        let k = kernel.matrix([[0.0; 2]], [[0.0; 2], step])?;
        assert_close(&[kernel.variance()], &[k[(0, 0)]], 1e-12, 0.0);
        assert_close(&[mean], &[k[(0, 1)] / k[(0, 0)]], 0.012, 0.0);
        Ok(())
    }
    check(Rbf::ard(2))?;
    check(Matern12::isotropic())?;
    check(Matern32::ard(2))?;
    check(RationalQuadratic::ard(2))?;
    check(Periodic::ard(2).with_period(1.7))?;
    check(Periodic::isotropic().with_period(0.26).on([1]) * Rbf::ard(2))?;
    check(Scale::new(Matern52::ard(1).on([1]) * Rbf::ard(2)) + Constant::default())?;
    let terms =
        [0.2, 3.0].map(|l| Scale::new(Matern52::ard(2).with_lengthscale(l)).with_outputscale(l));
    check(SumOf::new(terms.clone()))?;
    check(ProductOf::new(terms))
}

#[test]
fn paths_have_the_posteriors_moments() -> Result<()> {
    let ((x, y), query) = (data(10, 2, 0), points(4, 2, 1));
    let gp = Gp::builder()
        .kernel(Scale::new(Matern52::ard(2)))
        .mean(LinearMean::new(2))
        .build(&x, &y)?;
    let want = gp.predict(&query)?;
    let options = PathOptions::default().count(3000);
    for (options, slack) in [(options.features(70), 0.12), (options.share_frequencies(), 0.5)] {
        let got = gp.sample_paths(&options)?.predict(&query)?;
        for i in 0..4 {
            assert_close(&[got.mean()[i]], &[want.mean()[i]], 0.1 * want.variance()[i].sqrt(), 0.0);
        }
        assert_close(got.variance(), want.variance(), 0.0, slack);
    }
    Ok(())
}

#[test]
fn paths_are_fixed_smooth_functions() -> Result<()> {
    let ((x, y), query) = (data(20, 2, 0), points(200, 2, 1));
    let builder = Gp::builder().mean(LinearMean::new(2)).outcome_transform(OutcomeTransform::log());
    let gp = builder.standardize().build(&x, &y)?;
    let options = PathOptions::default().count(3).features(300).seed(5);
    for options in [options, options.share_frequencies()] {
        let (paths, again) = (gp.sample_paths(&options)?, gp.sample_paths(&options)?);
        let values = paths.evaluate(&query)?;
        assert_eq!(values, again.evaluate(&query)?);
        assert_ne!(values, gp.sample_paths(&options.seed(6))?.evaluate(&query)?);
        let alone = paths.member(2)?.predictor().at(&query[199])?;
        assert_close(&[alone.mean, alone.variance], &[values[(2, 199)], 0.0], 1e-10, 0.0);
        check(&paths);
        check(&paths.member(1)?);
    }
    for options in
        [options.count(0), options.features(7), options.features(0), options.count(usize::MAX)]
    {
        assert!(gp.sample_paths(&options).is_err());
    }
    Ok(())
}

#[test]
fn paths_combine_over_members_and_outputs() -> Result<()> {
    let ((x, y), query) = (data(20, 2, 0), points(2, 2, 1));
    let (gp, cost) = (Gp::builder().build(&x, &y)?, Deterministic::fixed_cost(2, &[3.0, 4.0])?);
    let options = PathOptions::default().count(2).features(64);
    let second = gp.sample_paths(&options.for_part(1))?.evaluate(&query)?;

    let mixture = Paths::of_mixture([&gp, &gp], &options)?;
    assert_eq!(mixture.evaluate(&query)?.subrows(2, 2), second);
    assert_ne!(mixture.evaluate(&query)?.subrows(0, 2), second);
    let list = Paths::of_outputs([&cost as &dyn SamplePaths, &gp], &options)?;
    let last = list.member(1)?.predict(&query)?;
    assert_close(last.mean(), &[3.0, 4.0, second[(1, 0)], 3.0, 4.0, second[(1, 1)]], 1e-12, 0.0);
    let both = ModelList::new((MixtureModel::new(vec![gp.clone(); 3])?, gp.clone()))?
        .sample_paths(&options)?;
    assert_eq!(both.evaluate(&query)?.shape(), (6, 4));
    check_model(&both, &query);
    let [two, three] = [2, 3].map(|size| MixtureModel::new(vec![gp.clone(); size]).unwrap());
    let unequal = ModelList::new([two, three])?;
    assert_eq!(unequal.sample_paths(&options)?.evaluate(&query)?.shape(), (12, 4));
    assert_eq!(unequal.sample_path(0)?.evaluate(&query)?.shape(), (1, 4));
    check(&mixture);
    check(&mixture.member(3)?);
    check_model(&list, &query);
    check_gradients(&list, &query, &[0, 1]);
    assert!(Paths::side_by_side(vec![mixture, list]).is_err());
    Ok(())
}
