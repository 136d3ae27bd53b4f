//! The mixed, multi-fidelity, additive and MAP-SAAS models.

mod common;

use std::fmt::Debug;

use common::{assert_close, outcomes, points};
use gp_models::mixture::MixtureModel;
use gp_models::prelude::*;
use gp_models::testing::{HardInput, Layout, check_contract, check_hard_inputs};
use gp_models::{Error, Result};

/// Two continuous columns, a code of three levels that also serves as a fidelity, and a fidelity.
fn data(n: usize, seed: u64) -> (Vec<Vec<f64>>, Vec<f64>) {
    let mut x = points(n, 4, seed);
    x.iter_mut().for_each(|x| x[2] = 0.1 + 0.4 * (3.0 * x[2]).floor());
    let y = outcomes(&x, seed);
    (x, y)
}

fn fidelities() -> MultiFidelity {
    MultiFidelity::new([-1]).iteration_fidelity(2)
}

/// Runs `$check` on the builder of each model.
macro_rules! each_model {
    ($check:ident) => {{
        $check("mixed", Mixed::new([2]).builder())?;
        $check("multi_fidelity", fidelities().builder())?;
        $check("separable_fidelity", fidelities().separable().builder())?;
        $check("additive", Additive::new().second_order().builder())?;
        $check("map_saas", MapSaas::new().builder())?;
        $check("additive_map_saas", AdditiveMapSaas::new().tau_count(2).builder())?;
        $check("ensemble_map_saas", EnsembleMapSaas::new().tau_count(2).builder())
    }};
}

#[track_caller]
fn assert_error(result: Result<impl Debug>, mention: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(mention), "{message}");
}

#[test]
fn every_model_keeps_the_contract() -> Result<()> {
    fn check<B>(_: &str, builder: B) -> Result<()>
    where
        B: Builder<Model: Differentiable + Condition + Persist> + Clone,
    {
        let ((x, y), (new_x, new_y)) = (data(30, 0), data(6, 1));
        let new = Observations::new(&new_x, &new_y)?;
        check_contract(&builder.clone().fit(&x, &y)?, &new_x, &[0, 1, 3], &new);
        let known = builder.fit_to(&Observations::new(&x, &y)?.with_variances(&[0.01; 30])?)?;
        check_contract(&known, &new_x, &[0, 1, 3], &new.with_variances(&[0.02; 6])?);
        Ok(())
    }
    each_model!(check)
}

#[test]
fn units_do_not_matter() -> Result<()> {
    fn check<B: Builder + Clone>(_: &str, builder: B) -> Result<()> {
        let ((x, y), (query, _)) = (data(30, 0), data(5, 1));
        let base = builder.clone().build(&x, &y)?.predict(&query)?;
        let rescale = |x: &[Vec<f64>]| -> Vec<_> {
            x.iter().map(|x| [1.7e9 + 660.0 * x[0], 1e-10 * x[1], x[2], x[3]]).collect()
        };
        for (offset, scale) in [(0.0, 1e-12), (0.0, 1e12), (1e9, 1.0)] {
            let y: Vec<_> = y.iter().map(|y| offset + scale * y).collect();
            let p = builder.clone().build(rescale(&x), &y)?.predict(rescale(&query))?;
            let mean: Vec<_> = p.mean().iter().map(|mean| (mean - offset) / scale).collect();
            let variance: Vec<_> = p.variance().iter().map(|v| v / scale / scale).collect();
            assert_close(&mean, base.mean(), 1e-4, 0.0);
            assert_close(&variance, base.variance(), 0.0, 1e-2);
        }
        Ok(())
    }
    each_model!(check)
}

#[test]
fn degenerate_data_are_fitted() -> Result<()> {
    fn check<B: Builder<Model: Debug> + Clone>(name: &str, builder: B) -> Result<()> {
        let ((x, y), (query, _)) = (data(12, 0), data(5, 1));
        let fit = |x: &[Vec<f64>], y: &[f64]| builder.clone().fit(x, y);
        assert_close(fit(&x, &[0.1; 12])?.predict(&query)?.mean(), &[0.1; 5], 0.0, 1e-12);
        assert_close(fit(&x[..1], &[5.0])?.predict(&query)?.mean(), &[5.0; 5], 0.0, 1e-12);

        let thrice: Vec<_> =
            [-0.1, 0.0, 0.1].iter().flat_map(|shift| y.iter().map(move |y| y + shift)).collect();
        let gp = fit(&[&x[..], &x, &x].concat(), &thrice)?;
        assert_close(gp.predict(&x)?.mean(), &y, 0.15, 0.0);
        let far = gp.predict([[1e9, -1e9, 0.5, 1.0]])?;
        assert!(far.mean()[0].abs() < 20.0 && far.variance()[0] > 0.0, "{name}");

        let flat: Vec<_> = x.iter().map(|x| vec![x[0], 7.0, x[2], 1.0]).collect();
        let p = fit(&flat, &y)?.predict([[0.5, 7.0, 0.5, 1.0], [0.5, 7.001, 0.5, 1.0]])?;
        assert_close(&p.mean()[..1], &p.mean()[1..], 1e-3, 0.0);

        let mut broken = y.clone();
        broken[3] = f64::NAN;
        assert!(matches!(fit(&x, &broken), Err(Error::NotFinite { row: 3, .. })), "{name}");
        assert!(matches!(fit(&[], &[]), Err(Error::Empty { .. })), "{name}");
        assert_eq!(fit(&x, &y)?.predict(&query)?, fit(&x, &y)?.predict(&query)?, "{name}");
        Ok(())
    }
    each_model!(check)
}

#[test]
fn single_precision_fits_as_well() -> Result<()> {
    let ((x, y), (query, truth)) = (data(80, 0), data(20, 1));
    let predictions = [
        Mixed::new([2]).builder().precision::<f32>().fit(&x, &y)?.predict(&query)?,
        fidelities().builder().precision::<f32>().fit(&x, &y)?.predict(&query)?,
        Additive::new().builder().precision::<f32>().fit(&x, &y)?.predict(&query)?,
        (EnsembleMapSaas::new().builder().map_members(|member| member.precision::<f32>()))
            .fit(&x, &y)?
            .predict(&query)?,
    ];
    for p in predictions {
        let misfit: f64 = p.mean().iter().zip(&truth).map(|(mean, y)| (mean - y).powi(2)).sum();
        assert!((misfit / 20.0).sqrt() < 0.25, "{misfit}");
    }
    Ok(())
}

#[test]
fn saved_models_still_load() -> Result<()> {
    fn check<B: Builder<Model: Persist>>(name: &str, builder: B) -> Result<()> {
        let ((x, y), (query, _)) = (data(8, 0), data(3, 1));
        let path = format!("{}/tests/saved/v1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let fresh = builder.build(&x, &y)?;
        let (got, want) = (B::Model::load(path)?.predict(&query)?, fresh.predict(&query)?);
        assert_close(got.mean(), want.mean(), 0.0, 1e-9);
        assert_close(got.variance(), want.variance(), 0.0, 1e-9);
        Ok(())
    }
    each_model!(check)
}

#[test]
fn doctored_files_are_refused() -> Result<()> {
    fn check<M: Persist + Debug>(model: M, from: &str, to: &str) -> Result<()> {
        let text = model.to_json()?;
        assert!(text.contains(from), "{text}");
        assert!(M::from_json(&text.replace(from, to)).is_err(), "{to}");
        Ok(())
    }
    let (x, y) = data(8, 0);
    check(Additive::new().builder().build(&x, &y)?, "\"nodes\":32", "\"nodes\":4000000000")?;
    let (from, to) = ("\"columns\":[2,3]", "\"columns\":[2,9]");
    check(fidelities().builder().build(&x, &y)?, from, to)?;
    let (from, to) = ("\"fixed_tau\":0.5", "\"fixed_tau\":null");
    check(MapSaas::new().tau(0.5).builder().build(&x, &y)?, from, to)
}

#[test]
fn codes_are_only_compared() -> Result<()> {
    let ((x, y), (query, _)) = (data(30, 0), data(5, 1));
    let recode = |x: &[Vec<f64>]| -> Vec<_> {
        x.iter().map(|x| [x[0], x[1], 1e6 * (7.0 * x[2]).sin(), x[3]]).collect()
    };
    let gp = Mixed::new([-2]).builder().fit(&x, &y)?;
    let recoded = Mixed::new([2]).builder().fit(recode(&x), &y)?;
    assert_eq!(gp.predict(&query)?, recoded.predict(recode(&query))?);

    let [mut by_mean, mut by_variance] = [[f64::NAN; 4]; 2];
    let seen = gp.predictor().with_gradients(&[0.5; 4], &mut by_mean, &mut by_variance)?;
    assert_eq!((by_mean[2], by_variance[2]), (0.0, 0.0));
    assert!(gp.predictor().at(&[0.5, 0.5, 42.0, 0.5])?.variance > seen.variance);

    let own = Mixed::new([2]).continuous_kernel(Matern32::ard(3)).builder().build(&x, &y)?;
    assert_eq!(own.kernel().get("right.inner.left.lengthscale")?.len(), 3);
    Ok(())
}

#[test]
fn wrong_roles_are_named() -> Result<()> {
    let (mut x, y) = data(10, 0);
    for columns in [&[][..], &[4], &[-5], &[3, -1]] {
        assert_error(Mixed::new(columns).builder().fit(&x, &y), "`categorical`");
        assert_error(MultiFidelity::new(columns).builder().fit(&x, &y), "`fidelities`");
    }
    assert_error(
        MultiFidelity::new([2]).iteration_fidelity(2).builder().fit(&x, &y),
        "`fidelities`",
    );
    let all = MultiFidelity::new([0, 1, 2, 3]);
    assert_error(all.clone().builder().fit(&x, &y), "at least one column");
    assert_error(all.separable().builder().fit(&x, &y), "at least one column");

    let gp = fidelities().builder().build(&x, &y)?;
    assert_error(gp.predict([[0.5, 0.5, 0.5, -0.2]]), "column 3, but must be a fidelity");
    x[4][2] = 100.0;
    assert_error(fidelities().builder().fit(&x, &y), "row 4, column 2, but must be a fidelity");
    Ok(())
}

#[test]
fn full_fidelity_has_the_derivative_from_inside() -> Result<()> {
    let (x, y) = data(20, 0);
    let gp = MultiFidelity::new([]).iteration_fidelity(3).builder().fit(&x, &y)?;
    let mut predictor = gp.predictor();
    for (edge, step) in [(1.0, -1e-7), (0.0, 1e-7)] {
        let [mut by_mean, mut by_variance] = [[0.0; 4]; 2];
        let at =
            predictor.with_gradients(&[0.3, 0.6, 0.5, edge], &mut by_mean, &mut by_variance)?;
        let inside = predictor.at(&[0.3, 0.6, 0.5, edge + step])?;
        assert!(by_mean[3].abs() > 1e-2);
        assert_close(&by_mean[3..], &[(inside.mean - at.mean) / step], 0.0, 1e-4);
    }
    Ok(())
}

#[test]
fn fits_stay_where_the_truncated_kernel_is_definite() -> Result<()> {
    let (x, query) = (points(250, 5, 0), points(300, 5, 1));
    let (y, model) = (outcomes(&x, 0), MultiFidelity::new([3]).iteration_fidelity(4));
    let learned = model.clone().learned_power().builder().fit(&x, &y)?;
    let whole = model.builder().fit(&x, &y)?;
    assert!(learned.jitter() < 1e-6 && learned.log_posterior() >= whole.log_posterior());
    assert_eq!(whole.kernel().get("inner.0.power")?, [1.0]);
    assert!(whole.predict(&query)?.variance().iter().all(|&variance| variance > 0.0));

    let indefinite = whole.with_params(|params| params.set("kernel.inner.0.power", &[0.4]))?;
    let builder = Gp::builder().kernel(indefinite.kernel().clone()).likelihood(Noise::fixed(1e-4));
    let mut objective = builder.normalize().objective(&x, &y)?;
    let refused = objective.value_and_gradient(&objective.start(), &mut objective.start());
    assert!(matches!(refused, Err(Error::NotPositiveDefinite { .. })));
    Ok(())
}

#[test]
fn components_add_up_and_only_the_bias_has_the_offset() -> Result<()> {
    let ((x, y), (query, _)) = (data(40, 0), data(200, 1));
    let y: Vec<_> = y.iter().map(|y| 1000.0 + 20.0 * y).collect();
    let gp = Additive::new().second_order().builder().build(&x, &y)?;
    let effects = gp.effects(&query)?;
    let sums: Vec<f64> = (0..200).map(|i| effects.iter().map(|own| own.mean[i]).sum()).collect();
    assert_close(&sums, gp.predict(&query)?.mean(), 0.0, 1e-11);
    assert!(effects[1..].iter().flat_map(|own| &own.mean).all(|mean| mean.abs() < 50.0));
    assert_eq!(gp.main_effects(&query)?, effects[..5]);

    for effect in [&effects[0], &effects[2], &effects[7]] {
        let joint = gp.component_posterior(effect.component, &query)?;
        assert_close(&joint.mean()?, &effect.mean, 1e-9, 1e-11);
        assert_close(&joint.variance()?, &effect.variance, 1e-9, 1e-8);
    }
    // A curve is the same random variable wherever its own column agrees.
    let twins = [[0.3, 0.1, 0.5, 0.9], [0.3, 0.8, 0.1, 0.2]];
    let covariance = gp.component_posterior(Component::Column(0), twins)?.covariance()?;
    assert_close(&[covariance[(1, 0)]], &[covariance[(0, 0)]], 0.0, 1e-9);

    assert_error(gp.component_posterior(Component::Pair(2, 1), &query), "`component`");
    assert_error(gp.main_effects([[0.1, 0.2]]), "`grid` has 2 columns");
    let logged = Additive::new().builder().outcome_transform(OutcomeTransform::log());
    assert_error(logged.build(&x, &y)?.effects(&query), "affine");
    Ok(())
}

#[test]
fn only_untransformed_inputs_are_kept_to_the_cube() -> Result<()> {
    let (x, y) = ([0.0, 0.4, 1.0], [0.0, 1.0, 0.5]);
    let normalized = Additive::new().builder().build(x, y)?;
    normalized.condition_on([1.5], [0.2])?.predict([-3.0])?;

    let raw = Additive::new().builder().raw_inputs();
    assert_error(raw.clone().build([0.0, 1.4, 1.0], y), "row 1, column 0");
    assert_error(raw.build(x, y)?.predict([1.0 + 1e-7, 1.1]), "row 1, column 0");
    Ok(())
}

#[test]
fn taus_are_seeded_checked_and_saved() -> Result<()> {
    let (x, y) = data(8, 0);
    let build = |model: EnsembleMapSaas| model.builder().build(&x, &y);
    let gp = build(EnsembleMapSaas::new().seed(1))?;
    assert_eq!(gp.taus().len(), 4);
    assert_ne!(gp.taus(), build(EnsembleMapSaas::new())?.taus());
    assert_eq!(gp.taus(), EnsembleMapSaasGp::from_json(&gp.to_json()?)?.taus());

    // Half of `HalfCauchy(0.1)` lies below 0.1.
    let terms =
        gp_models::model::KernelRecipe::kernel_for(AdditiveMapSaas::new().tau_count(1000), 1)?;
    let below = terms.parts.iter().filter(|term| term.inner.tau() < 0.1).count();
    assert!((450..550).contains(&below), "{below}");

    let model = EnsembleMapSaas::new;
    for invalid in [model().taus([]), model().tau_count(0), model().taus([0.1, 0.0])] {
        assert_error(build(invalid), "`taus`");
    }
    assert_error(build(model().taus([0.1]).tau_count(2)), "`taus` has 1 entries, expected 2");
    assert_error(build(model().tau_count(usize::MAX)), "`tau_count`");
    assert_error(MapSaas::new().tau(-1.0).builder().fit(&x, &y), "`tau`");
    Ok(())
}

#[test]
fn saas_finds_two_columns_among_a_hundred() -> Result<()> {
    let primes = (2_u32..).filter(|n| (2..*n).all(|factor| n % factor != 0)).take(100);
    let roots: Vec<_> = primes.map(|prime| f64::from(prime).sqrt()).collect();
    let row = |i: u32| roots.iter().map(|root| (f64::from(i * i) * root).fract()).collect();
    let x: Vec<Vec<f64>> = (1..=220).map(row).collect();
    let y: Vec<_> = x.iter().map(|x| (3.0 * x[0]).sin() + x[1]).collect();
    let gp = MapSaas::new().builder().fit(&x[..120], &y[..120])?;
    assert_close(gp.predict(&x[120..])?.mean(), &y[120..], 0.05, 0.0);
    Ok(())
}

#[test]
fn hard_inputs_on_categories_and_fidelities() {
    let all = &HardInput::all_but(&[]);
    let codes = Layout { leading: |_| vec![3.0], ..Layout::default() };
    check_hard_inputs(|data| Mixed::new([0]).builder().fit_to(data), codes, all);
    let half = Layout { leading: |_| vec![0.5], ..Layout::default() };
    let model = || MultiFidelity::new([0]);
    check_hard_inputs(|data| model().separable().builder().fit_to(data), half, all);
    // The truncated kernel's Gamma priors keep every lengthscale short, so no column is switched off.
    let few_columns = &HardInput::all_but(&[HardInput::ManyColumns]);
    check_hard_inputs(|data| model().builder().fit_to(data), half, few_columns);
}

#[test]
fn hard_inputs_on_the_additive_model() {
    let all = &HardInput::all_but(&[]);
    check_hard_inputs(|data| Additive::new().builder().fit_to(data), Layout::default(), all);
}

#[test]
fn hard_inputs_on_the_saas_models() {
    let (all, layout) = (&HardInput::all_but(&[]), Layout::default());
    check_hard_inputs(|data| MapSaas::new().builder().fit_to(data), layout, all);
    check_hard_inputs(|data| EnsembleMapSaas::new().builder().fit_to(data), layout, all);
    check_hard_inputs(
        |data| AdditiveMapSaas::new().tau_count(2).builder().fit_to(data),
        layout,
        all,
    );
}

#[test]
fn the_saas_search_escapes_maxima_that_one_climb_ends_on() -> Result<()> {
    let (one_climb, mut gains) = (Fit::default().optimizer(Lbfgs::default()), Vec::new());
    for seed in 0..8 {
        let (x, y) = common::data(50, 30, seed);
        let climbed = MapSaas::new().builder().fit_options(one_climb.clone()).fit(&x, &y)?;
        let searched = MapSaas::new().builder().fit(&x, &y)?;
        assert_eq!((climbed.report().runs, searched.report().runs), (1, 8));
        gains.push(searched.log_posterior() - climbed.log_posterior());
    }
    assert!(
        gains.iter().all(|&gain| gain > -1e-3) && gains.iter().any(|&gain| gain > 1.0),
        "{gains:?}"
    );

    let (x, y) = common::data(20, 5, 0);
    let stop = Fit::default().on_progress(|_| std::ops::ControlFlow::Break(()));
    assert_eq!(MapSaas::new().builder().fit_options(stop).fit(&x, &y)?.report().iterations, 1);
    let builder = EnsembleMapSaas::new().taus([5.0, 0.01, 0.3]).builder();
    let gp = builder.clone().fit(&x, &y)?;
    assert_eq!(gp.taus(), [5.0, 0.01, 0.3]);
    for (member, alone) in gp.members().iter().zip(builder.members()?) {
        let alone = alone.fit_options(one_climb.clone()).fit(&x, &y)?;
        assert!(member.log_posterior() > alone.log_posterior() - 1e-2);
    }
    Ok(())
}

#[test]
fn inducing_points_of_an_additive_kernel_may_leave_the_cube() -> Result<()> {
    let (x, y) = ([0.0, 0.4, 1.0], [0.0, 1.0, 0.5]);
    let builder = VariationalGp::builder().kernel(Additive::new()).bounds([(0.2, 0.8)]);
    assert!(builder.build(x, y)?.predict([1.5])?.variance()[0] > 0.0);
    Ok(())
}

#[test]
fn a_mixtures_noisy_moments_follow_a_nonlinear_transform() -> Result<()> {
    let ((x, y), (query, _)) = (data(10, 0), data(3, 1));
    let quiet = Gp::builder().outcome_transform(OutcomeTransform::log()).build(&x, &y)?;
    let loud = quiet.with_params(|params| params.set("likelihood.noise", &[0.8]))?;
    let gp = MixtureModel::new(vec![quiet, loud])?;
    let (p, joint) = (gp.predict(&query)?, gp.posterior_with(&query, &Query::noisy())?);
    assert_close(p.noisy_mean(), &joint.mean()?, 0.0, 1e-10);
    assert_close(p.noisy_variance(), &joint.variance()?, 0.0, 1e-10);
    assert!(p.noisy_mean()[0] > 1.1 * p.mean()[0]);
    Ok(())
}

#[test]
fn a_saved_mixture_holds_shared_data_once() -> Result<()> {
    let ((x, y), (query, _)) = (data(8, 0), data(3, 1));
    let member = |y: &[f64]| Gp::builder().build(&x, y);
    let gp = MixtureModel::new(vec![member(&y)?, member(&y)?, member(&[0.5; 8])?])?;
    let text = gp.to_json()?;
    for shared in [format!("{:?}", x[0]), format!("{y:?}")] {
        assert_eq!(text.matches(&shared.replace(' ', "")).count(), 1);
    }
    assert_eq!(MixtureModel::<Gp>::from_json(&text)?.predict(&query)?, gp.predict(&query)?);
    Ok(())
}
