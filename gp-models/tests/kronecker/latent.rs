//! The latent model: its routes, gaps and steps.

use gp_models::faer::Mat;
use gp_models::fit::Evidence;
use gp_models::kronecker::{Curves, Iterative, Route};
use gp_models::prelude::*;
use gp_models::testing::{check_contract, check_gradients};
use gp_models::{Error, Result};

use crate::common::{assert_close, points};
use crate::{entries, sampled_covariance, steps, table, with_gaps};

fn exact_iteration() -> Iterative {
    Iterative { tolerance: 1e-12, ..Iterative::default() }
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
fn curves_can_be_sampled_at_their_own_points() -> Result<()> {
    let (x, y) = table(8, 5, 0);
    let gp = LatentKronecker::new(steps(5)).builder().fit(&x, with_gaps(y))?;
    let posterior = gp.posterior([&x[1][..], &x[3], &x[3]])?;
    let want = entries(posterior.covariance()?.as_ref());
    assert_close(&entries(sampled_covariance(&posterior)?.as_ref()), &want, 1e-7, 0.0);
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
