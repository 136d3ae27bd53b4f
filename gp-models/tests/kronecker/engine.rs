//! What the three models share: gradients, queries, fantasies, subsets and files.

use gp_models::Result;
use gp_models::faer::Mat;
use gp_models::kronecker::{KroneckerGp, LatentInit, OutputStructure, Route};
use gp_models::linalg::product;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::testing::{check_gradients, check_model, check_saving};

use crate::common::{assert_close, assert_gradient, points};
use crate::{Table, entries, sampled_covariance, steps, table, with_gaps};

#[test]
fn gradients_match_differences() -> Result<()> {
    // On either side of the number of outputs at which the evidence changes its method.
    for m in [3, 18] {
        let (x, y) = table(9, m, 0);
        for likelihood_rank in [0, 2] {
            let builder =
                KroneckerMultiTask::new().rank(2).likelihood_rank(likelihood_rank).builder();
            assert_gradient(
                &mut builder.normalize().input_transform(Warp::new()).objective(&x, &y)?,
            );
        }
        let options =
            LatentKronecker::new(steps(m)).means(ConstantMean::new(0.4), LinearMean::new(1));
        assert_gradient(&mut options.clone().builder().objective(&x, &y)?);
        for route in [Route::Complement, Route::Observed] {
            let builder =
                options.clone().route(route).builder().normalize().input_transform(Warp::new());
            assert_gradient(&mut builder.objective(&x, with_gaps(y.clone()))?);
        }
    }
    let (x, y) = table(9, 300, 0);
    assert_gradient(&mut HigherOrder::new([2, 5, 30]).builder().objective(&x, &y)?);
    let (x, y) = table(20, 12, 0);
    assert_gradient(&mut HigherOrder::new([3, 4]).latent_dims([2, 1]).builder().objective(&x, &y)?);
    let options = LatentKronecker::new(steps(12)).route(Route::Complement);
    assert_gradient(&mut options.builder().objective(&x, with_gaps(y))?);
    Ok(())
}

/// Subsets, given noise and scalarisation, with their samples and derivatives, against the whole.
fn check_options(gp: &impl Differentiable) -> Result<()> {
    let (x, m) = (points(3, 2, 5), gp.output_count());
    let noise = Mat::from_fn(3, m, |i, j| 0.01 * (1 + i + 2 * j) as f64);
    let query = Query::with_noise(&noise)?.outputs([2, 0]);
    let (whole, part) = (gp.posterior(&x)?, gp.posterior_with(&x, &query)?);
    assert_close(&part.variance()?, gp.predict_with(&x, &query)?.noisy_variance(), 1e-10, 1e-8);
    if part.is_gaussian() {
        let (all, place) = (whole.covariance()?, |k: usize| k / 2 * m + [2, 0][k % 2]);
        let want = Mat::from_fn(6, 6, |a, b| {
            all[(place(a), place(b))] + f64::from(a == b) * noise[(a / 2, place(a) % m)]
        });
        assert_close(&entries(part.covariance()?.as_ref()), &entries(want.as_ref()), 1e-10, 0.0);
        assert_close(
            &entries(sampled_covariance(&part)?.as_ref()),
            &entries(want.as_ref()),
            1e-8,
            0.0,
        );
        let mixing = Mat::from_fn(3, 6, |p, k| f64::from(k / 2 == p) * [0.5, -2.0][k % 2]);
        let mixed = product(product(mixing.as_ref(), want.as_ref()).as_ref(), mixing.transpose());
        let got = part.scalarize(&[0.5, -2.0], 1.0)?.covariance()?;
        assert_close(&entries(got.as_ref()), &entries(mixed.as_ref()), 1e-10, 0.0);
    }
    for scalarize in [false, part.is_gaussian()] {
        let tracked = |x: &Table| {
            let tracked = gp.tracked_posterior(x, &query)?;
            tracked.map(|p| if scalarize { p.scalarize(&[0.5, -2.0], 1.0) } else { Ok(p) })
        };
        let posterior = tracked(&x)?;
        let base = Sampler::Normal(0).base_samples(2, posterior.base_count())?;
        let weights = Sampler::Normal(1).base_samples(2, posterior.mean()?.len())?;
        let value = |step: f64| -> Result<f64> {
            let mut x = x.clone();
            x[1][0] += step;
            let samples = entries(tracked(&x)?.samples_from(&base)?.as_ref());
            Ok(samples.iter().zip(entries(weights.as_ref())).map(|(s, w)| s * w).sum())
        };
        let got = posterior.pull_back_samples(&base, &weights)?[(1, 0)];
        assert_close(&[got], &[(value(1e-5)? - value(-1e-5)?) / 2e-5], 1e-6, 1e-5);
    }

    let fewer = gp.posterior_with(&x[..2], &Query::noisy())?.sample(3, Sampler::Normal(0))?;
    let more = gp.posterior_with(&x, &Query::noisy())?.sample(3, Sampler::Normal(0))?;
    assert_close(&entries(fewer.as_ref()), &entries(more.subcols(0, 2 * m)), 1e-8, 0.0);
    Ok(())
}

#[test]
fn every_query_option_works() -> Result<()> {
    let (x, y) = table(8, 4, 0);
    let builder = KroneckerMultiTask::new().likelihood_rank(1).builder();
    check_options(&builder.clone().build(&x, &y)?)?;
    check_options(&builder.outcome_transform(OutcomeTransform::log()).build(&x, &y)?)?;
    check_options(&HigherOrder::new([2, 2]).builder().build(&x, &y)?)?;
    for route in [Route::Complement, Route::Observed] {
        let gp = LatentKronecker::new(steps(4))
            .route(route)
            .builder()
            .build(&x, with_gaps(y.clone()))?;
        check_options(&gp)?;
        check_options(&gp.at_steps([0.1, 0.25, 2.0])?)?;
    }
    Ok(())
}

#[test]
fn a_fantasy_is_the_model_conditioned_on_its_outcomes() -> Result<()> {
    fn check(gp: &impl Fantasize) -> Result<()> {
        let (new, query) = (points(2, 2, 1), points(3, 2, 2));
        let fantasies = gp.fantasize(&new, &FantasyPlan::sampled(2, Sampler::Normal(0)))?;
        let outcomes = entries(fantasies.outcomes().subrows(1, 1));
        let want = gp.condition_on(&new, Flat::new(&outcomes, 4))?.predict(&query)?;
        let got = fantasies.predict(&query)?;
        assert_close(&entries(got.mean.subrows(1, 1)), want.mean(), 1e-9, 0.0);
        assert_close(&entries(got.variance.subrows(1, 1)), want.variance(), 1e-9, 0.0);
        Ok(())
    }
    let (x, y) = table(8, 4, 0);
    check(&KroneckerMultiTask::new().likelihood_rank(1).builder().build(&x, &y)?)?;
    check(&HigherOrder::new([2, 2]).builder().build(&x, &y)?)?;
    check(&LatentKronecker::new(steps(4)).builder().build(&x, with_gaps(y))?)
}

#[test]
fn saved_models_still_load_and_doctored_ones_do_not() -> Result<()> {
    fn check<K: Kernel, O: OutputStructure>(
        name: &str,
        builder: impl Builder<Model = KroneckerGp<K, O>>,
        changes: &[(&str, &str)],
    ) -> Result<()>
    where
        KroneckerGp<K, O>: Persist,
    {
        let path = format!("{}/tests/saved/v1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let (loaded, query) = (KroneckerGp::<K, O>::load(path)?, points(3, 3, 1));
        let want = builder.build(loaded.x(), loaded.y())?.predict(&query)?;
        assert_close(loaded.predict(&query)?.mean(), want.mean(), 0.0, 1e-9);
        assert_close(loaded.predict(&query)?.variance(), want.variance(), 0.0, 1e-9);
        let text = loaded.to_json()?;
        for (from, to) in changes.iter().chain(&[("\"y\":[[", "\"y\":[[1.0,")]) {
            assert!(text.contains(from), "{from}");
            assert!(KroneckerGp::<K, O>::from_json(&text.replace(from, to)).is_err(), "{to}");
        }
        Ok(())
    }
    let changes = [("\"rank\":4", "\"rank\":9"), ("\"value\":[0.0,", "\"value\":[")];
    check("kronecker_multi_task", KroneckerMultiTask::new().builder(), &changes)?;
    let changes = [
        ("\"width\":1", "\"width\":0"),
        ("\"width\":1", "\"width\":4000000000000"),
        ("\"covariance\":[]", "\"covariance\":[[1.0]]"),
    ];
    check(
        "higher_order",
        HigherOrder::new([2, 2]).latent_init(LatentInit::Uniform).builder(),
        &changes,
    )?;
    let changes = [
        ("\"training\":[0.0,", "\"training\":["),
        ("\"queried\":null", "\"queried\":[]"),
        ("\"roots\":null", "\"roots\":4000000000000"),
    ];
    check("latent_kronecker", LatentKronecker::new(steps(4)).builder(), &changes)
}

#[test]
fn a_subset_predicts_its_columns_of_the_whole() -> Result<()> {
    fn check<K: Kernel, O: OutputStructure>(gp: &KroneckerGp<K, O>) -> Result<()>
    where
        KroneckerGp<K, O>: Persist,
    {
        let ((x, y), part) = (table(3, 4, 1), gp.subset(&[1, -1, 0, 2])?.subset(&[1, 3, 0])?);
        let columns = Query::latent().outputs([3, 2, 1]);
        assert_eq!(part.predict(&x)?, gp.predict_with(&x, &columns)?);
        let want = gp.condition_on(&x, &y)?.predict_with(&x, &columns)?;
        assert_eq!(part.condition_on(&x, &y)?.predict(&x)?, want);
        assert_eq!(part.with_state(&gp.named_state())?.predict(&x)?, part.predict(&x)?);
        assert_eq!(part.refit(&Fit::default())?.output_count(), 3);
        check_model(&part, &x);
        check_gradients(&part, &x, &[0, 1]);
        check_saving(&part, &x);
        check_options(&part)?;
        assert!(part.subset(&[3]).is_err() && !part.has_independent_outputs());
        Ok(())
    }
    let (x, y) = table(8, 4, 0);
    check(&KroneckerMultiTask::new().builder().build(&x, &y)?)?;
    check(&HigherOrder::new([2, 2]).builder().build(&x, &y)?)?;
    let curves = LatentKronecker::new(steps(4)).builder().build(&x, with_gaps(y))?;
    assert_eq!(curves.subset(&[3, 1])?.steps(), [0.75, 0.25]);
    check(&curves)
}
