//! Awkward and malformed data give the right answer or a typed error.

mod common;

use common::assert_close;
use gp_models::exact::GpBuilder;
use gp_models::fit::Termination;
use gp_models::model::Prediction;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::prior::NoPrior;
use gp_models::{Error, Result};

const Q: [f64; 3] = [0.25, 0.5, 0.9];

fn grid(n: usize) -> Vec<f64> {
    (0..n).map(|i| i as f64 / (n - 1) as f64).collect()
}

fn mapped(values: &[f64], map: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().map(|&value| map(value)).collect()
}

fn wave(x: &[f64]) -> Vec<f64> {
    mapped(x, |x| (6.0 * x).sin())
}

fn base() -> (Vec<f64>, Vec<f64>) {
    (grid(12), wave(&grid(12)))
}

fn base_model() -> SingleTaskGp {
    SingleTaskGp::fit(base().0, base().1).unwrap()
}

/// `p` is the base answer for outcomes `offset + scale · y`.
#[track_caller]
fn assert_same_as_base(p: &Prediction, offset: f64, scale: f64) {
    let want = base_model().predict(Q).unwrap();
    assert_close(&mapped(p.mean(), |mean| (mean - offset) / scale), want.mean(), 1e-4, 0.0);
    assert_close(
        &mapped(p.variance(), |variance| variance / scale / scale),
        want.variance(),
        0.0,
        0.01,
    );
}

fn fixed<K: Kernel>(kernel: K, noise: f64) -> GpBuilder<K, ZeroMean, Noise<NoPrior>> {
    Gp::builder()
        .kernel(kernel)
        .mean(ZeroMean)
        .likelihood(Noise::fixed(noise))
        .raw_inputs()
        .raw_outcomes()
}

#[test]
fn the_base_answer() -> Result<()> {
    let p = base_model().predict(Q)?;
    assert_close(p.mean(), &[0.9989, 0.1412, -0.7675], 1e-4, 0.0);
    assert_close(p.variance(), &[1.5e-4, 1.5e-4, 2.0e-4], 1e-5, 0.0);
    Ok(())
}

#[test]
fn repeated_and_nearly_repeated_rows() -> Result<()> {
    let (u, y) = base();
    let shifted: Vec<_> =
        [-0.1, 0.0, 0.1].iter().flat_map(|shift| mapped(&y, |y| y + shift)).collect();
    let gp = SingleTaskGp::fit(u.repeat(3), shifted)?;
    assert_eq!(gp.observations().len(), 36);
    assert_close(gp.predict(Q)?.mean(), &wave(&Q), 0.03, 0.0);

    let x: Vec<_> = u.into_iter().chain((0..50).map(|k| 0.4 + f64::from(k) * 1e-10)).collect();
    assert_close(SingleTaskGp::fit(&x, wave(&x))?.predict(Q)?.mean(), &wave(&Q), 0.01, 0.0);
    Ok(())
}

#[test]
fn known_noise_of_zero() -> Result<()> {
    let (mut x, mut y) = base();
    x.push(x[4]);
    y.push(y[4] + 0.2);
    let gp = Gp::builder().fit_to(&Observations::new(&x, &y)?.with_variances(&[0.0; 13])?)?;
    assert_close(gp.predict([x[4]])?.mean(), &[y[4] + 0.1], 1e-3, 0.0);
    assert_eq!(gp.noise_variances(), [1e-6; 13]);
    Ok(())
}

#[test]
fn variance_near_zero() -> Result<()> {
    let (x, kernel) = (grid(40), Rbf::ard(1).with_lengthscale(0.5));
    let p = fixed(kernel.clone(), 1e-6).build(&x, wave(&x))?.predict([0.5])?;
    assert_close(p.mean(), &[0.141_137_767_183], 1e-8, 0.0);
    assert_close(p.variance(), &[1.266_570_27e-7], 0.0, 1e-4);
    let p = fixed(kernel.clone(), 1e-14).build(&x, wave(&x))?.predict(grid(101))?;
    assert!(p.variance().iter().all(|&variance| variance >= 0.0));
    assert!(fixed(kernel, 0.0).build(&x, wave(&x))?.jitter() > 0.0);
    Ok(())
}

#[test]
fn singular_joint_posterior() -> Result<()> {
    let posterior = base_model().posterior([0.3, 0.3, 0.3 + 1e-12])?;
    let covariance = posterior.covariance()?;
    assert_eq!(covariance, covariance.transpose().to_owned());
    for draw in posterior.sample(100, Sampler::Normal(0))?.row_iter() {
        assert_close(&[draw[1], draw[2]], &[draw[0]; 2], 2e-3, 0.0);
    }
    Ok(())
}

#[test]
fn matern_at_zero_distance() -> Result<()> {
    fn at_half<F: Profile + Default>() -> Result<[f64; 4]> {
        let (x, y) = ([0.0, 0.5, 0.5, 1.0], [0.0, 1.0, 1.0, 3.0]);
        let builder = fixed(Stationary::<F>::ard(1).with_lengthscale(0.5), 0.01);
        common::assert_gradient(&mut builder.clone().objective(x, y)?);
        let (mut by_mean, mut by_variance) = ([0.0], [0.0]);
        let at = builder.build(x, y)?.predictor().with_gradients(
            &[0.5],
            &mut by_mean,
            &mut by_variance,
        )?;
        Ok([at.mean, at.variance, by_mean[0], by_variance[0]])
    }
    use gp_models::kernel::profile;
    assert_close(
        &at_half::<profile::Matern52>()?,
        &[1.003_497_004_61, 0.004_952_555_39, 3.969_338_257_34, 0.0],
        1e-9,
        0.0,
    );
    let rough = [at_half::<profile::Matern12>()?, at_half::<profile::Matern32>()?];
    assert!(rough.as_flattened().iter().all(|value| value.is_finite()));
    Ok(())
}

#[test]
fn timestamps_and_extreme_input_ranges() -> Result<()> {
    let (u, y) = base();
    for (offset, scale) in [(1.7e9, 660.0), (0.0, 1e-10), (0.0, 1e10)] {
        let place = |u| offset + scale * u;
        assert_same_as_base(
            &SingleTaskGp::fit(mapped(&u, place), &y)?.predict(mapped(&Q, place))?,
            0.0,
            1.0,
        );
    }
    // Narrow rows take differences; wide ones take GEMM, which must repair this pair.
    for width in [1, 100] {
        let stamps = [0.0, 1.7e12, 1.7e12 + 1.0, 1.0, 2.0, 3.0, 4.0, 5.0];
        let x = stamps.map(|stamp| [vec![stamp], vec![0.0; width - 1]].concat());
        let k = Rbf::ard(width).with_lengthscale(1.0).matrix(&x, &x)?;
        assert_close(&[k[(1, 2)]], &[0.606_530_659_712_63], 1e-12, 0.0);
    }
    Ok(())
}

#[test]
fn constant_column() -> Result<()> {
    let (u, y) = base();
    let gp = SingleTaskGp::fit(u.iter().map(|&u| [u, 7.0]).collect::<Vec<_>>(), y)?;
    for constant in [7.0, 7.001] {
        assert_close(
            gp.predict(Q.map(|q| [q, constant]))?.mean(),
            base_model().predict(Q)?.mean(),
            1e-3,
            0.0,
        );
    }
    Ok(())
}

#[test]
fn constant_outcome() -> Result<()> {
    for constant in [0.1, 1e9 + 0.1] {
        let p = SingleTaskGp::fit(grid(12), [constant; 12])?.predict(Q)?;
        assert_close(p.mean(), &[constant; 3], 0.0, 1e-12);
        assert!(p.variance().iter().all(|variance| (0.0..f64::INFINITY).contains(variance)));
    }
    Ok(())
}

#[test]
fn one_row_and_none() -> Result<()> {
    let p = SingleTaskGp::fit([0.3], [5.0])?.predict([0.3, 0.9])?;
    assert_close(p.mean(), &[5.0; 2], 1e-12, 0.0);
    assert!(p.variance()[1] > p.variance()[0]);
    assert!(matches!(
        SingleTaskGp::fit([[0.0; 1]; 0], [0.0; 0]),
        Err(Error::Empty { argument: "x" })
    ));
    assert!(matches!(
        SingleTaskGp::fit([[0.0; 0]; 2], [0.0; 2]),
        Err(Error::Empty { argument: "x" })
    ));
    Ok(())
}

#[test]
fn extreme_outcomes() -> Result<()> {
    let (u, y) = base();
    for (offset, scale) in [(0.0, 1e-12), (0.0, 1e-4), (0.0, 1e12), (1e9, 1.0)] {
        assert_same_as_base(
            &SingleTaskGp::fit(&u, mapped(&y, |y| offset + scale * y))?.predict(Q)?,
            offset,
            scale,
        );
    }
    let huge = SingleTaskGp::fit(&u, mapped(&y, |y| 1e160 * y))?;
    assert!(matches!(huge.predict(Q), Err(Error::Overflow { .. })));
    Ok(())
}

#[test]
fn noise_free_smooth_data() -> Result<()> {
    let x: Vec<_> =
        (1..=60).map(|i| [2.0, 3.0].map(|p: f64| (f64::from(i) * p.sqrt()).fract())).collect();
    let y: Vec<_> = x.iter().map(|x| 2.0 * x[0] - x[1]).collect();
    let gp = SingleTaskGp::fit(&x, &y)?;
    assert_close(gp.predict([[0.25, 0.5], [0.6, 0.1]])?.mean(), &[0.0, 1.1], 0.01, 0.0);
    assert!(gp.log_posterior() > Gp::builder().build(&x, &y)?.log_posterior());
    assert_ne!(gp.report().termination, Termination::NotFitted);
    assert_eq!(gp.report().on_bounds, ["likelihood.noise"]);
    Ok(())
}

#[test]
fn many_columns() -> Result<()> {
    let primes: Vec<_> =
        (2..).filter(|n| (2..*n).all(|k| n % k != 0)).take(100).map(f64::from).collect();
    let x: Vec<Vec<f64>> =
        (1..=220).map(|i| mapped(&primes, |p| (f64::from(i * i) * p.sqrt()).fract())).collect();
    let y: Vec<_> = x.iter().map(|x| (3.0 * x[0]).sin() + x[1]).collect();
    let p = SingleTaskGp::fit(&x[..120], &y[..120])?.predict(&x[120..])?;
    let squares: f64 = p.mean().iter().zip(&y[120..]).map(|(mean, y)| (mean - y).powi(2)).sum();
    assert!((squares / 100.0).sqrt() < 0.05);
    Ok(())
}

#[test]
fn impossible_sizes_are_refused() {
    let many = grid(1_000_000);
    assert!(matches!(base_model().posterior(&many), Err(Error::TooLarge { .. })));
    let error = SingleTaskGp::fit(&many, &many).unwrap_err();
    assert!(matches!(error, Error::TooLarge { bytes: 16_000_000_000_000, .. }));
    assert!(error.to_string().contains("variational"));
}

#[test]
fn other_rows_in_the_query_do_not_matter() -> Result<()> {
    let gp = base_model();
    let crowd = gp.predict([&Q[..], &[1e9, -1e300], &grid(50)].concat())?;
    let together = gp.predict(Q)?;
    for (i, q) in Q.into_iter().enumerate() {
        let alone = gp.predictor().at(&[q])?;
        for p in [&crowd, &together] {
            assert_close(
                &[p.mean()[i], p.variance()[i]],
                &[alone.mean, alone.variance],
                1e-12,
                0.0,
            );
        }
    }
    let y = base().1;
    let mean = y.iter().sum::<f64>() / 12.0;
    let variance = y.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / 11.0;
    assert_close(
        &crowd.mean()[3..5],
        &[mean + variance.sqrt() * gp.params().mean.constant.value(); 2],
        1e-12,
        0.0,
    );
    assert_close(&crowd.variance()[3..5], &[variance; 2], 1e-12, 0.0);
    Ok(())
}

#[test]
fn single_precision_data() -> Result<()> {
    let narrow =
        |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect::<Vec<_>>();
    let (x, y) = (narrow(grid(200)), narrow(wave(&grid(200))));
    let p = SingleTaskGp::fit(&x, &y)?.predict(Q)?;
    assert_close(p.mean(), &wave(&Q), 1e-3, 0.0);
    assert_close(p.variance(), &[1.7e-6, 1.5e-6, 2.3e-6], 1e-7, 0.0);
    let p = Gp::builder().precision::<f32>().fit(&x, &y)?.predict(Q)?;
    assert_close(p.mean(), &wave(&Q), 1e-2, 0.0);
    assert!(p.variance().iter().all(|variance| (0.0..f64::INFINITY).contains(variance)));
    Ok(())
}

#[test]
fn fits_repeat_bit_for_bit() -> Result<()> {
    assert_eq!(base_model().predict(Q)?, base_model().predict(Q)?);
    let (x, y) = common::data(700, 3, 0);
    let threaded = || {
        Gp::builder()
            .fit_options(Fit::default().optimizer(Lbfgs { max_iterations: 2, ..Lbfgs::default() }))
            .fit(&x, &y)
    };
    assert_eq!(threaded()?.predict(&x)?, threaded()?.predict(&x)?);
    let (mut u, mut y) = base();
    u.reverse();
    y.reverse();
    assert_same_as_base(&SingleTaskGp::fit(u, y)?.predict(Q)?, 0.0, 1.0);
    Ok(())
}

#[test]
fn malformed_data() {
    let (u, y) = base();
    let spoiled =
        |values: &[f64], row: usize, value| [&values[..row], &[value], &values[row + 1..]].concat();
    let fit = |x: &[f64], y: &[f64]| SingleTaskGp::fit(x, y).unwrap_err().to_string();
    assert_eq!(fit(&spoiled(&u, 3, f64::NAN), &y), "`x` is NaN at row 3, column 0");
    assert_eq!(fit(&u, &spoiled(&y, 3, f64::INFINITY)), "`y` is inf at row 3, column 0");
    assert_eq!(fit(&u, &y[..11]), "`y` has 11 rows, expected 12");
    let variances = spoiled(&[0.1; 12], 2, -0.01);
    let error = Observations::new(&u, &y).unwrap().with_variances(&variances).err().unwrap();
    assert!(matches!(
        error,
        Error::Domain { argument: "y_var", row: 2, column: 0, value: -0.01, .. }
    ));

    let gp = base_model();
    assert_eq!(
        gp.predict([0.25, f64::NAN]).unwrap_err().to_string(),
        "`x` is NaN at row 1, column 0"
    );
    assert_eq!(gp.predict([[0.1, 0.2]]).unwrap_err().to_string(), "`x` has 2 columns, expected 1");
    assert!(matches!(gp.predict([vec![0.1], vec![]]), Err(Error::Ragged { row: 1, .. })));
    assert!(matches!(gp.predict(Flat::new(&[0.1; 3], 2)), Err(Error::Ragged { row: 1, .. })));
    assert!(matches!(gp.predictor().at(&[f64::NEG_INFINITY]), Err(Error::NotFinite { .. })));
}

#[test]
fn files_of_version_1_load() -> Result<()> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/v1");
    assert_same_as_base(
        &SingleTaskGp::load(format!("{folder}/single_task.json"))?.predict(Q)?,
        0.0,
        1.0,
    );
    let (saved, fresh) =
        (NuboGp::load(format!("{folder}/nubo.json"))?, Nubo::builder().fit(base().0, base().1)?);
    assert_close(saved.predict(Q)?.mean(), fresh.predict(Q)?.mean(), 1e-6, 0.0);
    Ok(())
}
