//! Outlier noise, relevance pursuit and the robust model.

mod common;

use std::ops::ControlFlow;
use std::time::Duration;

use common::{assert_close, assert_gradient, data};
use gp_models::Result;
use gp_models::fit::{Evidence, LogPosterior, Termination};
use gp_models::prelude::*;
use gp_models::robust::{ExpansionScore, SparseEvidence, SparseParam};
use gp_models::testing::{HardInput, Layout, check_contract, check_hard_inputs};

const PLANTED: [usize; 4] = [5, 14, 22, 37];

fn corrupted(seed: u64) -> (Vec<Vec<f64>>, Vec<f64>) {
    let (x, mut y) = data(40, 2, seed);
    PLANTED.iter().zip([5.0, -6.0, -7.0, 8.0]).for_each(|(&row, shift)| y[row] += shift);
    (x, y)
}

#[test]
fn planted_rows_are_found_and_described() -> Result<()> {
    for seed in 0..12 {
        let (x, y) = corrupted(seed);
        let gp = RobustGp::fit(&x, &y)?;
        assert_eq!(gp.support(), PLANTED, "seed {seed}");
        let outliers = gp.outliers()?;
        let residuals: Vec<_> = outliers.iter().map(|outlier| outlier.residual).collect();
        assert_close(&residuals, &[8.0, -7.0, -6.0, 5.0], 0.5, 0.0);
        assert_close(&[outliers[0].variance], &[64.0], 0.0, 0.15);
        let sizes: Vec<_> = gp.stages().iter().map(|stage| stage.size).collect();
        assert_eq!(sizes, [40, 30, 20, 16, 12, 8, 6, 4, 2, 0]);
        assert_close(
            &[gp.stages().iter().map(|stage| stage.probability).sum()],
            &[1.0],
            1e-12,
            0.0,
        );
        assert_close(&[gp.stages()[7].log_posterior], &[gp.log_posterior()], 1e-9, 0.0);
        assert!(gp.to_string().contains("row 37 is off by +") && !gp.report().all_noise);
    }
    let (x, y) = data(40, 2, 0);
    assert!(RobustGp::fit(&x, &y)?.outliers()?.is_empty());
    Ok(())
}

#[test]
fn every_form_and_direction_finds_them() -> Result<()> {
    let (x, y) = corrupted(1);
    let forward = || RelevancePursuit::new(Direction::Forward).sizes([0, 2, 2, 4, 6]);
    let builder = RobustGp::builder;
    let by_gradient = OutlierNoise::default().with_score(ExpansionScore::Gradient);
    let afresh = RelevancePursuit::default().reset_dense_parameters(true).reset_parameters(false);
    for builder in [
        builder().pursuit(forward()),
        builder().pursuit(forward()).likelihood(by_gradient),
        builder().pursuit(afresh),
        builder().likelihood(OutlierNoise::plain(Noise::default())),
        builder().likelihood(OutlierNoise::default().with_support([37, 1, 22, 2, 14, 5])),
    ] {
        assert_eq!(builder.fit(&x, &y)?.support(), PLANTED);
    }
    let known = Observations::new(&x, &y)?.with_variances(&[0.0025; 40])?;
    assert_eq!(builder().fit_to(&known)?.support(), PLANTED);
    let other = Gp::builder().kernel(Scale::new(Matern52::ard(2))).precision::<f32>();
    assert_eq!(other.robust().fit(&x, &y)?.support(), PLANTED);

    let only_two = |size| if size == 2 { 0.0 } else { f64::NEG_INFINITY };
    let pursuit = forward().log_prior_of_size(only_two).keep_trace(true);
    let gp = builder().pursuit(pursuit).fit(&x, &y)?;
    assert_eq!(gp.support().len(), 2);
    let trace = gp.trace().map(|gp| Ok(gp?.log_posterior())).collect::<Result<Vec<_>>>()?;
    let stages: Vec<_> = gp.stages().iter().map(|stage| stage.log_posterior).collect();
    assert_close(&trace, &stages, 1e-9, 0.0);
    Ok(())
}

#[test]
fn gradients_follow_the_diagonal_and_the_prior() -> Result<()> {
    let (x, y) = corrupted(2);
    for form in [OutlierNoise::convex, OutlierNoise::plain] {
        let prior = HalfNormal::new(2.0);
        let noise = form(Noise::default()).with_support([14, 3, 5]).with_prior(prior);
        let kernel = Scale::new(Matern52::ard(2)) + Linear::ard(2);
        let builder = Gp::builder().kernel(kernel).likelihood(noise.clone());
        let mut evidence = builder.evidence(&Observations::new(&x, &y)?)?;
        evidence.params_mut().set("likelihood.rho", &[0.5, 0.2, 0.75])?;
        // With less noise the outliers make the objective so large that differences round.
        evidence.params_mut().set("likelihood.noise", &[0.2])?;
        let ratios = if noise.is_convex() { [1.0, 0.25, 3.0] } else { [0.5, 0.2, 0.75] };
        let at_zero = (0.5 * (2.0 / std::f64::consts::PI).sqrt()).ln();
        let want = 40.0 * at_zero - ratios.iter().map(|r| r * r / 8.0).sum::<f64>();
        let likelihood = &evidence.params().likelihood;
        assert_close(&[likelihood.log_prior() - likelihood.base.log_prior()], &[want], 1e-12, 0.0);
        assert_gradient(&mut LogPosterior::new(evidence)?);
    }
    Ok(())
}

#[test]
fn the_extra_variance_stays_with_its_training_row() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (corrupted(3), data(5, 2, 9));
    let gp = RobustGp::fit(&x, &y)?;
    check_contract(&gp, &new_x, &[0, 1], &Observations::new(&new_x, &new_y)?);
    let p = gp.predict(&x)?;
    let noise: Vec<_> = p.noisy_variance().iter().zip(p.variance()).map(|(a, b)| a - b).collect();
    assert_close(&noise, &[noise[0]; 40], 1e-12, 0.0);
    assert_eq!(gp.condition_on(&x[5..6], &y[5..6])?.outlier_variances()?[40], 0.0);

    let mut fewer = gp.gp().clone();
    fewer.forget(14)?;
    let solved_again = fewer.with_params(|_| Ok(()))?;
    assert_close(fewer.predict(&x)?.mean(), solved_again.predict(&x)?.mean(), 1e-8, 0.0);
    assert_eq!(RobustGp::from(fewer).support(), [5, 21, 36]);
    let refitted = RobustGp::from(gp.gp().refit(&Fit::default())?);
    assert!(refitted.support() == PLANTED && refitted.log_posterior() >= gp.log_posterior() - 1e-9);
    Ok(())
}

#[test]
fn hard_inputs() {
    // Of two exact outcomes at one row, the model distrusts one instead of averaging them.
    let all = &HardInput::all_but(&[HardInput::KnownNoiseOfZero]);
    check_hard_inputs(|data| RobustGp::builder().fit_to(data), Layout::default(), all);
}

#[test]
fn hard_inputs_and_early_ends() -> Result<()> {
    assert_close(RobustGp::fit([0.3], [5.0])?.predict([0.9])?.mean(), &[5.0], 1e-9, 0.0);
    let constant = RobustGp::fit([0.0, 0.5, 0.5, 1.0], [0.1; 4])?;
    assert_close(constant.predict([0.2])?.mean(), &[0.1], 0.0, 1e-12);
    let (x, y) = corrupted(4);
    for scale in [1e-12, 1e12] {
        let y: Vec<_> = y.iter().map(|y| scale * y).collect();
        assert_eq!(RobustGp::fit(&x, &y)?.support(), PLANTED);
    }
    let stop = Fit::default().on_progress(|_| ControlFlow::Break(()));
    let gp = RobustGp::builder().fit_options(stop).fit(&x, &y)?;
    assert_eq!((gp.stages().len(), gp.report().termination), (1, Termination::Stopped));
    let hurried = RelevancePursuit::default().time_limit(Duration::ZERO);
    let gp = RobustGp::builder().pursuit(hurried).fit(&x, &y)?;
    assert_eq!((gp.stages().len(), gp.report().termination), (10, Termination::TimeLimit));
    Ok(())
}

#[test]
fn invalid_options_are_named() -> Result<()> {
    let (x, y) = corrupted(0);
    let message = |builder: gp_models::robust::RobustBuilder| {
        builder.fit(&x, &y).expect_err("it is invalid").to_string()
    };
    let (noise, pursuit) = (OutlierNoise::default, RelevancePursuit::default);
    for (noise, text) in [
        (noise().with_support([40]), "40 is out of range"),
        (noise().with_support([3, 3]), "3 is repeated"),
        (noise().bounded(-0.1, 0.5), "rho"),
        (noise().bounded(0.0, 1.5), "rho"),
    ] {
        assert!(message(RobustGp::builder().likelihood(noise)).contains(text));
    }
    for (pursuit, text) in [
        (pursuit().sizes([41]), "sizes"),
        (pursuit().fractions([1.1]), "fractions"),
        (pursuit().fractions([f64::NAN]), "fractions"),
        (pursuit().prior_mean_of_support(0.0), "prior_mean_of_support"),
    ] {
        assert!(message(RobustGp::builder().pursuit(pursuit)).contains(text));
    }
    let vanishing = noise().with_prior(Gamma::new(2.0, 1.0));
    assert!(RobustGp::builder().likelihood(vanishing).fit(&x, &y).is_err());
    assert!(RobustGp::fit(&x, &x).expect_err("two outputs").to_string().contains("`y`"));

    let gp = RobustGp::builder().likelihood(noise().with_support([3])).build(&x, &y)?;
    assert!(gp.gp().with_params(|params| params.set("likelihood.rho", &[1.0])).is_err());
    for support in ["[40]", "[3,4]"] {
        let text = gp.to_json()?.replace("\"support\":[3]", &format!("\"support\":{support}"));
        assert!(<RobustGp>::from_json(&text).is_err());
    }
    Ok(())
}

#[test]
fn a_sparse_parameter_keeps_its_books() -> Result<()> {
    let mut sparse = SparseParam::new(5, -9.0, 9.0);
    sparse.add(&[3, 1])?;
    sparse.set_flat(&[-2.0, 1.0]);
    assert_eq!(
        (sparse.dense(), sparse.complement()),
        (vec![0.0, 1.0, 0.0, -2.0, 0.0], vec![0, 2, 4])
    );
    assert!(sparse.add(&[1]).is_err() && sparse.add(&[5]).is_err() && sparse.remove(&[0]).is_err());
    assert!(sparse.contract(1, f64::abs) && sparse.support() == [3]);
    assert!(!sparse.expand(2, &[0.0, -1.0, 0.0, -3.0], |score| score)?);
    assert!(sparse.expand(3, &[0.0, -1.0, 0.0, -3.0], f64::abs)? && sparse.support() == [3, 4, 1]);
    sparse.fill();
    assert_eq!(sparse.values(), [-2.0, 0.0, 0.0, 0.0, 0.0]);
    sparse.clear();
    assert!(!sparse.contract(1, f64::abs));
    Ok(())
}

/// Unit normal observations around sparse, signed means.
struct Shifts(SparseParam, Vec<f64>);

impl Evidence for Shifts {
    type Params = SparseParam;

    fn params(&self) -> &SparseParam {
        &self.0
    }
    fn params_mut(&mut self) -> &mut SparseParam {
        &mut self.0
    }
    fn observations(&self) -> usize {
        self.1.len()
    }
    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.0.entries().zip(gradient).for_each(|((i, mean), slope)| *slope += self.1[i] - mean);
        Ok(self.0.dense().iter().zip(&self.1).map(|(mean, y)| -0.5 * (y - mean).powi(2)).sum())
    }
}

impl SparseEvidence for Shifts {
    fn sparse(&self) -> &SparseParam {
        &self.0
    }
    fn sparse_mut(&mut self) -> &mut SparseParam {
        &mut self.0
    }
    fn expansion_scores(&mut self) -> Result<Vec<f64>> {
        Ok(self.0.complement().iter().map(|&i| self.1[i]).collect())
    }
}

#[test]
fn any_sparse_parameter_can_be_pursued() -> Result<()> {
    for direction in [Direction::Forward, Direction::Backward] {
        let shifts = Shifts(SparseParam::new(5, -99.0, 99.0), vec![0.3, -7.0, -1.0, 5.0, 0.6]);
        let pursuit = RelevancePursuit::new(direction).expansion_map(f64::abs);
        let found = pursuit.contraction_map(f64::abs).run(shifts, &Fit::default())?;
        assert_close(&found.evidence.0.dense(), &[0.0, -7.0, 0.0, 5.0, 0.0], 1e-4, 0.0);
        assert_eq!((found.stages.len(), found.trace.len()), (6, 6));
    }
    Ok(())
}

#[test]
fn a_saved_model_still_loads() -> Result<()> {
    let ((x, y), noise) = (corrupted(0), OutlierNoise::default().bounded(0.9, 0.999));
    let fresh = RobustGp::builder().likelihood(noise.with_support([5])).build(&x[..8], &y[..8])?;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/v1/robust.json");
    let loaded = <RobustGp>::load(path)?;
    assert_eq!(loaded.support(), [5]);
    assert_close(loaded.predict(&x)?.mean(), fresh.predict(&x)?.mean(), 1e-9, 0.0);
    Ok(())
}
