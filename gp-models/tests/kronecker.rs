//! The Kronecker models: their contract, their routes, and hard and bad inputs.

mod common;

use common::{assert_close, assert_gradient, points};
use gp_models::faer::{Mat, MatRef};
use gp_models::fit::Evidence;
use gp_models::kronecker::{Curves, Iterative, KroneckerGp, LatentInit, OutputStructure, Route};
use gp_models::linalg::{Cholesky, product};
use gp_models::posterior::{Posterior, Sampler};
use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use gp_models::testing::{check_contract, check_gradients, check_model};
use gp_models::{Error, Result};

type Table = Vec<Vec<f64>>;

/// `n` points of two columns, each with a smooth, positive curve of `m` noisy outcomes.
fn table(n: usize, m: usize, seed: u64) -> (Table, Table) {
    let (x, mut rng) = (points(n, 2, seed), seeded(!seed));
    let mut curve = |x: &Vec<f64>| {
        let at = |t: f64| 4.0 + (3.0 * x[0] + 2.0 * t).sin() + x[1] * t + 0.05 * normal(&mut rng);
        steps(m).into_iter().map(at).collect()
    };
    let y = x.iter().map(&mut curve).collect();
    (x, y)
}

fn steps(m: usize) -> Vec<f64> {
    (0..m).map(|j| j as f64 / m as f64).collect()
}

/// Cuts every other curve short, and makes a few holes in all.
fn with_gaps(mut y: Table) -> Table {
    let mut rng = seeded(7);
    for (i, row) in y.iter_mut().enumerate() {
        let end = if i % 2 == 1 { 1 + i % row.len() } else { row.len() };
        row[end..].fill(f64::NAN);
        row.iter_mut().filter(|_| uniform(&mut rng) < 0.1).for_each(|y| *y = f64::NAN);
    }
    y
}

fn entries(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

/// The covariance that a posterior's samples have.
fn sampled_covariance(posterior: &Posterior<'_>) -> Result<Mat<f64>> {
    let (count, mean) = (posterior.base_count(), posterior.mean()?);
    let samples = posterior.samples_from(Mat::<f64>::identity(count, count))?;
    let root = Mat::from_fn(count, mean.len(), |s, j| samples[(s, j)] - mean[j]);
    Ok(product(root.transpose(), root.as_ref()))
}

fn exact_iteration() -> Iterative {
    Iterative { tolerance: 1e-12, ..Iterative::default() }
}

#[test]
fn multi_task_models_keep_the_contract() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (table(14, 3, 0), table(3, 3, 1));
    let new = Observations::new(&new_x, &new_y)?;
    check_contract(&KroneckerMultiTaskGp::fit(&x, &y)?, &new_x, &[0, 1], &new);
    let builder = KroneckerMultiTask::new().rank(1).likelihood_rank(2).eta(0.8).builder();
    let builder = builder.kernel(Scale::new(Matern32::ard(2)) + Linear::ard(2));
    let gp = builder.outcome_transform(OutcomeTransform::log()).standardize().build(&x, &y)?;
    check_contract(&gp, &new_x, &[0, 1], &new);
    Ok(())
}

#[test]
fn higher_order_models_keep_the_contract() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (table(9, 12, 0), table(3, 12, 1));
    let new = Observations::new(&new_x, &new_y)?;
    for init in [LatentInit::Uniform, LatentInit::Gp, LatentInit::Grid] {
        let options = HigherOrder::new([2, 3, 2]).latent_dims([1, 2, 1]).latent_init(init);
        check_contract(&options.builder().fit(&x, &y)?, &new_x, &[0, 1], &new);
    }
    let gp = HigherOrder::new([4, 3]).builder().build(&x, &y)?;
    check_model(&gp, points(15, 2, 2));
    check_gradients(&gp, points(15, 2, 2), &[0, 1]);
    Ok(())
}

#[test]
fn latent_models_keep_the_contract_on_every_route() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (table(10, 5, 0), table(3, 5, 1));
    let new = Observations::new(&new_x, &new_y)?;
    let options = LatentKronecker::new(steps(5))
        .means(LinearMean::new(2), ConstantMean::default())
        .noise(Param::positive(0.02))
        .iterative(exact_iteration());
    check_contract(&options.clone().builder().fit(&x, &y)?, &new_x, &[0, 1], &new);
    for route in [Route::Complement, Route::Observed, Route::Iterative] {
        let gp = options.clone().route(route).builder().build(&x, with_gaps(y.clone()))?;
        let gp = gp.with_params(|params| params.set("mean", &[0.3, -0.2, 0.1]))?;
        assert_eq!(gp.route(), route);
        check_contract(&gp, &new_x, &[0, 1], &new);
        check_contract(&gp.at_steps([1.3, 0.2, 0.55])?, &new_x, &[0, 1], &new);
    }
    Ok(())
}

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

#[test]
fn gradients_survive_repeated_eigenvalues() -> Result<()> {
    // The points are too far apart to correlate, so `K` is the identity, and so is each axis's.
    let ((_, y), x) = (table(6, 4, 0), [0.0, 100.0, 200.0, 300.0, 400.0, 500.0]);
    let kernels = vec![Rbf::ard(1).with_lengthscale(1e-3); 2];
    let builder = HigherOrder::new([2, 2]).latent_kernels(kernels).builder();
    assert_gradient(&mut builder.raw_inputs().objective(x, &y)?);
    Ok(())
}

#[test]
fn a_model_scores_its_data_as_its_evidence_does() -> Result<()> {
    let (x, y) = table(11, 4, 0);
    let mut evidence = KroneckerMultiTask::new().builder().evidence(&x, &y)?;
    let (by_factors, ..) = evidence.log_terms()?;
    assert_close(&[evidence.into_model()?.log_likelihood()], &[by_factors], 0.0, 1e-11);
    Ok(())
}

/// BoTorch's variance is wrong under unequal or correlated noise, and its covariance is diagonal.
#[test]
fn the_multi_task_posterior_is_that_of_a_dense_solve() -> Result<()> {
    let ((x, y), query) = (table(8, 3, 0), points(2, 2, 1));
    for likelihood_rank in [0, 1] {
        let builder = KroneckerMultiTask::new().likelihood_rank(likelihood_rank).builder();
        let gp = builder.raw_inputs().raw_outcomes().build(&x, &y)?.with_params(|params| {
            if likelihood_rank == 0 { params.set("task_noise", &[0.01, 0.3, 2.0]) } else { Ok(()) }
        })?;
        let (b, noise) = (gp.task_covariance(), gp.noise_covariance());
        let block = |p: &Table, q: &Table| gp.kernel().matrix(p, q).map(|k| k.kron(b));
        let identity = |n| Mat::<f64>::identity(n, n);
        let (root, _) = Cholesky::of((block(&x, &x)? + identity(8).kron(&noise)).as_ref())?;
        let mut whitened = block(&x, &query)?;
        root.solve_lower_matrix(whitened.as_mut());
        let latent = block(&query, &query)? - product(whitened.transpose(), whitened.as_ref());
        let noisy = &latent + identity(2).kron(&noise);
        for (options, want) in [(Query::latent(), latent), (Query::noisy(), noisy)] {
            let (posterior, want) = (gp.posterior_with(&query, &options)?, entries(want.as_ref()));
            assert_close(&entries(posterior.covariance()?.as_ref()), &want, 1e-11, 0.0);
            assert_close(&entries(sampled_covariance(&posterior)?.as_ref()), &want, 1e-11, 0.0);
            let diagonal: Vec<_> = want.iter().step_by(7).copied().collect();
            assert_close(&posterior.variance()?, &diagonal, 1e-11, 0.0);
        }
    }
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
fn curves_can_be_sampled_at_their_own_points() -> Result<()> {
    let (x, y) = table(8, 5, 0);
    let gp = LatentKronecker::new(steps(5)).builder().fit(&x, with_gaps(y))?;
    let posterior = gp.posterior([&x[1][..], &x[3], &x[3]])?;
    let want = entries(posterior.covariance()?.as_ref());
    assert_close(&entries(sampled_covariance(&posterior)?.as_ref()), &want, 1e-7, 0.0);
    Ok(())
}

#[test]
fn large_arrays_never_form_their_covariance() -> Result<()> {
    // The dense covariance of this posterior would take 1.3 TB.
    let (x, y) = table(5, 4096, 0);
    let gp = HigherOrder::new([64, 64]).builder().build(&x, &y)?;
    let posterior = gp.posterior(points(100, 2, 1))?;
    assert!(matches!(posterior.covariance(), Err(Error::TooLarge { .. })));
    let first = posterior.variance()?[0];
    let mut weights = vec![0.0; 4096];
    weights[0] = 2.0;
    assert_close(&posterior.scalarize(&weights, 0.0)?.variance()?[..1], &[4.0 * first], 0.0, 1e-8);
    assert_eq!(gp.posterior(points(3, 2, 1))?.sample(2, Sampler::Normal(0))?.shape(), (2, 12_288));
    Ok(())
}

#[test]
fn the_iterative_route_agrees_with_the_exact_one() -> Result<()> {
    let ((x, y), query) = (table(40, 20, 0), points(2, 2, 1));
    let (y, options) = (with_gaps(y), LatentKronecker::new(steps(20)).noise(Param::positive(0.01)));
    let iterative =
        |iterative| options.clone().route(Route::Iterative).iterative(iterative).builder();
    let builder = options.clone().route(Route::Complement).builder();
    let exact = builder.clone().build(&x, &y)?;
    let want = exact.predict(&query)?;
    for tolerance in [1e-2, 1e-3, 1e-8] {
        let gp = iterative(Iterative { tolerance, ..Iterative::default() }).build(&x, &y)?;
        let got = gp.predict(&query)?;
        assert_close(got.mean(), want.mean(), 0.0, tolerance);
        assert_close(got.variance(), want.variance(), 0.0, tolerance);
        assert_close(&gp.predict_mean(&query)?, got.mean(), 1e-12, 0.0);
    }

    // The estimates are unbiased, so their errors fall with the root of the number of probes.
    let (want_value, _, want_gradient) = builder.clone().evidence(&x, &y)?.log_terms()?;
    let many = Iterative { probes: 2000, tolerance: 1e-6, ..Iterative::default() };
    let (value, _, gradient) = iterative(many).evidence(&x, &y)?.log_terms()?;
    assert_close(&[value], &[want_value], 0.2, 0.0);
    assert_close(&gradient, &want_gradient, 0.3, 0.01);

    let rooted =
        iterative(Iterative { roots: Some(2000), ..Iterative::default() }).build(&x, &y)?;
    assert_close(
        rooted.predict(&x[1..2])?.variance(),
        exact.predict(&x[1..2])?.variance(),
        0.0,
        0.1,
    );
    check_gradients(&rooted.at_steps([0.9])?, &query, &[]);

    let exact_likelihood = iterative(Iterative { log_determinants: false, ..Iterative::default() });
    let gp = exact_likelihood.build(&x, &y)?;
    assert_eq!(gp.route(), Route::Iterative);
    assert_close(&[gp.log_likelihood()], &[exact.log_likelihood()], 1e-7, 0.0);

    // A fit by estimates, scored exactly.
    let gp = iterative(Iterative { solves: false, ..Iterative::default() }).fit(&x, &y)?;
    assert_eq!(gp.route(), Route::Complement);
    assert!(gp.log_likelihood() > builder.fit(&x, &y)?.log_likelihood() - 0.5, "{gp}");

    let hurried = iterative(Iterative { max_iterations: 2, ..exact_iteration() }).build(&x, &y);
    assert!(matches!(hurried, Err(Error::NotConverged { iterations: 2, .. })));
    Ok(())
}

#[test]
fn the_route_follows_the_gaps() -> Result<()> {
    let (x, y) = table(30, 10, 0);
    let route = |keep: fn(usize) -> bool| -> Result<Route> {
        let y = Mat::from_fn(30, 10, |i, j| if keep(i + j) { y[i][j] } else { f64::NAN });
        Ok(LatentKronecker::new(steps(10)).builder().build(&x, &y)?.route())
    };
    assert_eq!(route(|k| k % 10 != 0)?, Route::Complement);
    assert_eq!(route(|k| k % 10 == 0)?, Route::Observed);
    Ok(())
}

#[test]
fn conditioning_can_continue_a_curve() -> Result<()> {
    let (x, whole) = table(6, 4, 0);
    let mut y = whole.clone();
    y[2][2..].fill(f64::NAN);
    let builder = LatentKronecker::new(steps(4)).builder().raw_outcomes();
    let rest = [[f64::NAN, f64::NAN, whole[2][2], whole[2][3]]];
    let got = builder.clone().build(&x, &y)?.condition_on(&x[2..3], rest)?.predict(&x)?;
    let want = builder.build(&x, &whole)?.predict(&x)?;
    assert_close(got.mean(), want.mean(), 1e-10, 0.0);
    assert_close(got.variance(), want.variance(), 1e-10, 0.0);
    Ok(())
}

#[test]
fn a_long_table_becomes_curves() -> Result<()> {
    let x = [[2.0, 0.5, 1.0], [1.0, 0.5, 0.0], [1.0, 0.1, 3.0], [2.0, 0.1, 3.0]];
    let long = SupervisedDataset::new(x, [1.0, 2.0, 3.0, 4.0])?;
    let curves = Curves::from_dataset(&long.clone().with_names(["step", "a", "b"], ["y"])?)?;
    assert_eq!(curves.steps, [1.0, 2.0]);
    assert_eq!(entries(curves.x.as_ref()), [0.1, 3.0, 0.5, 0.0, 0.5, 1.0]);
    assert_eq!(format!("{:?}", entries(curves.y.as_ref())), "[3.0, 4.0, 2.0, NaN, NaN, 1.0]");
    assert_eq!(LatentKroneckerGp::fit(&curves)?.steps(), [1.0, 2.0]);
    assert!(matches!(Curves::from_dataset(&long), Err(Error::InvalidOption { .. })));
    let repeated = Curves::from_long(&long.select_rows(&[0, 1, 0])?.observations(), 0);
    assert!(matches!(repeated, Err(Error::Domain { row: 2, column: 0, .. })));
    Ok(())
}

/// The means and variances of each default model, fitted to a table of four outputs.
fn fit_all(x: &Table, y: &Table, query: &Table) -> Result<[gp_models::model::Prediction; 3]> {
    Ok([
        KroneckerMultiTaskGp::fit(x, y)?.predict(query)?,
        HigherOrder::new([2, 2]).builder().fit(x, y)?.predict(query)?,
        LatentKronecker::new(steps(4)).builder().fit(x, y)?.predict(query)?,
    ])
}

fn mapped(table: &Table, map: impl Fn(f64) -> f64) -> Table {
    table.iter().map(|row| row.iter().copied().map(&map).collect()).collect()
}

#[test]
fn units_do_not_matter() -> Result<()> {
    let ((x, y), query) = (table(20, 4, 0), points(3, 2, 1));
    let base = fit_all(&x, &y, &query)?;
    assert_eq!(base, fit_all(&x, &y, &query)?);
    let changes = [(1.7e9, 660.0, 0.0, 1e-12), (0.0, 1e-10, 1e9, 1.0), (0.0, 1e10, 0.0, 1e12)];
    for (x_shift, x_scale, shift, scale) in changes {
        let [x, query] = [&x, &query].map(|x| mapped(x, |x| x_shift + x_scale * x));
        for (got, want) in
            fit_all(&x, &mapped(&y, |y| shift + scale * y), &query)?.iter().zip(&base)
        {
            let mean: Vec<_> = got.mean().iter().map(|mean| (mean - shift) / scale).collect();
            let variance: Vec<_> = got.variance().iter().map(|v| v / scale / scale).collect();
            assert_close(&mean, want.mean(), 1e-3, 0.0);
            assert_close(&variance, want.variance(), 0.0, 0.02);
        }
    }
    Ok(())
}

#[test]
fn degenerate_data_fit() -> Result<()> {
    let ((x, y), query) = (table(12, 4, 0), points(3, 2, 1));
    for p in fit_all(&x, &mapped(&y, |_| 1e9 + 0.1), &query)? {
        assert_close(p.mean(), &[1e9 + 0.1; 12], 0.0, 1e-12);
    }
    for p in fit_all(&x[..1].to_vec(), &vec![vec![5.0; 4]], &query)? {
        assert_close(p.mean(), &[5.0; 12], 1e-9, 0.0);
    }
    let thrice = [mapped(&y, |y| y - 0.1), y.clone(), mapped(&y, |y| y + 0.1)].concat();
    for p in fit_all(&[&x[..], &x, &x].concat(), &thrice, &x)? {
        assert_close(p.mean(), &y.concat(), 0.2, 0.0);
    }
    let gp = KroneckerMultiTaskGp::fit(&x, &y)?;
    let samples =
        gp.posterior([[0.3, 0.3], [0.3, 0.3], [0.3, 0.3 + 1e-12]])?.sample(8, Sampler::Sobol(0))?;
    assert_close(&entries(samples.subcols(0, 8)), &entries(samples.subcols(4, 8)), 2e-3, 0.0);
    let long = gp.predict([&query[..], &points(500, 2, 2), &[vec![1e9, 0.0]]].concat())?;
    assert_close(&long.variance()[..12], gp.predict(&query)?.variance(), 1e-12, 0.0);
    Ok(())
}

#[test]
fn invalid_inputs_are_named() -> Result<()> {
    let (x, y) = table(6, 4, 0);
    let (tasks, array, curves) =
        (KroneckerMultiTask::new, || HigherOrder::new([2, 2]), || LatentKronecker::new(steps(4)));
    macro_rules! refused {
        ($result:expr, $error:pat) => {
            let result = $result;
            assert!(matches!(result, Err($error)), "{:?}", result.err());
        };
    }
    let mut spoiled = y.clone();
    spoiled[3][1] = f64::NAN;
    refused!(tasks().builder().fit(&x, &spoiled), Error::NotFinite { row: 3, column: 1, .. });
    refused!(array().builder().fit(&x, &spoiled), Error::NotFinite { row: 3, column: 1, .. });
    let gp = tasks().builder().build(&x, &y)?;
    refused!(gp.condition_on(&x, &spoiled), Error::NotFinite { row: 3, column: 1, .. });
    spoiled[4][0] = f64::INFINITY;
    refused!(curves().builder().fit(&x, &spoiled), Error::NotFinite { row: 4, column: 0, .. });
    refused!(curves().builder().fit(&x, mapped(&y, |_| f64::NAN)), Error::Empty { argument: "y" });
    refused!(curves().builder().fit(&x[..5], &y), Error::Size { argument: "y", .. });
    refused!(tasks().builder().fit(&x[..0], &y[..0]), Error::Empty { .. });

    let known = Observations::new(&x, &y)?.with_variances(&y)?;
    refused!(curves().builder().fit_to(&known), Error::InvalidOption { option: "y_var", .. });
    refused!(gp.conditioned(&known), Error::InvalidOption { option: "y_var", .. });
    for rank in [0, 5, usize::MAX] {
        refused!(
            tasks().rank(rank).builder().fit(&x, &y),
            Error::InvalidOption { option: "rank", .. }
        );
    }
    refused!(tasks().likelihood_rank(5).builder().fit(&x, &y), Error::InvalidOption { .. });
    refused!(tasks().eta(0.0).builder().fit(&x, &y), Error::InvalidOption { option: "eta", .. });

    refused!(HigherOrder::new([3, 2]).builder().fit(&x, &y), Error::Size { expected: 6, .. });
    refused!(HigherOrder::new([]).builder().fit(&x, &y), Error::InvalidOption { .. });
    refused!(HigherOrder::new([usize::MAX; 2]).builder().fit(&x, &y), Error::TooLarge { .. });
    refused!(array().latent_dims([1]).builder().fit(&x, &y), Error::Size { .. });
    refused!(array().latent_dims([1, 0]).builder().fit(&x, &y), Error::InvalidOption { .. });
    refused!(array().latent_kernels([Rbf::ard(1)]).builder().fit(&x, &y), Error::Size { .. });
    let silent = array().noise(Param::real(0.0).frozen()).builder().fit(&x, &y);
    refused!(silent, Error::InvalidOption { option: "noise", .. });

    refused!(
        LatentKronecker::new(steps(3)).builder().fit(&x, &y),
        Error::Size { argument: "steps", .. }
    );
    let loose = Iterative { tolerance: f64::NAN, ..Iterative::default() };
    refused!(curves().iterative(loose).builder().fit(&x, &y), Error::InvalidOption { .. });
    let gp = curves().builder().build(&x, &y)?;
    refused!(gp.at_steps([0.0, f64::NAN]), Error::NotFinite { argument: "steps", row: 1, .. });
    refused!(gp.at_steps([]), Error::Empty { argument: "steps" });
    Ok(())
}

#[test]
fn frozen_latent_points_stay() -> Result<()> {
    let ((x, y), builder) =
        (table(6, 4, 0), HigherOrder::new([2, 2]).learn_latents(false).builder());
    let start = builder.clone().build(&x, &y)?.params().get("latent")?;
    assert_eq!(builder.fit(&x, &y)?.params().get("latent")?, start);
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
fn fitted_values_move_by_name() -> Result<()> {
    let ((x, y), builder) = (table(8, 4, 0), HigherOrder::new([2, 2]).builder());
    let fitted = builder.clone().fit(&x, &y)?;
    let fold = builder.build(&x[1..], &y[1..])?.with_state(&fitted.named_state())?;
    let whole = fold.condition_on(&x[..1], &y[..1])?;
    assert_close(whole.predict(&x)?.mean(), fitted.predict(&x)?.mean(), 1e-8, 0.0);
    Ok(())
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
    check("higher_order", HigherOrder::new([2, 2]).builder(), &changes)?;
    let changes = [
        ("\"training\":[0.0,", "\"training\":["),
        ("\"queried\":null", "\"queried\":[]"),
        ("\"roots\":null", "\"roots\":4000000000000"),
    ];
    check("latent_kronecker", LatentKronecker::new(steps(4)).builder(), &changes)
}
