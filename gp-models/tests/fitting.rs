//! Parameters, objectives, optimisers, means, noise and saving on the exact engine.

mod common;

use std::ops::ControlFlow;
use std::time::Duration;

use common::{assert_close, assert_gradient, data, points};
use gp_models::fit::{Evidence, Termination};
use gp_models::params::Lift;
use gp_models::prelude::*;
use gp_models::prior::{AnyPrior, Prior};
use gp_models::random::{Rng, normal, seeded};
use gp_models::typenum::{U2, U3};
use gp_models::{Error, Result};
use proptest::proptest;

#[derive(Clone, Params)]
#[params(values)]
struct Decay {
    height: Param<Gamma>,
    #[param(rename = "speed")]
    rate: Param,
    #[param(skip)]
    column: usize,
}

impl MeanFunction for Decay {
    fn at<S: Scalar>(x: impl Point<S>, p: DecayValues<S>) -> S {
        p.height * (-p.rate * x.get(p.column)).exp()
    }
}

static_assertions::assert_type_eq_all!(<Decay as Lift>::Count, U2);

fn decay() -> Decay {
    Decay {
        height: Param::positive(2.0).with_prior(Gamma::new(2.0, 1.0)),
        rate: Param::real(0.5),
        column: 1,
    }
}

#[derive(Params)]
struct Nested<A> {
    first: A,
    rest: Vec<Decay>,
    #[param(flatten)]
    extra: Option<Decay>,
}

#[test]
fn the_derive_names_gets_sets_and_freezes() -> Result<()> {
    let mut nested = Nested { first: Rbf::ard(2), rest: vec![decay()], extra: Some(decay()) };
    let names = [
        "first.lengthscale[0]",
        "first.lengthscale[1]",
        "rest.0.height",
        "rest.0.speed",
        "height",
        "speed",
    ];
    assert_eq!(nested.names(), names);
    assert_close(&[nested.log_prior()], &[2.0 * (2_f64.ln() - 2.0)], 1e-14, 0.0);

    nested.set("first.lengthscale", &[3.0])?;
    nested.set("first.lengthscale[1]", &[4.0])?;
    assert!(matches!(
        nested.set("first.lengthscale", &[1.0, -1.0]),
        Err(Error::InvalidParameter { .. })
    ));
    assert!(matches!(nested.set("first.length", &[1.0]), Err(Error::UnknownParameter { .. })));
    assert!(nested.get("first.lengthscale[2]").is_err());
    assert_eq!(nested.get("first")?, [3.0, 4.0]);
    nested.set_bounds("first.lengthscale", 0.1, 3.5)?;
    assert_eq!(nested.get("first")?, [3.0, 3.5]);

    let (x, y) = data(20, 2, 0);
    nested.freeze("first.lengthscale[0]")?;
    let builder = Gp::builder().kernel(nested.first).normalize();
    let objective = builder.clone().objective(&x, &y)?;
    assert_eq!(objective.names(), ["kernel.lengthscale[1]", "mean.constant", "likelihood.noise"]);
    assert_eq!(objective.bounds()[0], (0.1_f64.ln(), 3.5_f64.ln()));
    assert_eq!(builder.fit(&x, &y)?.kernel().lengthscale.values()[0], 3.0);
    Ok(())
}

#[test]
fn colliding_names_and_bad_parameters_are_errors() {
    #[derive(Params)]
    struct Twins {
        #[param(flatten)]
        a: Decay,
        #[param(flatten)]
        b: Decay,
    }
    assert!(
        Twins { a: decay(), b: decay() }.validate().unwrap_err().to_string().contains("`height`")
    );
    let (x, y) = data(5, 2, 0);
    let error = |kernel: Rbf<AnyPrior>| {
        Gp::builder().kernel(kernel).normalize().fit(&x, &y).unwrap_err().to_string()
    };
    assert!(error(Rbf::ard(3).with_prior(AnyPrior::None)).contains("3 entries for 2 columns"));
    assert!(
        error(Rbf::ard(2).with_lengthscale(f64::NAN).with_prior(AnyPrior::None))
            .contains("kernel.lengthscale[0]")
    );
    assert!(error(Rbf::ard(2).with_prior(Gamma::new(-1.0, 1.0).into())).contains("concentration"));
    assert!(
        error(Rbf::ard(2).with_prior(Uniform::new(-2.0, -1.0).into())).contains("prior is zero")
    );
    assert!(Gp::builder().kernel(Rbf::isotropic().on([0, 2])).fit(&x, &y).is_err());
}

#[test]
fn a_length_is_never_read_silently_in_normalised_units() {
    let (x, y) = data(10, 1, 0);
    let builder = Gp::builder().kernel(Periodic::isotropic().with_period(1.0));
    let error = builder.clone().fit(&x, &y).unwrap_err();
    assert!(matches!(&error, Error::AmbiguousUnits { name } if name == "kernel.period_length"));
    assert!(
        builder
            .raw_inputs()
            .fit(&x, &y)
            .unwrap()
            .to_string()
            .contains("lengths are in the data's units")
    );
    let error =
        Gp::builder().mean(FunctionMean::new(decay())).raw_inputs().fit(&x, &y).unwrap_err();
    assert!(matches!(error, Error::AmbiguousUnits { .. }));
}

#[test]
fn samples_of_each_prior_have_its_mean() {
    let priors: [(AnyPrior, f64); 7] = [
        (Normal::new(1.0, 2.0).into(), 1.0),
        (LogNormal::new(0.0, 0.5).into(), 0.125_f64.exp()),
        (Gamma::new(3.0, 6.0).into(), 0.5),
        (HalfNormal::new(2.0).into(), 2.0 * std::f64::consts::FRAC_2_PI.sqrt()),
        (Beta::new(2.0, 6.0).into(), 0.25),
        (Uniform::new(1.0, 2.0).into(), 1.5),
        (SmoothedBox::new(1.0, 2.0, 0.5).into(), 1.5),
    ];
    let rng = &mut seeded(0);
    for (prior, mean) in priors {
        assert_close(
            &[(0..40_000).filter_map(|_| prior.sample(rng)).sum::<f64>() / 4e4],
            &[mean],
            0.0,
            0.04,
        );
    }
    let below_scale = (0..40_000).filter(|_| HalfCauchy::new(3.0).sample(rng) < Some(3.0)).count();
    assert_close(&[below_scale as f64 / 4e4], &[0.5], 0.01, 0.0);
    assert_eq!(Gamma::new(3.0, 6.0).log_density_and_slope(-1.0), (f64::NEG_INFINITY, 0.0));
}

proptest! {
    #![proptest_config(common::quick(12))]

    #[test]
    fn gradients_equal_finite_differences(n in 2..90_usize, seed in 0..1000_u64) {
        let (x, y) = data(n, 3, seed);
        let kernel = Scale::new(Matern52::fixed::<U3>().with_prior(Gamma::new(3.0, 6.0)) * Periodic::ard(3));
        assert_gradient(&mut Gp::builder().kernel(kernel).mean(LinearMean::new(3)).normalize().objective(&x, &y)?);
        assert_gradient(&mut Gp::builder().mean(FunctionMean::new(decay())).raw_inputs().raw_outcomes().objective(&x, &y)?);
        assert_gradient(&mut Nubo::builder().objective(&x, &y)?);
    }
}

#[test]
fn large_and_wide_objectives_have_the_right_gradient() -> Result<()> {
    // Threads with faer's factorisations, then GEMM tiles with every row repeated.
    let (x, y) = data(620, 2, 0);
    assert_gradient(&mut Gp::builder().objective(&x, &y)?);
    let (x, y) = data(20, 100, 0);
    let (x, y) = ([&x[..], &x].concat(), y.repeat(2));
    let builder = Gp::builder().kernel(Matern12::ard(100).with_lengthscale(3.0)).normalize();
    let (mut double, mut single) =
        (builder.clone().objective(&x, &y)?, builder.precision::<f32>().objective(&x, &y)?);
    assert_gradient(&mut double);
    let (theta, mut want, mut got) = (double.start(), double.start(), double.start());
    double.value_and_gradient(&theta, &mut want)?;
    single.value_and_gradient(&theta, &mut got)?;
    assert_close(&got, &want, 1e-5, 1e-3);
    Ok(())
}

#[test]
fn a_mean_function_has_input_gradients() -> Result<()> {
    let (x, y) = data(15, 2, 0);
    let gp =
        Gp::builder().mean(FunctionMean::new(decay())).raw_inputs().raw_outcomes().fit(&x, &y)?;
    gp_models::testing::check_gradients(&gp, points(3, 2, 1), &[0, 1]);
    Ok(())
}

#[test]
fn inferred_noise_can_add_to_known() -> Result<()> {
    let ((x, y), known) = (data(200, 1, 0), [1e-3; 200]);
    let builder = Gp::builder().likelihood(Noise::default().added_to_known()).raw_outcomes();
    let gp = builder.clone().fit_to(&Observations::new(&x, &y)?.with_variances(&known)?)?;
    let extra = gp.params().get("likelihood.noise")?[0];
    assert_close(gp.noise_variances(), &[1e-3 + extra; 200], 1e-15, 0.0);
    assert_close(&[1e-3 + extra], &[0.05 * 0.05], 0.0, 0.3);
    assert!(builder.fit(&x, &y).is_err() && gp.condition_on([0.5], [1.0]).is_err());
    Ok(())
}

#[test]
fn a_fit_can_be_stopped_limited_restarted_and_warmed() -> Result<()> {
    let (x, y) = data(40, 3, 0);
    let fit = |options| Gp::builder().fit_options(options).fit(&x, &y);
    let stop = |progress: &gp_models::fit::Progress| {
        if progress.iterations == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let (full, stopped) =
        (fit(Fit::default())?, fit(Fit::default().restarts(5).on_progress(stop))?);
    assert_eq!(
        (stopped.report().termination, stopped.report().iterations),
        (Termination::Stopped, 3)
    );
    assert!(stopped.log_posterior() < full.log_posterior());
    assert_eq!(
        fit(Fit::default().time_limit(Duration::ZERO))?.report().termination,
        Termination::TimeLimit
    );

    let restarted = fit(Fit::default().restarts(4).seed(7))?;
    assert!(restarted.report().runs == 5 && restarted.log_posterior() >= full.log_posterior());
    assert!(full.refit(&Fit::default())?.report().evaluations < full.report().evaluations / 2);
    assert!(fit(Fit::default().optimizer(Adam { betas: (1.0, 0.9), ..Adam::default() })).is_err());
    Ok(())
}

#[test]
fn a_search_backs_off_from_a_region_that_fails() -> Result<()> {
    struct Cliff;
    impl Objective for Cliff {
        fn start(&self) -> Vec<f64> {
            vec![0.0]
        }
        fn bounds(&self) -> Vec<(f64, f64)> {
            vec![(-10.0, 10.0)]
        }
        fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
            gradient[0] = 20.0 * (theta[0] - 0.4);
            Ok(if theta[0] > 0.5 { f64::NAN } else { 10.0 * (theta[0] - 0.4).powi(2) })
        }
    }
    let (theta, report) = Fit::default().minimize(&mut Cliff)?;
    assert_close(&theta, &[0.4], 1e-6, 0.0);
    assert!(report.failed_evaluations > 0);
    Ok(())
}

#[test]
fn the_report_says_when_all_is_noise() -> Result<()> {
    let ((x, y), rng): (_, &mut Rng) = (data(80, 2, 0), &mut seeded(3));
    assert!(!SingleTaskGp::fit(&x, &y)?.report().all_noise);
    let gp = SingleTaskGp::fit(&x, (0..80).map(|_| normal(rng)).collect::<Vec<_>>())?;
    assert!(gp.report().all_noise && gp.to_string().contains("as noise"), "{gp}");
    Ok(())
}

#[test]
fn every_kind_of_rows_gives_the_same_model() -> Result<()> {
    let (x, y) = data(12, 2, 0);
    let want = SingleTaskGp::fit(&x, &y)?.predict(&x)?;
    let (arrays, flat): (Vec<_>, _) = (x.iter().map(|row| [row[0], row[1]]).collect(), x.concat());
    let matrix = gp_models::faer::Mat::from_fn(12, 2, |i, j| x[i][j]);
    assert_eq!(SingleTaskGp::fit(&arrays[..], &y)?.predict(Flat::new(&flat, 2))?, want);
    assert_eq!(
        SingleTaskGp::fit(&matrix, &y)?.predict(x.iter().map(Vec::as_slice).collect::<Vec<_>>())?,
        want
    );
    Ok(())
}

#[test]
fn given_bounds_replace_the_range_of_the_data() -> Result<()> {
    let (x, y) = data(12, 1, 0);
    let halved: Vec<_> = x.iter().map(|x| 0.5 * x[0]).collect();
    let got = Gp::builder().bounds([(0.0, 2.0)]).fit(&x, &y)?.predict([0.5])?;
    assert_close(
        got.mean(),
        Gp::builder().raw_inputs().fit(halved, &y)?.predict([0.25])?.mean(),
        1e-12,
        0.0,
    );
    assert!(Gp::builder().bounds([(1.0, 1.0)]).fit(&x, &y).is_err());
    Ok(())
}

#[test]
fn saving_is_atomic_and_loading_is_checked() -> Result<()> {
    let (folder, (x, y)) = (tempfile::tempdir().unwrap(), data(10, 2, 0));
    let (path, gp) =
        (folder.path().join("model.json"), Gp::builder().kernel(Matern52::ard(2)).fit(&x, &y)?);
    gp.save(&path)?;
    gp.save(&path)?;
    assert_eq!(Gp::<Matern52>::load(&path)?.predict(&x)?, gp.predict(&x)?);
    assert!(matches!(Gp::<Matern32>::load(&path), Err(Error::WrongModel { .. })));
    assert!(SingleTaskGp::load(&path).unwrap_err().to_string().contains("Matern52"));

    // A folder cannot be replaced, and the attempt leaves nothing behind.
    std::fs::create_dir(folder.path().join("taken")).unwrap();
    assert!(matches!(gp.save(folder.path().join("taken")), Err(Error::Io { .. })));
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    let doctored = |from, to| Gp::<Matern52>::from_json(&gp.to_json()?.replacen(from, to, 1));
    assert!(matches!(
        doctored(r#""version":1"#, r#""version":2"#),
        Err(Error::NewerFormat { found: 2, .. })
    ));
    assert!(matches!(doctored(r#""y":["#, r#""y":[1.0,"#), Err(Error::Size { .. })));
    assert!(matches!(
        doctored(r#""outputs":1"#, r#""outputs":999999999999999"#),
        Err(Error::Size { .. })
    ));
    assert!(matches!(
        doctored(r#""value":["#, r#""value":[1.0,"#),
        Err(Error::InvalidParameter { .. })
    ));
    Ok(())
}

/// Against `½ uᵢᵀ A⁻¹ uⱼ`, with each `uᵢ` from differences of the whole covariance.
#[test]
fn the_information_is_its_formula() -> Result<()> {
    use gp_models::faer::Mat;
    use gp_models::linalg::{Cholesky, product};

    let (x, y) = data(23, 5, 0);
    let builder = Gp::builder().raw_inputs().raw_outcomes();
    let mut evidence = builder.evidence(&Observations::new(&x, &y)?)?;
    let start = evidence.params().clone();
    let covariance = |index: usize, step: f64| {
        let (mut params, mut flat) = (start.clone(), start.flat());
        flat[index] += step;
        params.set_flat(&flat);
        params.kernel.matrix(&x, &x).unwrap()
            + Mat::from_fn(23, 23, |i, j| flat[6] * f64::from(i == j))
    };
    let solved = |mut right: Mat<f64>| {
        let (factor, _) = Cholesky::of(covariance(0, 0.0).as_ref()).unwrap();
        factor.solve_lower_matrix(right.as_mut());
        factor.solve_upper_matrix(right.as_mut());
        right
    };
    let (alpha, ones) = (solved(Mat::from_fn(23, 1, |i, _| y[i])), Mat::<f64>::ones(23, 1));
    let slope = |i| product((covariance(i, 1e-6) - covariance(i, -1e-6)).as_ref(), alpha.as_ref());
    let want = |i, j| match (i, j) {
        (5, 5) => solved(ones.clone()).sum(),
        _ => product(slope(i).transpose(), solved(slope(j)).as_ref())[(0, 0)] / 8e-12,
    };
    let got = evidence.log_likelihood_and_information(&mut [0.0; 7])?.1.unwrap();
    for i in 0..7 {
        let row: Vec<_> = (0..7).map(|j| want(i, j)).collect();
        assert_close(got.col_as_slice(i), &row, 1e-6, 1e-6);
    }
    Ok(())
}

#[test]
fn scoring_reaches_the_optimum_of_lbfgs_in_fewer_evaluations() -> Result<()> {
    let lbfgs = Gp::builder().fit_options(Fit::default().optimizer(Lbfgs::default()));
    for (n, d, seed) in [(40, 3, 0), (90, 6, 1), (150, 20, 2)] {
        let (x, y) = data(n, d, seed);
        let (scored, plain) = (SingleTaskGp::fit(&x, &y)?, lbfgs.clone().fit(&x, &y)?);
        assert_close(&[scored.log_posterior()], &[plain.log_posterior()], 1e-3, 0.0);
        assert_eq!(scored.report().termination, Termination::Converged);
        assert!(scored.report().evaluations < plain.report().evaluations);
    }
    Ok(())
}

#[test]
fn scoring_hands_over_where_there_is_no_curvature() -> Result<()> {
    let (x, y) = data(20, 2, 0);
    let warped = Gp::builder().input_transform(Warp::new());
    let scoring = warped.clone().fit_options(Fit::default().optimizer(Scoring::default()));
    assert_eq!(scoring.fit(&x, &y)?.params().flat(), warped.fit(&x, &y)?.params().flat());
    Ok(())
}
