//! The higher-order model.

use gp_models::kronecker::LatentInit;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::random::{normal, seeded};
use gp_models::testing::{check_contract, check_gradients, check_model};
use gp_models::{Error, Result};

use crate::common::{assert_close, assert_gradient, points};
use crate::{Table, table};

#[test]
fn higher_order_models_keep_the_contract() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (table(9, 12, 0), table(3, 12, 1));
    let new = Observations::new(&new_x, &new_y)?;
    for init in [LatentInit::Similarity, LatentInit::Uniform, LatentInit::Gp, LatentInit::Grid] {
        let options = HigherOrder::new([2, 3, 2]).latent_dims([1, 2, 1]).latent_init(init);
        check_contract(&options.builder().fit(&x, &y)?, &new_x, &[0, 1], &new);
    }
    let gp = HigherOrder::new([4, 3]).builder().build(&x, &y)?;
    check_model(&gp, points(15, 2, 2));
    check_gradients(&gp, points(15, 2, 2), &[0, 1]);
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
fn frozen_latent_points_stay() -> Result<()> {
    let ((x, y), builder) =
        (table(6, 4, 0), HigherOrder::new([2, 2]).learn_latents(false).builder());
    let start = builder.clone().build(&x, &y)?.params().get("latent")?;
    assert_eq!(builder.fit(&x, &y)?.params().get("latent")?, start);
    Ok(())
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
fn a_fit_finds_the_order_of_shuffled_axes() -> Result<()> {
    const PLACES: [[u8; 6]; 2] = [[3, 0, 5, 1, 4, 2], [1, 4, 0, 3, 5, 2]];
    for (seed, noise) in [(0, 0.05), (1, 0.05), (2, 0.05), (3, 0.4), (4, 0.4)] {
        let (x, rng) = (points(20, 2, seed), &mut seeded(!seed));
        let mut pixel = |x: &[f64], j: usize| {
            let [u, v] = [PLACES[0][j / 6], PLACES[1][j % 6]].map(|place| f64::from(place) / 5.0);
            2.0 * (-8.0 * ((u - x[0]).powi(2) + (v - x[1]).powi(2))).exp() + noise * normal(rng)
        };
        let y: Table = x.iter().map(|x| (0..36).map(|j| pixel(x, j)).collect()).collect();
        let gp = HigherOrder::new([6, 6]).builder().fit(&x, &y)?;

        // The true points are one choice among those that the fit has.
        let truth: Vec<_> = PLACES.concat().iter().map(|&place| f64::from(place) / 5.0).collect();
        let options = HigherOrder::new([6, 6]).learn_latents(false);
        let told =
            options.builder().build(&x, &y)?.with_params(|params| params.set("latent", &truth))?;
        assert!(gp.log_posterior() >= told.refit(&Fit::default())?.log_posterior(), "{seed}: {gp}");
    }
    Ok(())
}
