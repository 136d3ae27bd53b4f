//! Conditioning, fantasies, cross-validation and acquisition functions.

mod common;

use common::{assert_close, data, outcomes, points, quick};
use gp_models::acquisition::{
    Acquisition, BatchLogExpectedImprovement, LogExpectedImprovement, Maximizer,
    UpperConfidenceBound,
};
use gp_models::faer::Mat;
use gp_models::mixture::MixtureModel;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::special::{normal_cdf, normal_pdf};
use gp_models::testing::check_fantasies;
use gp_models::transform::Perturbation;
use gp_models::{Error, Result};
use proptest::prelude::*;

/// Loading solves from scratch, with the parameters and transforms as they are.
#[track_caller]
fn assert_equals_direct_solve(gp: &Gp, query: &[Vec<f64>], tolerance: f64) {
    let direct: Gp = Gp::from_json(&gp.to_json().unwrap()).unwrap();
    let (got, want) = (gp.predict(query).unwrap(), direct.predict(query).unwrap());
    assert_close(got.mean(), want.mean(), tolerance, 0.0);
    assert_close(got.variance(), want.variance(), 1e-3 * tolerance, 1e3 * tolerance);
    assert_close(&[gp.log_likelihood()], &[direct.log_likelihood()], tolerance, tolerance);
}

proptest! {
    #![proptest_config(quick(24))]

    #[test]
    fn adding_and_removing_equal_a_direct_solve(
        n in 1..70_usize, k in 1..40_usize, d in 1..5_usize, seed: u64, known: bool, row: prop::sample::Index,
    ) {
        let ((x, y), y_var, query) = (data(n + k, d, seed), vec![0.02; n + k], points(5, d, !seed));
        let (x, y, y_var) = (&x, &y, &y_var);
        let with_rows = |rows: std::ops::Range<usize>, work: &mut dyn FnMut(&Observations<'_>)| {
            let (x, y, y_var) = (&x[rows.clone()], &y[rows.clone()], &y_var[rows]);
            let plain = Observations::new(x, y).unwrap();
            work(&if known { plain.with_variances(y_var).unwrap() } else { plain });
        };
        let mut built = None;
        with_rows(0..n, &mut |old| built = Gp::builder().build_on(old).ok());
        let mut gp = built.unwrap();
        with_rows(n..n + k, &mut |new| gp.absorb(new).unwrap());
        prop_assert_eq!(gp.observations().len(), n + k);
        assert_equals_direct_solve(&gp, &query, 1e-9);

        let row = row.index(n + k);
        gp.forget(row).unwrap();
        let left: Vec<_> = gp.observations().y().col(0).iter().copied().collect();
        prop_assert_eq!(left, [&y[..row], &y[row + 1..]].concat());
        assert_equals_direct_solve(&gp, &query, 1e-9);
    }

    #[test]
    fn a_reloaded_model_predicts_the_same(n in 1..40_usize, d in 1..5_usize, seed: u64, scale in -8..8_i32) {
        let ((x, y), query) = (data(n, d, seed), points(5, d, !seed));
        let y: Vec<_> = y.iter().map(|y| y * 10_f64.powi(scale)).collect();
        let gp = SingleTaskGp::fit(&x, &y).unwrap();
        let loaded = SingleTaskGp::from_json(&gp.to_json().unwrap()).unwrap();
        prop_assert_eq!(loaded.predict(&query).unwrap(), gp.predict(&query).unwrap());
    }
}

proptest! {
    #![proptest_config(quick(1))]

    #[test]
    fn two_thousand_single_additions_do_not_drift(seed: u64) {
        let mut x = points(2020, 3, seed);
        for i in (20..x.len()).step_by(3) {
            x[i] = x[i / 2].iter().map(|x| x + 1e-10 * (i % 2) as f64).collect();
        }
        let y = outcomes(&x, seed);
        let floor = Gp::builder().build(&x[..20], &y[..20]).unwrap();
        let mut gp = floor.with_params(|params| params.set("likelihood.noise", &[1e-4])).unwrap();
        (20..x.len()).for_each(|i| gp.observe(&x[i..=i], &y[i..=i]).unwrap());
        assert_equals_direct_solve(&gp, &points(20, 3, !seed), 1e-7);
    }
}

fn three() -> FantasyPlan {
    FantasyPlan::sampled(3, Sampler::Normal(0))
}

#[test]
fn fantasies_equal_conditioned_copies() -> Result<()> {
    let ((x, y), new, query) = (data(15, 2, 0), points(3, 2, 1), points(40, 2, 2));
    let known = || Observations::new(&x, &y)?.with_variances(&[0.02; 15]);
    let (given, sets) =
        (three().with_noise([0.01, 0.03, 0.05])?, [[1.0, 1.5, 2.0], [0.5, 0.7, 0.9]]);
    let logged = || Gp::builder().outcome_transform(OutcomeTransform::log()).standardize();
    for builder in [Gp::builder(), logged()] {
        let gp = builder.clone().build(&x, &y)?;
        check_fantasies(&gp, &new, &three(), &query, &[0, 1]);
        check_fantasies(&gp, &new, &FantasyPlan::from_outcomes(sets)?, &query, &[0, 1]);
        for noise in [Noise::default(), Noise::default().added_to_known()] {
            let gp = builder.clone().likelihood(noise).build_on(&known()?)?;
            check_fantasies(&gp, &new, &three(), &query, &[0, 1]);
            check_fantasies(&gp, &new, &given, &query, &[0, 1]);
        }
        let outcomes = gp.fantasize(&new, &three())?.outcomes();
        let samples = gp.posterior_with(&new, &Query::noisy())?.sample(3, Sampler::Normal(0))?;
        assert!((outcomes - samples).norm_max() < 1e-12);
    }
    let gp = logged().build(&x, &y)?;
    let got = gp.fantasize(&new, &FantasyPlan::from_outcomes(sets)?)?.model(1)?.predict(&query)?;
    assert_close(got.mean(), gp.condition_on(&new, sets[1])?.predict(&query)?.mean(), 1e-10, 0.0);
    Ok(())
}

#[test]
fn fantasies_take_the_options_of_a_query() -> Result<()> {
    let ((x, y), new, query) = (data(15, 2, 0), points(3, 2, 1), points(2, 2, 2));
    let two: Vec<_> = y.iter().map(|&y| [y, y * y]).collect();
    let gp = Gp::builder().multi_output().build(&x, &two)?;
    let fantasies = gp.fantasize(&new, &three())?;
    let given = Query::with_noise([[0.1, 0.2], [0.3, 0.4]])?;
    for options in [Query::noisy(), Query::with_noise([[0.1, 0.2]])?, given.outputs([1])] {
        let got = fantasies.posteriors_with(&query, &options)?.remove(2);
        let want = fantasies.model(2)?.posterior_with(&query, &options)?;
        assert_close(&got.mean()?, &want.mean()?, 1e-10, 0.0);
        assert!((got.covariance()? - want.covariance()?).norm_max() < 1e-10);
    }
    assert!(fantasies.posteriors_with(&query, &Query::with_noise([[0.1; 2]; 3])?).is_err());
    Ok(())
}

#[test]
fn given_noise_conditions_a_model_that_infers_its_own() -> Result<()> {
    let ((x, y), new) = (data(15, 2, 0), points(1, 2, 1));
    let gp = Gp::builder().build(&x, &y)?;
    let (before, plan) = (gp.predict(&new)?, FantasyPlan::from_outcomes([3.0])?.with_noise([0.5])?);
    let (mean, variance) = (before.mean()[0], before.variance()[0]);
    let (after, gain) = (gp.fantasize(&new, &plan)?.predict(&new)?, variance / (variance + 0.5));
    let want = [mean + gain * (3.0 - mean), (1.0 - gain) * variance];
    assert_close(&[after.mean[(0, 0)], after.variance[(0, 0)]], &want, 1e-12, 0.0);
    Ok(())
}

#[test]
fn fantasy_points_skip_transforms_that_are_for_queries() -> Result<()> {
    let (x, y) = data(15, 2, 0);
    let shifts = Perturbation::new([[0.0, 0.05], [0.05, 0.0]])?;
    let gp = Gp::builder().input_transform(shifts).build(&x, &y)?;
    check_fantasies(&gp, points(2, 2, 1), &three(), points(35, 2, 2), &[0, 1]);
    Ok(())
}

#[test]
fn mixtures_lists_and_masks_fantasize_part_by_part() -> Result<()> {
    let ((x, y), new, query) = (data(15, 2, 0), points(2, 2, 1), points(4, 2, 2));
    let gp = Gp::builder().build(&x, &y)?;
    let smoother = gp.with_params(|params| params.set("kernel.lengthscale", &[0.8, 1.1]))?;
    let mixture = MixtureModel::new(vec![gp.clone(), smoother.clone()])?;
    check_fantasies(&mixture, &new, &three(), &query, &[0, 1]);
    let own = mixture.fantasize(&new, &three())?.outcomes();
    assert_eq!(own.subrows(3, 3), smoother.fantasize(&new, &three())?.outcomes());

    let logged = Gp::builder().outcome_transform(OutcomeTransform::log()).build(&x, &y)?;
    let two: Vec<_> = y.iter().map(|&y| [y, y * y]).collect();
    let two = Gp::builder().multi_output().build(&x, &two)?;
    check_fantasies(&two, &new, &three(), &query, &[0, 1]);
    let split = three().with_mask(&[[true, false], [true, true]]);
    check_fantasies(two.as_list(), &new, &split, &query, &[0, 1]);
    assert!(matches!(
        two.fantasize(&new, &split)?.model(0),
        Err(Error::InvalidOption { option: "mask", .. })
    ));

    let list = ModelList::new((mixture, logged.clone(), two))?;
    let masked = three().with_mask(&[[true, false, false, false], [true, false, true, true]]);
    check_fantasies(&list, &new, &masked, &query, &[0, 1]);
    let untouched = list.fantasize(&new, &masked)?.predict(&query)?.mean[(2, 1)];
    assert_close(&[untouched], &logged.predict(&query)?.mean()[..1], 1e-12, 0.0);
    Ok(())
}

#[test]
fn tasks_kronecker_and_boxed_models_fantasize() -> Result<()> {
    let ((x, y), new, query) = (data(15, 2, 0), points(2, 2, 1), points(4, 2, 2));
    let with_task = |x: &[Vec<f64>]| -> Vec<_> {
        x.iter().enumerate().map(|(i, x)| [x[0], x[1], (i % 2) as f64]).collect()
    };
    let tasks = MultiTask::new(2).builder().build(with_task(&x), &y)?;
    let masked = three().with_mask(&[[true, false], [true, true]]);
    check_fantasies(&tasks, &new, &masked, &query, &[0, 1]);
    check_fantasies(&tasks, with_task(&new), &three(), with_task(&query), &[0, 1]);
    check_fantasies(&BoxedModel::new(tasks), &new, &masked, &query, &[0, 1]);

    let two: Vec<_> = y.iter().map(|&y| [y, y * y]).collect();
    let kronecker = KroneckerMultiTask::new().builder().build(&x, &two)?;
    check_fantasies(&kronecker, &new, &three(), &query, &[0, 1]);
    Ok(())
}

#[test]
fn fantasy_means_average_to_the_present_mean_through_transforms() -> Result<()> {
    let u = (0..12).map(|i| f64::from(i) / 11.0);
    let (x, y): (Vec<_>, Vec<_>) =
        u.map(|u| (100.0 + 50.0 * u, 1000.0 + 20.0 * (6.0 * u).sin())).unzip();
    let gp = SingleTaskGp::fit(&x, &y)?;
    assert_close(
        gp.condition_on([160.0], [1030.0])?.predict([160.0])?.mean(),
        &[1029.87],
        0.05,
        0.0,
    );
    let list = ModelList::new([gp.clone(), gp])?;
    let plan = FantasyPlan::from_base_samples([[1.0, -0.5], [-1.0, 0.5]])?;
    let means = list.fantasize_each(&[[155.0], [160.0]], &plan)?[1].predict([158.0])?.mean;
    assert!((means[(0, 0)] - means[(1, 0)]).abs() > 1.0);
    assert_close(
        &[means.col(0).sum() / 2.0, means.col(1).sum() / 2.0],
        list.predict([158.0])?.mean(),
        1e-9,
        0.0,
    );
    Ok(())
}

#[test]
fn unusual_and_invalid_fantasies() -> Result<()> {
    let ((x, y), new, query) = (data(15, 2, 0), points(2, 2, 1), points(4, 2, 2));
    let gp = Gp::builder().build(&x, &y)?;
    let none = gp.fantasize(&new[..0], &three())?;
    assert_close(
        &[none.predict(&query)?.mean[(2, 0)]],
        &gp.predict(&query)?.mean()[..1],
        1e-12,
        0.0,
    );
    assert_eq!(none.model(0)?.observations().len(), 15);
    assert_eq!(none.predict(&query[..0])?.mean.shape(), (3, 0));

    // The same point twice, without noise, pins the function there.
    let (twice, exact) = ([new[0].clone(), new[0].clone()], three().with_noise([0.0])?);
    let pinned = gp.fantasize(&twice, &exact)?;
    let at = pinned.predict(&new[..1])?;
    assert_close(
        &[at.mean[(0, 0)], at.variance[(0, 0)]],
        &[pinned.outcomes()[(0, 0)], 0.0],
        1e-6,
        0.0,
    );
    assert!(matches!(pinned.model(0), Err(Error::InvalidOption { option: "y_var", .. })));

    for plan in [
        FantasyPlan::sampled(0, Sampler::Sobol(0)),
        FantasyPlan::from_base_samples([[0.0; 3]])?,
        three().with_noise([0.1; 3])?,
        three().with_noise([-0.1])?,
        three().with_mask(&[[true]]),
        three().with_mask(&[[true; 2]; 2]),
    ] {
        assert!(gp.fantasize(&new, &plan).is_err(), "{plan:?}");
    }
    assert!(matches!(gp.fantasize([[0.0; 3]], &three()), Err(Error::Size { .. })));
    let fantasies = gp.fantasize(&new, &three())?;
    assert!(fantasies.model(3).is_err() && fantasies.predict([0.5]).is_err());
    assert!(fantasies.pull_back(&query, Mat::<f64>::zeros(3, 5), None).is_err());
    Ok(())
}

#[test]
fn held_out_groups_equal_forgetting_them() -> Result<()> {
    let (x, y) = data(24, 2, 0);
    let gp = Gp::builder().outcome_transform(OutcomeTransform::log()).standardize().fit(&x, &y)?;
    let groups: Vec<_> = (0..24).map(|i| i * i % 7).collect();
    let held_out = gp.leave_group_out(&groups)?;
    let (mut squares, mut inside) = (0.0, 0.0);
    for i in 0..24 {
        let mut rest = gp.clone();
        (0..24).rev().filter(|&j| groups[j] == groups[i]).try_for_each(|j| rest.forget(j))?;
        let want = rest.posterior_with(&x[i..=i], &Query::noisy())?;
        let got = [held_out.mean()[i], held_out.variance()[i], held_out.log_density()[i].exp()];
        assert_close(
            &got,
            &[want.mean()?[0], want.variance()?[0], want.density(&y[i..=i])?[0]],
            0.0,
            1e-7,
        );
        let level = want.cdf(&y[i..=i])?[0];
        assert_close(&[normal_cdf(held_out.standardized_residuals()[i])], &[level], 1e-8, 0.0);
        squares += (y[i] - want.mean()?[0]).powi(2);
        inside += f64::from((0.25..0.75).contains(&level));
    }
    assert_close(
        &[held_out.rmse(), held_out.coverage(0.5)?],
        &[(squares / 24.0).sqrt(), inside / 24.0],
        1e-8,
        0.0,
    );
    let (each, one) = (gp.leave_group_out(&(0..24).collect::<Vec<_>>())?, gp.leave_one_out()?);
    assert_close(
        &[each.dispersion(), each.mean_log_density()],
        &[one.dispersion(), one.mean_log_density()],
        1e-9,
        0.0,
    );
    assert!(gp.leave_group_out(&[0; 23]).is_err() && one.coverage(1.0).is_err());
    Ok(())
}

#[track_caller]
fn check_gradient(acquisition: &mut dyn Acquisition, x: &[f64]) {
    let mut gradient = x.to_vec();
    let value = acquisition.value_and_gradient(x, &mut gradient).unwrap();
    assert_eq!(value, acquisition.value(x).unwrap());
    let mut at = |j: usize, step: f64| {
        let mut x = x.to_vec();
        x[j] += step;
        acquisition.value(&x).unwrap()
    };
    let want: Vec<_> = (0..x.len()).map(|j| (at(j, 1e-7) - at(j, -1e-7)) / 2e-7).collect();
    assert_close(&gradient, &want, 1e-5, 1e-4);
}

#[test]
fn acquisitions_have_their_closed_forms_and_gradients() -> Result<()> {
    let ((x, y), at) = (data(10, 2, 0), [0.55, 0.45]);
    let gp = Gp::builder().build(&x, &y)?;
    let (mean, sd) = gp.predictor().at(&at).map(|at| (at.mean, at.variance.sqrt()))?;
    for z in [3.0, 0.0, -0.9, -1.1, -5.0] {
        let mut improvement = LogExpectedImprovement::new(&gp, mean - z * sd)?;
        let want = (sd * (normal_pdf(z) + z * normal_cdf(z))).ln();
        assert_close(&[improvement.value(&at)?], &[want], 1e-9, 0.0);
        check_gradient(&mut improvement, &at);
    }
    // Here the improvement itself underflows; it tends to σ φ(z) / z².
    let mut far = LogExpectedImprovement::new(&gp, mean + 100.0 * sd)?;
    assert_close(&[far.value(&at)?], &[(sd * normal_pdf(0.0) / 1e4).ln() - 5000.0], 1e-3, 0.0);
    check_gradient(&mut far, &at);
    let mut bound = UpperConfidenceBound::new(&gp, 4.0)?;
    assert_close(&[bound.value(&at)?], &[mean + 2.0 * sd], 1e-12, 0.0);
    check_gradient(&mut bound, &at);

    let one = BatchLogExpectedImprovement::new(&gp, &[0.0, mean], 1)?.value(&at)?;
    assert_close(&[one], &[(sd * normal_pdf(0.0)).ln()], 0.01, 0.0);
    for best in [mean, mean + 50.0 * sd] {
        let batch = BatchLogExpectedImprovement::new(&gp, &[0.0, best], 3)?;
        check_gradient(
            &mut batch.with_samples(16, Sampler::Sobol(1))?,
            &[0.55, 0.45, 0.3, 0.6, 0.7, 0.2],
        );
    }
    let certain = Deterministic::affine([1.0])?;
    assert!(
        LogExpectedImprovement::new(&certain, 5.0)?
            .value_and_gradient(&[0.0], &mut [0.0])?
            .is_finite()
    );
    assert!(
        LogExpectedImprovement::new(&gp, f64::NAN).is_err()
            && UpperConfidenceBound::new(&gp, -1.0).is_err()
    );
    assert!(BatchLogExpectedImprovement::new(&gp, &[], 2).is_err());
    assert!(BatchLogExpectedImprovement::new(&gp, &y, 0).is_err());
    Ok(())
}

#[test]
fn the_search_finds_a_peak_in_any_units() -> Result<()> {
    let (unit, _) = data(40, 2, 0);
    for (length, height) in [(1.0, 1.0), (1e6, 1e-9)] {
        let x: Vec<_> = unit.iter().map(|u| [length * u[0], u[1]]).collect();
        let y: Vec<_> =
            unit.iter().map(|u| -height * ((u[0] - 0.3).powi(2) + (u[1] - 0.6).powi(2))).collect();
        let (gp, bounds) = (SingleTaskGp::fit(&x, &y)?, [(0.0, length), (0.0, 1.0)]);
        let (search, mut mean) =
            (Maximizer::default().raw_samples(8).starts(2), UpperConfidenceBound::new(&gp, 0.0)?);
        let near = |point: &[f64], slack| {
            assert_close(&[point[0] / length, point[1]], &[0.3, 0.6], slack, 0.0)
        };
        let best = search.maximize(&mut mean, &bounds)?;
        near(&best.points[0], 0.01);
        assert_eq!(best, search.maximize(&mut mean, &bounds)?);
        let draws = search.thompson(&gp, &bounds, 2)?;
        assert_ne!(draws[0], draws[1]);
        draws.iter().for_each(|point| near(point, 0.05));
        let batch = search.maximize(&mut BatchLogExpectedImprovement::new(&gp, &y, 2)?, &bounds)?;
        let distance =
            |point: &&Vec<f64>| (1e3 * (point[0] / length - 0.3).hypot(point[1] - 0.6)) as u32;
        near(batch.points.iter().min_by_key(distance).unwrap(), 0.05);

        assert_eq!(search.maximize(&mut mean, &[bounds[0], (0.2, 0.2)])?.points[0][1], 0.2);
        for bounds in [&[][..], &bounds[..1], &[(1.0, 0.0); 2], &[(0.0, f64::INFINITY); 2]] {
            assert!(search.maximize(&mut mean, bounds).is_err());
        }
        assert!(search.starts(9).maximize(&mut mean, &bounds).is_err());
    }
    Ok(())
}
