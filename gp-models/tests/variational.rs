//! The variational engine, its likelihoods and its allocators.

mod common;

use std::ops::ControlFlow;

use common::{assert_close, assert_gradient, data, points};
use gp_models::faer::{Mat, MatRef};
use gp_models::fit::{Evidence, LogPosterior, Termination};
use gp_models::kernel::Gradient;
use gp_models::paths::PathOptions;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::random::{normal, seeded};
use gp_models::testing::{
    HardInput, Layout, check_contract, check_fantasies, check_gradients, check_hard_inputs,
    check_model, check_saving,
};
use gp_models::transform::Warp;
use gp_models::variational::{
    Allocator, GreedyImprovement, GreedyQuality, GreedyVariance, Response,
};
use gp_models::{Error, Result};

fn rmse(got: &[f64], want: &[f64]) -> f64 {
    (got.iter().zip(want).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / want.len() as f64).sqrt()
}

fn two_outputs(y: &[f64]) -> Vec<[f64; 2]> {
    y.iter().map(|&y| [y, 10.0 + y * y]).collect()
}

fn map(y: &[f64], function: fn(f64) -> f64) -> Vec<f64> {
    y.iter().copied().map(function).collect()
}

/// Gaussian noise, as a user would write it.
#[derive(Clone, Params)]
struct Plain {
    noise: Param,
}

impl Response for Plain {
    const ADDITIVE: bool = true;

    fn log_density(&self, y: f64, f: f64, mut gradient: Gradient<'_>) -> (f64, f64) {
        let (noise, error) = (self.noise.value(), y - f);
        gradient.add_param(0, 0.5 * (error * error / noise - 1.0) / noise);
        (-0.5 * (error * error / noise + (std::f64::consts::TAU * noise).ln()), error / noise)
    }

    fn moments(&self, f: f64) -> (f64, f64) {
        (f, self.noise.value())
    }
}

#[test]
fn models_keep_the_contract() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (data(60, 3, 0), data(5, 3, 1));
    let (builder, all) = (VariationalGp::builder, &[0, 1, 2]);
    let new = Observations::new(&new_x, &new_y)?;
    check_contract(&VariationalGp::fit(&x, &y)?, &new_x, all, &new);
    check_contract(&builder().mean_field().build(&x, &y)?, &new_x, all, &new);
    let logged = builder().outcome_transform(OutcomeTransform::log()).standardize();
    check_contract(&logged.mean(LinearMean::new(3)).build(&x, &y)?, &new_x, all, &new);

    let (gp, pairs) = (builder().build(&x, two_outputs(&y))?, two_outputs(&new_y));
    check_contract(&gp, &new_x, all, &Observations::new(&new_x, &pairs)?);
    let (second, alone) = (gp.subset(&[1])?, builder().build(&x, map(&y, |y| 10.0 + y * y))?);
    assert_close(second.predict(&new_x)?.mean(), alone.predict(&new_x)?.mean(), 1e-10, 0.0);
    assert_close(&[second.log_likelihood()], &[alone.log_likelihood()], 1e-8, 0.0);
    let p = gp.predict_with(&new_x[..1], &Query::with_noise([[0.5, 2.0]])?.outputs([1]))?;
    assert_close(p.noisy_variance(), &[p.variance()[0] + 2.0], 1e-12, 0.0);

    let classes = builder().likelihood(Bernoulli).fit(&x, map(&y, |y| f64::from(y > 2.0)))?;
    check_model(&classes, &new_x);
    check_gradients(&classes, &new_x, all);
    check_saving(&classes, &new_x);
    Ok(())
}

#[test]
fn with_a_point_at_every_row_it_is_the_exact_model() -> Result<()> {
    let ((x, y), query) = (data(25, 3, 2), points(6, 3, 3));
    let exact = Gp::builder().build(&x, &y)?;
    let gp = VariationalGp::builder().inducing_points(&x)?.jitter(0.0).build(&x, &y)?;
    assert_close(&[gp.log_posterior()], &[exact.log_posterior()], 1e-7, 0.0);
    let (got, want) = (gp.predict(&query)?, exact.predict(&query)?);
    assert_close(got.mean(), want.mean(), 1e-8, 0.0);
    assert_close(got.noisy_variance(), want.noisy_variance(), 1e-8, 0.0);
    assert!((gp.inducing_points()? - Mat::from_fn(25, 3, |i, j| x[i][j])).norm_max() < 1e-14);
    Ok(())
}

/// Checks both bounds' gradients, and that the best `q` is a stationary point of the full one.
fn check_bounds<L: Response>(likelihood: L, x: &[Vec<f64>], y: &[[f64; 2]]) -> Result<()> {
    let data = Observations::new(x, y)?;
    let kernel = Scale::new(Matern52::ard(2)) + Linear::ard(2);
    let builder = VariationalGp::builder().kernel(kernel).mean(LinearMean::new(2));
    let builder = builder.likelihood(likelihood).inducing_count(4);
    let builder = builder.bounds([(-0.1, 1.1); 2]).input_transform(Warp::new());
    for builder in [builder.clone(), builder.mean_field()] {
        let gp = builder.build_on(&data)?;
        let (value, _, gradient) = gp.elbo(&data)?.log_terms()?;
        let (collapsed, _, envelope) = gp.collapsed(&data)?.log_terms()?;
        assert_close(&[value, collapsed], &[gp.log_likelihood(); 2], 1e-5, 0.0);
        let (by_model, by_q) = gradient.split_at(envelope.len());
        assert_close(by_model, &envelope, 2e-2, 1e-3);
        assert!(by_q.iter().all(|slope| slope.abs() < 2e-2), "{by_q:?}");

        let mut elbo = gp.elbo(&data)?;
        elbo.params_mut().set("outputs.1.variational_mean", &[0.3, -0.2, 0.5, 0.1])?;
        elbo.select(&[1, 5, 7, 12, 20])?;
        assert_gradient(&mut LogPosterior::new(elbo)?);
    }
    Ok(())
}

#[test]
fn gradients_hold_for_every_likelihood() -> Result<()> {
    let (x, y) = data(30, 2, 4);
    let pairs = |outcome: fn(f64) -> f64| -> Vec<_> {
        y.iter().map(|&y| [outcome(y), outcome(2.5 - y)]).collect()
    };
    check_bounds(Noise::new(Param::positive(0.1)), &x, &two_outputs(&y))?;
    check_bounds(StudentT::default(), &x, &two_outputs(&y))?;
    check_bounds(Bernoulli, &x, &pairs(|y| f64::from(y > 1.2)))?;
    check_bounds(Poisson, &x, &pairs(|y| (3.0 * y.abs()).round()))
}

#[test]
fn a_users_likelihood_agrees_with_the_closed_form() -> Result<()> {
    let (x, y) = data(1300, 2, 5);
    let (data, builder) = (Observations::new(&x, &y)?, VariationalGp::builder().inducing_count(9));
    let closed = builder.clone().likelihood(Noise::new(Param::positive(0.1))).build_on(&data)?;
    let own = builder.likelihood(Plain { noise: Param::positive(0.1) }).build_on(&data)?;
    let (got, want) = (own.collapsed(&data)?.log_terms()?, closed.collapsed(&data)?.log_terms()?);
    assert_close(&[got.0], &[want.0], 1e-7, 0.0);
    assert_close(&got.2, &want.2, 1e-6, 1e-7);
    Ok(())
}

#[test]
fn conditioning_equals_a_solve_on_the_joined_rows() -> Result<()> {
    let (x, y) = data(340, 2, 6);
    let builder = VariationalGp::builder().inducing_points(&x[..13])?;
    let builder = builder.bounds([(0.0, 1.0); 2]).raw_outcomes();
    let grown = builder.clone().build(&x[..40], &y[..40])?.condition_on(&x[40..], &y[40..])?;
    let direct = builder.build(&x, &y)?;
    assert_close(&[grown.log_likelihood()], &[direct.log_likelihood()], 0.0, 1e-9);
    assert_close(grown.whitened()[0].mean(), direct.whitened()[0].mean(), 1e-9, 0.0);
    assert!((grown.whitened()[0].root() - direct.whitened()[0].root()).norm_max() < 1e-10);
    Ok(())
}

#[test]
fn every_way_to_fit_reaches_the_noise() -> Result<()> {
    let ((x, y), (test_x, test_y)) = (data(3000, 2, 7), data(500, 2, 8));
    let builder = VariationalGp::builder().inducing_count(24);
    let adam = Adam { steps: 150, ..Minibatches::default().adam };
    let options = Minibatches { batch_size: 200, adam, ..Minibatches::default() };
    let endless = || x.chunks(200).zip(y.chunks(200)).cycle();
    let scale = OutcomeTransform::standardize_with(&[(1.3, 0.4)]);
    let prior = builder.clone().outcome_transform(scale).prior_on(&x[..200], 1)?;
    let streamed = prior.fit_batches(endless(), 3000, options, &Fit::default())?;
    assert_eq!(streamed.report().iterations, 150 + 15);
    let exact = streamed.elbo(&Observations::new(&x, &y)?)?.into_model()?.log_likelihood();
    assert_close(&[streamed.log_likelihood()], &[exact], 0.0, 0.1);
    for gp in [
        streamed,
        builder.clone().search_rows(500).fit(&x, &y)?,
        builder.clone().minibatches(options).fit(&x, &y)?,
        builder.clone().mean_field().learn_inducing_points(false).fit(&x, &y)?,
    ] {
        let p = gp.predict(&test_x)?;
        assert!(rmse(p.mean(), &test_y) < 0.055, "{gp}");
        assert_close(&[p.noisy_variance()[0] - p.variance()[0]], &[0.0025], 0.0, 0.25);
    }
    let heavy = builder.likelihood(StudentT::default()).minibatches(options).fit(&x, &y)?;
    assert!(rmse(heavy.predict(&test_x)?.mean(), &test_y) < 0.055, "{heavy}");

    let stop = Fit::default().on_progress(|_| ControlFlow::Break(()));
    let stopped = prior.fit_batches(endless(), 3000, options, &stop)?;
    assert_eq!(stopped.report().termination, Termination::Stopped);
    Ok(())
}

#[test]
fn other_likelihoods_recover_their_functions() -> Result<()> {
    let x: Vec<f64> = (0..1000).map(|i| f64::from(i) / 999.0).collect();
    let (truth, mut rng) = (map(&x, |x| (6.0 * x).sin()), seeded(0));
    let builder = VariationalGp::builder().inducing_count(12).search_rows(400);

    let mut y: Vec<_> = truth.iter().map(|f| f + 0.05 * normal(&mut rng)).collect();
    y.iter_mut().step_by(15).for_each(|y| *y += 5.0);
    let gp = builder.clone().likelihood(StudentT::default()).fit(&x, &y)?;
    assert!(rmse(gp.predict(&x)?.mean(), &truth) < 0.03, "{gp}");

    let y: Vec<_> = truth.iter().map(|f| f64::from(1.5 * f + normal(&mut rng) > 0.0)).collect();
    let gp = builder.clone().likelihood(Bernoulli).fit(&x, &y)?;
    let want = map(&truth, |f| gp_models::special::normal_cdf(1.5 * f));
    assert!(rmse(gp.predict_response(&x)?.mean(), &want) < 0.06, "{gp}");

    let rates = map(&truth, |f| 30.0 + 20.0 * f);
    let y: Vec<_> =
        rates.iter().map(|rate| (rate + rate.sqrt() * normal(&mut rng)).round()).collect();
    let gp = builder.kernel(Scale::new(Rbf::ard(1))).likelihood(Poisson).fit(&x, &y)?;
    assert!(rmse(gp.predict_response(&x)?.mean(), &rates) < 1.5, "{gp}");
    Ok(())
}

#[test]
fn the_default_points_can_follow_a_short_lengthscale() -> Result<()> {
    let x: Vec<f64> = (0..200).map(|i| f64::from(i) / 199.0).collect();
    let y = map(&x, |x| (40.0 * x).sin());
    assert!(GreedyVariance.choose(&Rbf::dimension_scaled(1), &x, 50)?.len() < 20);
    let gp = VariationalGp::fit(&x, &y)?;
    assert!(gp.inducing_count() == 50 && rmse(gp.predict(&x)?.mean(), &y) < 0.01, "{gp}");
    Ok(())
}

#[test]
fn allocators_place_the_points() -> Result<()> {
    let (x, y) = data(80, 2, 9);
    let builder = VariationalGp::builder().inducing_count(6).learn_inducing_points(false);
    let left = GreedyQuality(|x: MatRef<'_, f64>| {
        Ok(x.col(0).iter().map(|&x| f64::from(x < 0.4)).collect())
    });
    let gp = builder.clone().allocator(left).fit(&x, &y)?;
    assert!(gp.inducing_points()?.col(0).iter().all(|&x| x < 0.4));

    let guide = SingleTaskGp::fit(&x, &y)?;
    let moved = gp.reallocated(&x, &GreedyImprovement::maximizing(guide.clone()))?;
    assert_eq!((moved.inducing_count(), moved.kl()), (6, 0.0));
    assert!(guide.predict(moved.inducing_points()?)?.mean()[0] > 1.9);
    assert!(moved.refit(&Observations::new(&x, &y)?, &Fit::default())?.kl() > 0.0);

    let several = GreedyImprovement::minimizing(builder.clone().build(&x, two_outputs(&y))?);
    assert!(matches!(
        builder.allocator(several).fit(&x, &y),
        Err(Error::Size { argument: "model", .. })
    ));
    Ok(())
}

#[test]
fn unwhitened_values_and_paths_describe_the_same_posterior() -> Result<()> {
    let ((x, y), query) = (data(40, 2, 10), points(3, 2, 11));
    let gp = VariationalGp::builder().mean(ConstantMean::new(0.7)).raw_outcomes().build(&x, &y)?;
    let ((mean, root), want) = (gp.inducing_values(0)?, gp.predict(&query)?);
    assert_close(gp.predict(gp.inducing_points()?)?.mean(), &mean, 1e-4, 0.0);
    for root in [root.as_ref(), root.reverse_cols()] {
        let again = gp.with_inducing_values(0, &mean, root)?.predict(&query)?;
        assert_close(again.mean(), want.mean(), 1e-9, 0.0);
        assert_close(again.variance(), want.variance(), 1e-9, 0.0);
    }

    let gp = VariationalGp::builder().build(&x, two_outputs(&y))?;
    let draws = gp.sample_paths(&PathOptions::default().count(2000).features(64))?;
    let (got, want) = (draws.predict(&query)?, gp.predict(&query)?);
    assert_close(got.variance(), want.variance(), 0.0, 0.2);
    for (i, variance) in want.variance().iter().enumerate() {
        assert!((got.mean()[i] - want.mean()[i]).abs() < 4.0 * (variance / 2000.0).sqrt());
    }
    Ok(())
}

#[test]
fn fantasies_are_the_conditioned_models() -> Result<()> {
    let ((x, y), new, query) = (data(30, 2, 14), points(2, 2, 15), points(3, 2, 16));
    let (builder, plan) = (VariationalGp::builder(), FantasyPlan::sampled(3, Sampler::Normal(0)));
    let gp = builder.clone().build(&x, &y)?;
    check_fantasies(&BoxedModel::new(gp.clone()), &new, &plan, &query, &[0, 1]);
    let logged = builder.clone().mean_field().outcome_transform(OutcomeTransform::log());
    check_fantasies(&logged.build(&x, &y)?, &new, &plan, &query, &[0, 1]);
    let masked = plan.with_mask(&[[true, false], [true, true]]);
    check_fantasies(&builder.build(&x, two_outputs(&y))?, &new, &masked, &query, &[0, 1]);

    let opposite = FantasyPlan::from_base_samples([[1.0, -0.5], [-1.0, 0.5]])?;
    let ahead = gp.fantasize(&new, &opposite)?.predict(&query)?.mean;
    let average: Vec<_> = ahead.col_iter().map(|means| 0.5 * means.sum()).collect();
    assert_close(&average, gp.predict(&query)?.mean(), 1e-12, 0.0);
    Ok(())
}

#[test]
fn fitted_values_move_by_name() -> Result<()> {
    let ((x, y), query) = (data(40, 2, 17), points(3, 2, 18));
    let (y, builder) = (two_outputs(&y), VariationalGp::builder().inducing_count(5));
    let builder = builder.normalize().input_transform(Warp::new());
    for builder in [builder.clone(), builder.mean_field()] {
        let (fitted, other) =
            (builder.clone().fit(&x, &y)?, builder.clone().build(&x[9..], &y[9..])?);
        let state = fitted.named_state();
        check_saving(&fitted, &query);
        assert_eq!(other.with_state(&state)?.predict(&query)?, fitted.predict(&query)?);

        let options = LoadOptions { keep_transforms: false, ..LoadOptions::default() };
        let (got, own) = (other.load_state(&state, options)?.0.named_state(), other.named_state());
        assert_eq!(got.get("outcome.0.mean").unwrap(), own.get("outcome.0.mean").unwrap());
        assert_eq!(got.get("outputs.1.variational_mean"), Some(fitted.whitened()[1].mean()));
        assert!(builder.inducing_count(4).build(&x, &y)?.with_state(&state).is_err());
    }
    Ok(())
}

#[test]
fn probes_estimate_a_step_without_bias() -> Result<()> {
    fn check(likelihood: impl Response) -> Result<()> {
        let (x, y) = data(24, 2, 19);
        let (data, kernel) = (Observations::new(&x, &y)?, Matern32::ard(2));
        let builder = VariationalGp::builder().kernel(kernel).likelihood(likelihood);
        let gp = builder.inducing_count(16).build_on(&data)?;
        // So large an epsilon makes Adam's first move proportional to the gradient.
        let adam = Adam { learning_rate: 1.0, epsilon: 1e4, ..Adam::default() };
        let first_move = |probes, seed| -> Result<Vec<f64>> {
            let mut trainer =
                gp.trainer(24, Minibatches { adam, probes, seed, ..Default::default() })?;
            // Five steps move `q` alone, and the seventh takes up the sixth's move.
            (0..7).try_for_each(|_| trainer.step(&data).map(drop))?;
            let (after, before) = (trainer.model()?.params().flat(), gp.params().flat());
            Ok(after.iter().zip(before).map(|(after, before)| after - before).collect())
        };
        let moves = (0..400).map(|seed| first_move(2, seed)).collect::<Result<Vec<_>>>()?;
        assert_ne!(moves[0], moves[1]);
        for (j, want) in first_move(usize::MAX, 0)?.into_iter().enumerate() {
            let got: Vec<_> = moves.iter().map(|all| all[j]).collect();
            let mean = got.iter().sum::<f64>() / 400.0;
            assert_close(&[mean], &[want], 4.0 * rmse(&got, &[mean; 400]) / 20.0, 1e-6);
        }
        Ok(())
    }
    check(Noise::new(Param::positive(0.3)))?;
    check(StudentT::default())
}

#[test]
fn hard_inputs() -> Result<()> {
    let kinds = &HardInput::all_but(&[HardInput::KnownNoiseOfZero]);
    check_hard_inputs(|data| VariationalGp::builder().fit_to(data), Layout::default(), kinds);

    let u: Vec<f64> = (0..48).map(|i| f64::from(i) / 47.0).collect();
    let repeated = VariationalGp::fit([0.5; 20], [0.1; 20])?;
    assert_eq!(repeated.inducing_count(), 1);
    assert_close(repeated.predict([0.9])?.mean(), &[0.1], 0.0, 1e-12);
    let mut rng = seeded(0);
    let noise: Vec<_> = (0..300).map(|_| normal(&mut rng)).collect();
    assert!(
        VariationalGp::builder()
            .inducing_count(8)
            .fit(points(300, 1, 1), noise)?
            .report()
            .all_noise
    );
    let one_class = VariationalGp::builder().likelihood(Bernoulli).fit(&u, [1.0; 48])?;
    assert!(one_class.predict_response([0.5])?.mean()[0] > 0.99);
    let no_events = VariationalGp::builder().likelihood(Poisson).fit(&u, [0.0; 48])?;
    assert!(no_events.predict_response([0.5])?.mean()[0] < 0.01);
    Ok(())
}

#[test]
fn a_matern_kernel_has_its_gradient_at_an_inducing_point() -> Result<()> {
    let builder = VariationalGp::builder().kernel(Matern52::ard(1).with_lengthscale(0.5));
    let builder = builder.likelihood(Noise::fixed(0.01)).raw_inputs().raw_outcomes().jitter(0.0);
    let gp = builder
        .inducing_points([0.0, 0.5, 1.0])?
        .build([0.0, 0.5, 0.5, 1.0], [0.0, 1.0, 1.0, 3.0])?;
    let (mut by_mean, mut by_variance) = ([0.0], [0.0]);
    let at = gp.predictor().with_gradients(&[0.5], &mut by_mean, &mut by_variance)?;
    let got = [at.mean, at.variance, by_mean[0], by_variance[0]];
    assert_close(&got, &[1.00349700461, 0.00495255539, 3.96933825734, 0.0], 1e-9, 0.0);
    Ok(())
}

#[test]
fn invalid_inputs_are_named() -> Result<()> {
    #[track_caller]
    fn refused<T>(result: Result<T>, text: &str) {
        let message = result.err().expect("it is invalid").to_string();
        assert!(message.contains(text), "{message}");
    }
    let ((x, y), builder) = (data(12, 2, 12), VariationalGp::builder);
    refused(builder().inducing_count(0).fit(&x, &y), "inducing_count");
    refused(builder().inducing_points([0.5])?.fit(&x, &y), "`inducing_points` has 1 columns");
    refused(builder().jitter(-1.0).fit(&x, &y), "jitter");
    refused(builder().search_rows(0).fit(&x, &y), "search_rows");
    refused(builder().likelihood(Noise::fixed(0.0)).fit(&x, &y), "noise");
    refused(builder().fit(&x[..0], &y[..0]), "empty");
    refused(builder().prior_on(&x, 0), "empty");
    refused(builder().prior_on(&x, usize::MAX), "bytes");
    refused(builder().fit_to(&Observations::new(&x, &y)?.with_variances(&[0.1; 12])?), "y_var");
    let with = |value| (0..12).map(|i| if i == 3 { value } else { 1.0 }).collect::<Vec<_>>();
    refused(builder().likelihood(Bernoulli).fit(&x, with(2.0)), "row 3");
    refused(builder().outcome_transform(OutcomeTransform::log()).fit(&x, with(0.0)), "row 3");
    refused(builder().likelihood(Poisson).fit(&x, with(-1.0)), "row 3");
    refused(builder().likelihood(Poisson).fit(&x, with(0.5)), "row 3");
    refused(builder().likelihood(Bernoulli).standardize().fit(&x, with(0.0)), "outcome_transform");

    let (gp, options, fit) = (builder().build(&x, &y)?, Minibatches::default(), &Fit::default());
    refused(gp.elbo(&Observations::new(&x, &y)?)?.select(&[]), "minibatch");
    refused(gp.fit_batches([(&x[..0], &y[..0])], 12, options, fit), "empty");
    refused(gp.fit_batches([(&x, &y); 0], 12, options, fit), "`batches` is empty");
    refused(gp.fit_batches([(&x, &y), (&x, &with(f64::NAN))], 24, options, fit), "row 15");
    refused(gp.trainer(0, options), "total_rows");
    refused(gp.trainer(12, Minibatches { natural_rate: 2.0, ..options }), "natural_rate");
    refused(gp.trainer(12, Minibatches { probes: 0, ..options }), "probes");
    refused(gp.with_inducing_values(0, &[0.0; 3], [[0.0; 3]; 3]), "variational_chol");

    let text = gp.to_json()?;
    for (old, new) in [
        ("\"mean_field\":false", "\"mean_field\":true"),
        ("\"bounds\":[-", "\"bounds\":[1,-"),
        ("\"inducing_points\":{\"value\":[", "\"inducing_points\":{\"value\":[0,"),
    ] {
        assert!(
            text.contains(old) && <VariationalGp>::from_json(&text.replace(old, new)).is_err(),
            "{old}"
        );
    }
    Ok(())
}

#[test]
fn a_saved_model_still_loads() -> Result<()> {
    let (x, y) = data(16, 2, 13);
    let fresh = VariationalGp::builder().build(&x, &y)?;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/v1/variational.json");
    let (got, want) = (<VariationalGp>::load(path)?.predict(&x)?, fresh.predict(&x)?);
    assert_close(got.mean(), want.mean(), 1e-9, 0.0);
    assert_close(got.noisy_variance(), want.noisy_variance(), 1e-9, 0.0);
    Ok(())
}
