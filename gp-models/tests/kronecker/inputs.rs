//! Hard and bad inputs, on all three models.

use gp_models::kronecker::Iterative;
use gp_models::prelude::*;
use gp_models::testing::{HardInput, Layout, check_hard_inputs, check_saving};
use gp_models::{Error, Result};

use crate::common::{assert_close, points};
use crate::{Table, steps, table};

#[test]
fn hard_inputs() {
    let kinds = &HardInput::all_but(&[HardInput::KnownNoiseOfZero]);
    let layout = Layout { outputs: 2, ..Layout::default() };
    check_hard_inputs(|data| KroneckerMultiTask::new().builder().fit_to(data), layout, kinds);
    check_hard_inputs(|data| HigherOrder::new([2]).builder().fit_to(data), layout, kinds);
    check_hard_inputs(|data| LatentKronecker::new(steps(2)).builder().fit_to(data), layout, kinds);
}

#[test]
fn one_step_at_fixed_parameters_is_the_exact_model() -> Result<()> {
    let builder = |noise| {
        let options = LatentKronecker::new([0.0]).t_kernel(Rbf::ard(1));
        options.noise(Param::positive(noise)).builder().raw_inputs().raw_outcomes()
    };
    let x: Vec<_> = (0..40).map(|i| f64::from(i) / 39.0).collect();
    let y: Vec<_> = x.iter().map(|x| (6.0 * x).sin()).collect();
    let smooth = |noise| builder(noise).kernel(Rbf::ard(1).with_lengthscale(0.5)).build(&x, &y);
    let p = smooth(1e-6)?.predict([0.5])?;
    assert_close(p.mean(), &[0.141137767183], 1e-8, 0.0);
    assert_close(p.variance(), &[1.26657027e-7], 0.0, 1e-4);
    assert!(smooth(1e-14)?.predict(&x)?.variance().iter().all(|&variance| variance >= 0.0));

    let builder = builder(0.01).kernel(Matern52::ard(1).with_lengthscale(0.5));
    let gp = builder.build([0.0, 0.5, 0.5, 1.0], [0.0, 1.0, 1.0, 3.0])?;
    let (mut by_mean, mut by_variance) = ([0.0], [0.0]);
    let at = gp.predictor().with_gradients(&[0.5], &mut by_mean, &mut by_variance)?;
    let got = [at.mean, at.variance, by_mean[0], by_variance[0]];
    assert_close(&got, &[1.00349700461, 0.00495255539, 3.96933825734, 0.0], 1e-9, 0.0);
    Ok(())
}

#[test]
fn learned_and_nonlinear_transforms() -> Result<()> {
    let (x, mut y) = table(10, 2, 0);
    let builder = KroneckerMultiTask::new().builder().normalize().input_transform(Warp::new());
    let gp = builder.clone().fit(&x, &y)?;
    check_saving(&gp, &x);
    let other = builder.clone().build(&x, &y)?;
    assert_ne!(other.predict(&x)?, gp.predict(&x)?);
    assert_eq!(other.with_state(&gp.named_state())?.predict(&x)?, gp.predict(&x)?);
    y[1][0] = 0.0;
    let logged = builder.outcome_transform(OutcomeTransform::log()).fit(&x, &y);
    assert!(matches!(logged, Err(Error::Domain { argument: "y", row: 1, .. })));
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
    let by_stratum = OutcomeTransform::stratified_standardize(0, [0.0]);
    refused!(
        tasks().builder().outcome_transform(by_stratum).fit([0.0; 6], &y.concat()[..6]),
        Error::InvalidOption { option: "outcome_transform", .. }
    );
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
