//! Each kind of posterior, and the samplers, against closed forms.

mod common;

use common::{assert_close, data, points};
use gp_models::faer::{Mat, MatRef, mat};
use gp_models::mixture::MixtureModel;
use gp_models::posterior::{Ensemble, Gaussian, Posterior, Sampler};
use gp_models::prelude::*;
use gp_models::special::{normal_cdf, normal_pdf, normal_quantile};
use gp_models::{Error, Result};

fn normal(outputs: usize, mean: &[f64], covariance: Mat<f64>) -> Posterior<'static> {
    Gaussian::new(outputs, mean.to_vec(), covariance).unwrap().into()
}

fn entries(matrix: Mat<f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

#[test]
fn a_normal_has_its_closed_forms() -> Result<()> {
    let p = normal(2, &[1.0, -2.0], mat![[4.0, 0.0], [2.0, 10.0]]);
    assert_eq!(entries(p.samples_from([[1.0, 2.0]])?), [3.0, 5.0]);
    assert_close(&p.quantile(normal_cdf(1.0))?, &[3.0, 10_f64.sqrt() - 2.0], 1e-9, 0.0);
    assert_close(
        &p.density(&[3.0, -2.0])?,
        &[normal_pdf(1.0) / 2.0, normal_pdf(0.0) / 10_f64.sqrt()],
        1e-15,
        0.0,
    );
    let scalar = p.scalarize(&[2.0, -1.0], 0.5)?;
    assert_eq!((scalar.mean()?, scalar.variance()?), (vec![4.5], vec![18.0]));
    assert_eq!(entries(p.clone().select(&[1, 0])?.covariance()?), [10.0, 2.0, 2.0, 4.0]);
    assert!(
        p.quantile(1.0).is_err() && p.density(&[0.0]).is_err() && p.samples_from([0.0]).is_err()
    );
    assert!(p.scalarize(&[1.0], 0.0).is_err() && p.select(&[2]).is_err());
    Ok(())
}

#[test]
fn jitter_for_a_large_output_leaves_a_small_one_alone() -> Result<()> {
    let p = normal(3, &[0.0; 3], mat![[1e12, 0.0, 0.0], [1e12, 1e12, 0.0], [0.0, 0.0, 1e-12]]);
    assert_close(&entries(p.samples_from([[1.0, 1.0, 1.0]])?), &[1e6, 1e6, 1e-6], 0.0, 1e-5);
    Ok(())
}

#[test]
fn a_small_task_keeps_its_scale_beside_a_large_one() -> Result<()> {
    let (x, y) = data(16, 1, 0);
    let long: Vec<_> = (0..16).map(|i| [x[i][0], (i % 2) as f64]).collect();
    let small_task = |scales: [f64; 2]| -> Result<Vec<f64>> {
        let y: Vec<_> = (0..16).map(|i| scales[i % 2] * y[i]).collect();
        let gp = MultiTask::new(1).builder().build(&long, y)?;
        // The repeated point makes the covariance singular, so sampling adds jitter.
        let samples = gp.posterior([0.3; 6])?.sample(1, Sampler::Normal(0))?;
        let plan = FantasyPlan::sampled(1, Sampler::Normal(0));
        let ahead = gp.fantasize([0.3], &plan)?.predict([0.35])?;
        let deviation = ahead.variance[(0, 1)].sqrt();
        Ok([samples[(0, 11)], ahead.mean[(0, 1)], deviation].map(|y| y / scales[1]).into())
    };
    assert_close(&small_task([1e6, 1e-6])?, &small_task([1.0, 1.0])?, 1e-4, 0.0);
    Ok(())
}

#[test]
fn many_points_are_sampled_with_the_lower_factor() -> Result<()> {
    // The factor of Brownian motion at the whole numbers is all ones, so a draw is a running sum.
    let n = 131;
    let p = normal(1, &vec![0.0; n], Mat::from_fn(n, n, |i, j| (i.min(j) + 1) as f64));
    let base = Sampler::Normal(0).base_samples(3, n)?;
    let sums = Mat::from_fn(3, n, |s, j| base.get(s, ..j + 1).sum());
    assert!((p.samples_from(&base)? - sums).norm_max() < 1e-12);
    Ok(())
}

#[test]
fn results_too_large_to_hold_are_errors() -> Result<()> {
    let (x, cost) = (vec![0.5; 1_000_000], Deterministic::affine([1.0])?);
    let too_large = |error: Option<Error>| matches!(error, Some(Error::TooLarge { .. }));
    assert!(too_large(cost.posterior(&x)?.sample(1_000_000, Sampler::Normal(0)).err()));
    let both = ModelList::new([cost.clone(), cost])?.posterior(&x)?;
    assert!(too_large(both.scalarize(&[1.0, 1.0], 0.0).err()));
    Ok(())
}

#[test]
fn a_mixture_has_its_closed_forms() -> Result<()> {
    let near = normal(1, &[0.0, 1.0], mat![[1.0, 0.0], [0.5, 1.0]]);
    let far = normal(1, &[40.0, -1.0], mat![[9.0, 0.0], [0.0, 4.0]]);
    let p = Posterior::mixture(vec![near, far])?;
    assert_eq!(p.mean()?, [20.0, 0.0]);
    assert_eq!(entries(p.covariance()?), [405.0, -19.75, -19.75, 3.5]);
    assert_eq!(entries(p.samples_from([[1.0, 0.0]])?), [1.0, 1.5, 43.0, -1.0]);
    assert_close(
        &p.density(&[0.0, 1.0])?[1..],
        &[0.5 * normal_pdf(0.0) + 0.25 * normal_pdf(1.0)],
        1e-15,
        0.0,
    );
    for level in [1e-12, 0.01, 0.49, 0.5, 0.51, 0.999] {
        assert_close(&p.cdf(&p.quantile(level)?)?, &[level; 2], 0.0, 1e-10);
    }
    assert_close(&p.quantile(0.75)?[..1], &[40.0], 1e-9, 0.0);
    assert_eq!(p.scalarize(&[-2.0], 1.0)?.variance()?, [1620.0, 14.0]);
    assert!(matches!(Posterior::mixture(vec![]), Err(Error::Empty { .. })));
    assert!(Posterior::mixture(vec![p, normal(1, &[0.0], mat![[1.0]])]).is_err());
    Ok(())
}

#[test]
fn an_ensemble_has_its_closed_forms() -> Result<()> {
    let values = mat![[3.0, 0.0], [1.0, 2.0], [2.0, 4.0]];
    let p = Posterior::from(Ensemble::new(2, values, Some(&[1.0, 2.0, 1.0]))?);
    assert_eq!(p.mean()?, [1.75, 2.0]);
    assert_close(&entries(p.covariance()?), &[1.1, -0.8, -0.8, 3.2], 1e-14, 0.0);
    assert_eq!((p.quantile(0.6)?, p.cdf(&[2.0, 1.0])?), (vec![2.0, 2.0], vec![0.75, 0.25]));
    assert_eq!(
        entries(p.scalarize(&[1.0, 1.0], 1.0)?.samples_from([-3.0, 0.0, 3.0])?),
        [4.0, 4.0, 7.0]
    );
    let inner = Ensemble::new(1, mat![[0.0], [1.0], [2.0]], Some(&[0.0, 1.0, 0.0]))?;
    assert_eq!(entries(Posterior::from(inner).samples_from([-99.0, 99.0])?), [1.0; 2]);
    // Two members have variance (a - b)² / 2 at any positive weights.
    let lopsided = Ensemble::new(1, mat![[0.0], [2.0]], Some(&[1.0, 1e-18]))?;
    assert_close(&Posterior::from(lopsided).variance()?, &[2.0], 1e-12, 0.0);
    Ok(())
}

#[test]
fn a_list_interleaves_independent_members() -> Result<()> {
    let first = normal(1, &[1.0, 2.0], mat![[4.0, 0.0], [2.0, 2.0]]);
    let second = normal(1, &[10.0, 20.0], mat![[9.0, 0.0], [0.0, 16.0]]);
    let p = Posterior::list(vec![first.clone(), second.clone()])?;
    assert!(p.is_gaussian());
    let dense = normal(2, &[1.0, 10.0, 2.0, 20.0], p.covariance()?);
    assert_eq!((p.mean()?, p.variance()?), (dense.mean()?, vec![4.0, 9.0, 2.0, 16.0]));
    assert_eq!(p.sample(3, Sampler::Normal(0))?.shape(), (3, 4));
    assert_eq!(
        p.samples_from([[1.0, 2.0, 3.0, 4.0]])?,
        dense.samples_from([[1.0, 2.0, 3.0, 4.0]])?
    );
    assert_eq!(entries(p.scalarize(&[1.0, 2.0], 0.0)?.covariance()?), [40.0, 2.0, 2.0, 66.0]);
    assert_eq!(p.clone().select(&[1, 0])?.mean()?, [10.0, 1.0, 20.0, 2.0]);
    assert!(matches!(p.select(&[1])?, Posterior::Gaussian(_)));

    let mixture = |members: usize| {
        Posterior::mixture([first.clone(), second.clone(), first.clone()][..members].to_vec())
    };
    let p = Posterior::list(vec![mixture(2)?, second.clone()])?;
    assert!(matches!(p, Posterior::Mixture(_)));
    assert_eq!(
        entries(p.samples_from([[0.0; 4]])?),
        [1.0, 10.0, 2.0, 20.0, 10.0, 10.0, 20.0, 20.0]
    );
    let unequal = Posterior::list(vec![mixture(2)?, mixture(3)?])?;
    let samples = unequal.samples_from([[0.0; 4]])?;
    let average: Vec<_> = samples.col_iter().map(|column| column.sum() / 6.0).collect();
    assert_close(&average, &unequal.mean()?, 1e-14, 0.0);
    Ok(())
}

#[test]
fn appending_points_keeps_the_samples_of_a_list_with_a_fixed_member() -> Result<()> {
    let ((x, y), query) = (data(10, 2, 0), points(3, 2, 1));
    let gp = Gp::builder().build(&x, &y)?;
    let list = ModelList::new((gp.clone(), Deterministic::affine([1.0, 2.0])?, gp))?;
    let all = list.posterior(&query)?.sample(4, Sampler::Sobol(0))?;
    for q in 1..3 {
        let some = list.posterior(&query[..q])?.sample(4, Sampler::Sobol(0))?;
        assert!((some - all.subcols(0, 3 * q)).norm_max() < 1e-12);
    }
    Ok(())
}

#[test]
fn sets_of_points_have_the_posteriors_that_they_have_alone() -> Result<()> {
    let ((x, y), mut query) = (data(70, 2, 0), points(103, 2, 1));
    let gp = Gp::builder().outcome_transform(OutcomeTransform::log()).build(&x, &y)?;
    for (size, options) in
        [(4, Query::noisy()), (4, Query::with_noise([0.1])?), (60, Query::latent())]
    {
        let sets: Vec<_> = query.chunks(size).collect();
        let all = gp.posteriors(&sets, &options)?;
        assert_eq!(all.len(), sets.len());
        for (got, set) in all.iter().zip(sets) {
            let want = gp.posterior_with(set, &options)?;
            assert_close(&got.mean()?, &want.mean()?, 1e-12, 0.0);
            assert_close(&entries(got.covariance()?), &entries(want.covariance()?), 1e-12, 0.0);
        }
    }
    query[9][1] = f64::NAN;
    let failed = gp.posteriors(&query.chunks(4).collect::<Vec<_>>(), &Query::latent());
    assert!(matches!(failed, Err(Error::NotFinite { row: 1, column: 1, .. })));
    Ok(())
}

#[test]
fn a_singular_posterior_can_be_sampled() -> Result<()> {
    let x: Vec<_> = (0..12).map(|i| f64::from(i) / 11.0).collect();
    let gp = SingleTaskGp::fit(&x, x.iter().map(|x| (6.0 * x).sin()).collect::<Vec<_>>())?;
    let samples = gp.posterior([0.3, 0.3, 0.3 + 1e-12])?.sample(64, Sampler::Normal(0))?;
    assert!(samples.row_iter().all(|row| row.max().unwrap() - row.min().unwrap() < 1e-5));
    Ok(())
}

#[test]
fn transformed_posteriors_agree_with_their_samples() -> Result<()> {
    let ((x, y), query) = (data(30, 2, 0), points(2, 2, 1));
    let y: Vec<_> = y.iter().map(|y| y + 1.0).collect();
    let steps = [OutcomeTransform::log(), OutcomeTransform::power(-1.0), OutcomeTransform::bilog()];
    for step in steps {
        let gp = Gp::builder().outcome_transform(step).standardize().build(&x, &y)?;
        let p = gp.posterior_with(&query, &Query::noisy())?;
        let samples = p.sample(1 << 14, Sampler::Sobol(0))?;
        let sampled = Posterior::from(Ensemble::new(1, samples, None)?);
        assert_close(&sampled.mean()?, &p.mean()?, 0.0, 1e-4);
        assert_close(&sampled.variance()?, &p.variance()?, 0.0, 5e-3);
        if let Ok(covariance) = p.covariance() {
            assert!(
                (sampled.covariance()? - &covariance).norm_max() < 5e-3 * covariance.norm_max()
            );
        }
        let at = p.quantile(0.2)?;
        assert_close(&p.cdf(&at)?, &[0.2; 2], 1e-9, 0.0);
        assert_close(&sampled.cdf(&at)?, &[0.2; 2], 2e-3, 0.0);
        let above = p.cdf(&[at[0] + 1e-7, at[1]])?[0];
        assert_close(&[(above - p.cdf(&at)?[0]) / 1e-7], &p.density(&at)?[..1], 0.0, 1e-4);
        assert_close(&p.cdf(&[-1.0, 1e9])?, &[0.0, 1.0], 1e-4, 0.0);
    }
    Ok(())
}

#[test]
fn given_noise_is_on_the_users_scale() -> Result<()> {
    let ((x, y), query) = (data(20, 2, 0), points(2, 2, 1));
    let y: Vec<_> = y.iter().map(|y| 1e3 * y).collect();
    let gp = Gp::builder().build(&x, &y)?;
    let (latent, given) = (gp.posterior(&query)?.covariance()?, Query::with_noise([7.0, 9.0])?);
    let added = gp.posterior_with(&query, &given)?.covariance()? - latent;
    assert_close(&entries(added), &[7.0, 0.0, 0.0, 9.0], 1e-8, 0.0);

    let logged = Gp::builder().outcome_transform(OutcomeTransform::log()).build(&x, &y)?;
    let (plain, noisy) = (logged.posterior(&query)?, logged.posterior_with(&query, &given)?);
    let spread =
        |p: &Posterior<'_>| Ok::<_, Error>((p.variance()?[0] / p.mean()?[0].powi(2)).ln_1p());
    assert_close(
        &[spread(&noisy)? - spread(&plain)?],
        &[7.0 / plain.quantile(0.5)?[0].powi(2)],
        0.0,
        1e-7,
    );
    Ok(())
}

#[test]
fn derivatives_pass_through_subsets_and_scalarisation() -> Result<()> {
    let ((x, y), query) = (data(12, 2, 0), points(3, 2, 1));
    let gp = Gp::builder().build(&x, &y)?;
    let smoother = gp.with_params(|params| params.set("kernel.lengthscale", &[0.8, 1.1]))?;
    let mixture = MixtureModel::new(vec![gp, smoother.clone()])?;
    let list =
        ModelList::new((mixture, Deterministic::affine([[1.0, 2.0], [3.0, 4.0]])?, smoother))?;
    let at = |step: f64| {
        let x = Mat::from_fn(3, 2, |i, j| query[i][j] + f64::from((i, j) == (1, 0)) * step);
        let tracked = list.tracked_posterior(x, &Query::latent())?;
        tracked.map(|all| all.select(&[3, 0, 2])?.scalarize(&[0.5, -1.0, 2.0], 3.0))
    };
    let weigh = |weights: MatRef<'_, f64>, values: Mat<f64>| -> f64 {
        entries(weights.to_owned()).iter().zip(entries(values)).map(|(a, b)| a * b).sum()
    };
    let [base, weights] =
        [2, 4].map(|rows| Sampler::Normal(rows as u64).base_samples(rows, 3).unwrap());
    let square = weights.subrows(0, 3);
    let got = [
        at(0.0)?.pull_back_samples(&base, &weights)?[(1, 0)],
        at(0.0)?.pull_back_moments(&[0.0; 3], Some(square))?[(1, 0)],
    ];
    let (up, down) = (at(1e-6)?, at(-1e-6)?);
    let want = [
        weigh(weights.as_ref(), up.samples_from(&base)? - down.samples_from(&base)?) / 2e-6,
        weigh(square, up.covariance()? - down.covariance()?) / 2e-6,
    ];
    assert_close(&got, &want, 1e-7, 1e-6);
    Ok(())
}

#[test]
fn samplers_are_standard_normal_and_sobol_is_stratified() -> Result<()> {
    for (sampler, slack) in [(Sampler::Normal(1), 0.08), (Sampler::Sobol(1), 0.01)] {
        let base = sampler.base_samples(4096, 3)?;
        assert_eq!(base.subcols(0, 2), sampler.base_samples(4096, 2)?);
        let sampled = Posterior::from(Ensemble::new(3, base, None)?);
        assert_close(&sampled.mean()?, &[0.0; 3], slack, 0.0);
        assert_close(&entries(sampled.covariance()?), &entries(Mat::identity(3, 3)), slack, 0.0);
    }
    let cube = Sampler::sobol_points(7, 256, 600)?;
    let distinct = |cell: &dyn Fn(usize) -> usize| {
        (0..256).map(cell).collect::<std::collections::BTreeSet<_>>().len()
    };
    let bin = |i: usize, j: usize, bins: f64| (cube[(i, j)] * bins) as usize;
    assert!((0..600).all(|j| distinct(&|i| bin(i, j, 256.0)) == 256));
    assert_eq!(distinct(&|i| 16 * bin(i, 0, 16.0) + bin(i, 1, 16.0)), 256);
    // Column 256 repeats column 0 in another order, so the two must not move together.
    assert!(distinct(&|i| 16 * bin(i, 0, 16.0) + bin(i, 256, 16.0)) > 100);
    assert_ne!(cube, Sampler::sobol_points(8, 256, 600)?);
    let quantiles: Vec<_> = entries(cube).into_iter().map(normal_quantile).collect();
    assert_close(&entries(Sampler::Sobol(7).base_samples(256, 600)?), &quantiles, 1e-11, 0.0);
    let longest = Sampler::sobol_points(7, 1 << 16, 3)?;
    let mut cells: Vec<_> = longest.col(2).iter().map(|u| (u * 65_536.0) as usize).collect();
    cells.sort_unstable();
    assert!(cells.into_iter().eq(0..1 << 16));
    assert!(Sampler::Sobol(0).base_samples(1 << 17, 1).is_err());
    assert!(matches!(Sampler::Normal(0).base_samples(usize::MAX, 2), Err(Error::TooLarge { .. })));
    Ok(())
}
