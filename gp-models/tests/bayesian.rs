//! The sampler and the fully Bayesian models.
#![cfg(feature = "nuts")]

mod common;

use std::fmt::Debug;
use std::ops::ControlFlow;

use common::{assert_close, assert_gradient, data, points};
use gp_models::acquisition::{Acquisition, Averaged, LogExpectedImprovement};
use gp_models::bayesian::{Adaptation, Bayesian, BayesianBuilder, MemberBuilder, Mixing};
use gp_models::fit::{Evidence, LogPosterior};
use gp_models::kernel::{LatentTasks, Sparse, SparseLinear, profile};
use gp_models::mixture::MixtureModel;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use gp_models::prior::Shifted;
use gp_models::random::{normal, seeded};
use gp_models::testing::{
    Domain, HardInput, Layout, check_contract, check_fantasies, check_hard_inputs, check_kernel,
    check_kernel_on,
};
use gp_models::{Error, Result};

#[track_caller]
fn assert_error<T: Debug>(result: Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

fn brief() -> Nuts {
    Nuts::default().warmup(60).samples(12).thinning(4).max_tree_depth(4)
}

fn column(draws: &Draws, name: &str, entry: usize) -> Vec<f64> {
    draws.get(name).unwrap().col(entry).iter().copied().collect()
}

fn moments(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let values: Vec<f64> = values.into_iter().collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    [mean, values.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / values.len() as f64]
}

/// Rows of two features and the tasks 3 and 70 in turn.
fn task_data(n: usize, seed: u64) -> (Vec<Vec<f64>>, Vec<f64>) {
    let (mut x, y) = data(n, 2, seed);
    x.iter_mut().enumerate().for_each(|(i, row)| row.push([3.0, 70.0][i % 2]));
    (x, y)
}

/// The model of `builder` at two draws of its priors.
fn drawn<B: MemberBuilder + Clone>(
    builder: BayesianBuilder<B>,
    data: &Observations<'_>,
) -> Result<Bayesian<B::Model>> {
    let draws = Draws::from_prior(builder.clone().evidence(data)?.params(), 2, 0)?;
    builder.with_draws(data, &draws)
}

#[test]
fn kernels() {
    check_kernel(&Sparse::new(profile::Matern52, 3, 1.0), 3);
    check_kernel(
        &Scale::new(Sparse::new(profile::RationalQuadratic::default(), 2, 1.0)).on([2, 0]),
        3,
    );
    check_kernel(&SparseLinear::new(2, 1.0).on([3, 1]), 4);
    check_kernel_on(&LatentTasks::new(3, 2), &[Domain::Levels(vec![0.0, 1.0, 2.0])]);
}

#[derive(Clone, Params)]
struct EveryRange {
    line: Param<Normal>,
    above: Param<Shifted<Gamma>>,
    below: Param<Normal>,
    between: Param<Beta>,
    fixed: Param,
}

#[test]
fn with_no_data_the_draws_follow_the_prior() -> Result<()> {
    let params = EveryRange {
        line: Param::real(0.0).with_prior(Normal::new(3.0, 2.0)),
        above: Param::positive(2.0).with_prior(Shifted::new(Gamma::new(3.0, 2.0), 1.0)),
        below: Param::real(-1.0).bounded(f64::NEG_INFINITY, 0.0).with_prior(Normal::new(0.0, 1.0)),
        between: Param::real(0.5).with_prior(Beta::new(2.0, 3.0)),
        fixed: Param::real(7.0).frozen(),
    };
    let sampler = Nuts::default().samples(2500).thinning(1).chains(2);
    let (chained, report) = sampler.sample_prior(&params)?;
    let diagonal = sampler.adaptation(Adaptation::Diagonal).sample_prior(&params)?.0;
    let half = std::f64::consts::FRAC_2_PI;
    let truths = [
        ("line", 3.0, 4.0),
        ("above", 2.5, 0.75),
        ("below", -half.sqrt(), 1.0 - half),
        ("between", 0.4, 0.04),
    ];
    for draws in [chained, diagonal, Draws::from_prior(&params, 5000, 0)?] {
        for (name, mean, variance) in truths {
            let got = moments(column(&draws, name, 0));
            assert_close(&got[..1], &[mean], 0.1 * f64::sqrt(variance), 0.0);
            assert_close(&got[1..], &[variance], 0.0, 0.15);
        }
        assert_eq!(column(&draws, "fixed", 0), [7.0; 5000]);
    }
    let worst = report.worst().unwrap();
    assert!(worst.effective_draws > 1000.0 && worst.r_hat < 1.01, "{report}");
    Ok(())
}

#[test]
fn a_conjugate_posterior_is_recovered() -> Result<()> {
    // With a frozen kernel that makes the rows independent, the mean's posterior is normal.
    let (x, y) = ([0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 0.5, 2.5]);
    let kernel = Rbf::ard(1).map_lengthscale(|l| l.starting_at(1e-3).frozen());
    let builder = BayesianGp::builder().kernel(kernel).likelihood(Noise::fixed(1.0));
    let sampler = Nuts::default().samples(3000).thinning(1);
    let gp = builder.raw_inputs().raw_outcomes().sampler(sampler).fit(x, y)?;
    assert_close(&moments(column(&gp.draws(), "mean.constant", 0)), &[1.0, 1.0 / 3.0], 0.05, 0.0);
    Ok(())
}

#[test]
fn diagnostics_match_an_autoregression() {
    let chain = |seed: u64, shift: f64| -> Vec<f64> {
        let (mut rng, mut state) = (seeded(seed), 0.0);
        let next = |_| {
            state = 0.6 * state + normal(&mut rng);
            state + shift
        };
        (0..10_000).map(next).collect()
    };
    let agreeing = Mixing::of(&[chain(0, 0.0), chain(1, 0.0)]).unwrap();
    assert_close(&[agreeing.effective_draws], &[20_000.0 * 0.4 / 1.6], 0.0, 0.1);
    assert!(agreeing.r_hat < 1.002);
    assert!(Mixing::of(&[chain(0, 0.0), chain(1, 2.0)]).unwrap().r_hat > 1.2);
    assert_eq!((Mixing::of(&[[1.0; 20]]), Mixing::of(&[[1.0, 2.0]])), (None, None));
}

#[test]
fn sampling_is_seeded_and_can_be_stopped() -> Result<()> {
    let (x, y) = data(10, 2, 0);
    let fit = |sampler: Nuts| BayesianSaas::new().builder().sampler(sampler).fit(&x, &y);
    let (one, two) = (fit(brief())?, fit(brief().chains(2))?);
    assert_eq!(one.draws(), fit(brief())?.draws());
    assert_ne!(one.draws(), fit(brief().seed(1))?.draws());
    let [first, both] = [&one, &two].map(|gp| column(&gp.draws(), "mean.constant", 0));
    assert!(both.len() == 6 && first == both[..3] && first != both[3..]);
    let every = column(&fit(brief().thinning(1))?.draws(), "mean.constant", 0);
    assert_eq!(first, [every[0], every[4], every[8]]);

    for (last, members) in [(5, 1), (65, 2)] {
        let gp = fit(brief().on_progress(move |progress| {
            assert_eq!((progress.total, progress.warming_up), (72, progress.draws <= 60));
            if progress.draws == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }))?;
        assert!(gp.report().stopped && gp.members().len() == members, "{gp}");
    }
    assert!(fit(brief().time_limit(std::time::Duration::ZERO))?.report().stopped);
    assert_eq!(fit(brief().warmup(0))?.members().len(), 3);
    let again = one.condition_on([[0.5, 0.5]], [1.0])?.refit(&brief().thinning(6))?;
    assert_eq!((again.members().len(), again.members()[0].observations().len()), (2, 11));
    Ok(())
}

#[test]
fn models_keep_the_contract() -> Result<()> {
    fn check<B: MemberBuilder<Model: Differentiable + Fantasize + Persist + Transfer> + Clone>(
        builder: BayesianBuilder<B>,
    ) -> Result<()> {
        let ((x, y), (new_x, new_y)) = (data(14, 2, 0), data(4, 2, 1));
        let builder = builder.bounds([(-0.1, 1.1); 2]).sampler(brief());
        let plan = FantasyPlan::sampled(3, Sampler::Sobol(0));
        for known in [false, true] {
            let [mut old, mut new] =
                [Observations::new(&x, &y)?, Observations::new(&new_x, &new_y)?];
            if known {
                (old, new) = (old.with_variances(&[0.02; 14])?, new.with_variances(&[0.03; 4])?);
            }
            assert_gradient(&mut LogPosterior::new(builder.clone().evidence(&old)?)?);
            let gp = builder.clone().fit_to(&old)?;
            check_contract(&gp, &new_x, &[0, 1], &new);
            check_fantasies(&gp, &new_x[..2], &plan, &new_x[2..], &[0, 1]);
            let given = builder.clone().with_draws(&old, &gp.draws())?;
            let loaded = builder.clone().build_on(&old)?.with_state(&gp.named_state())?;
            for other in [given, loaded] {
                assert_close(other.predict(&new_x)?.mean(), gp.predict(&new_x)?.mean(), 1e-10, 0.0);
            }
        }
        Ok(())
    }
    check(BayesianMatern::new().outputscale_prior(Gamma::new(2.0, 1.0)).builder())?;
    check(BayesianSaas::new().builder().warping(Warping::on([1])))?;
    check(BayesianLinear::new().builder().warping(Warping::all()))?;
    check(BayesianLinear::new().builder())?;

    let ((x, y), (new_x, new_y)) = (data(14, 2, 0), data(4, 2, 1));
    let logarithmic = BayesianLinear::new().builder().outcome_transform(OutcomeTransform::log());
    check_contract(
        &logarithmic.build(&x, &y)?,
        &new_x,
        &[0, 1],
        &Observations::new(&new_x, &new_y)?,
    );
    Ok(())
}

#[test]
fn weight_space_equals_function_space() -> Result<()> {
    for (n, d) in [(20, 3), (4, 6)] {
        let ((x, y), query) = (data(n, d, 0), points(150, d, 1));
        let data = Observations::new(&x, &y)?;
        let weights = BayesianLinear::new().builder().warping(Warping::all());
        let functions = BayesianGp::builder().kernel(BayesianLinear::new()).warping(Warping::all());
        let got = weights.clone().evidence(&data)?.log_terms()?;
        let want = functions.clone().evidence(&data)?.log_terms()?;
        assert_close(
            &[&[got.0], &got.2[..]].concat(),
            &[&[want.0], &want.2[..]].concat(),
            1e-9,
            1e-9,
        );
        let (got, want) =
            (drawn(weights, &data)?.predict(&query)?, drawn(functions, &data)?.predict(&query)?);
        assert_close(got.mean(), want.mean(), 1e-8, 0.0);
        assert_close(got.noisy_variance(), want.noisy_variance(), 1e-8, 0.0);
    }
    Ok(())
}

#[test]
fn paths_have_the_mixtures_moments() -> Result<()> {
    fn check(gp: impl SamplePaths) -> Result<()> {
        let query = [[0.3, 0.8]];
        let paths = gp.sample_paths(&PathOptions::default().count(700).features(64))?;
        let (got, want) =
            (moments(paths.evaluate(query)?.col(0).iter().copied()), gp.predict(query)?);
        assert_close(&got[..1], want.mean(), 0.1 * want.variance()[0].sqrt(), 0.0);
        assert_close(&got[1..], want.variance(), 0.0, 0.25);
        gp_models::testing::check_gradients(&gp.sample_path(0)?, points(2, 2, 3), &[0, 1]);
        Ok(())
    }
    let (x, y) = data(5, 2, 0);
    check(BayesianSaas::new().builder().sampler(brief()).fit(&x, &y)?)?;
    check(BayesianLinear::new().builder().sampler(brief()).fit(&x, &y)?)
}

#[test]
fn members_take_their_own_outcomes_and_average_an_acquisition() -> Result<()> {
    let (x, y) = data(8, 2, 0);
    let gp = drawn(BayesianGp::builder(), &Observations::new(&x, &y)?)?;
    let (at, outcomes) = ([[0.4, 0.6]], [[0.0], [5.0]]);
    let own = [Observations::new(&at, &outcomes[0])?, Observations::new(&at, &outcomes[1])?];
    for (s, got) in gp.conditioned_each(&own)?.predict_members(at)?.iter().enumerate() {
        assert_eq!(got, &gp.members()[s].conditioned(&own[s])?.predict(at)?);
    }
    assert_error(gp.conditioned_each(&own[..1]), "`new` has 1 entries, expected 2");

    let improvement = |member| LogExpectedImprovement::new(member, 1.8);
    let (mut averaged, mut gradient) = (Averaged::over(gp.members(), improvement)?, [0.0; 2]);
    let each = |s: usize| Ok::<_, Error>(improvement(&gp.members()[s])?.value(&at[0])?.exp());
    let value = averaged.value_and_gradient(&at[0], &mut gradient)?;
    assert_close(&[value], &[(0.5 * (each(0)? + each(1)?)).ln()], 1e-12, 0.0);
    let slope = (averaged.value(&[0.4 + 1e-6, 0.6])? - averaged.value(&[0.4 - 1e-6, 0.6])?) / 2e-6;
    assert_close(&gradient[..1], &[slope], 1e-6, 1e-5);
    Ok(())
}

#[test]
fn multi_task_models_warp_features_and_keep_priors_for_absent_tasks() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (task_data(16, 0), task_data(4, 1));
    let tasks = MultiTask::new(-1).all_tasks([3, 9, 70]).output_tasks([70, 3]);
    let builder = BayesianMultiTask::of(tasks).rank(2).builder().warping(Warping::all());
    let builder = builder.bounds([(-0.1, 1.1), (-0.1, 1.1), (0.0, 100.0)]);
    assert_gradient(&mut LogPosterior::new(
        builder.clone().evidence(&Observations::new(&x, &y)?)?,
    )?);
    let gp = builder
        .clone()
        .sampler(Nuts::default().warmup(150).samples(300).thinning(1))
        .fit(&x, &y)?;
    assert_close(&moments(column(&gp.draws(), "mean.constant", 1)), &[0.0, 1.0], 0.35, 0.0);
    assert_eq!((gp.median_lengthscales().len(), gp.output_tasks()), (2, &[70, 3][..]));

    let (gp, query) = (builder.sampler(brief()).fit(&x, &y)?, points(4, 2, 2));
    check_contract(&gp, &query, &[0, 1], &Observations::new(&new_x, &new_y)?);
    gp_models::testing::check_gradients(&gp, &new_x, &[0, 1]);
    let plan = FantasyPlan::sampled(2, Sampler::Sobol(0));
    check_fantasies(&gp, &query[..2], &plan, &query[2..], &[0, 1]);
    check_fantasies(&gp, &new_x[..2], &plan, &new_x[2..], &[0, 1]);
    assert_eq!(gp.for_tasks(&[3])?.predict(&query)?.mean()[0], gp.predict(&query)?.mean()[1]);
    assert_error(gp.predict([[0.5, 0.5, 5.0]]), "is 5 at row 0, column 2");

    let other = BayesianMultiTask::new(-1).builder().kernel(BayesianMatern::new());
    assert_eq!(other.sampler(brief()).fit(&x, &y)?.predict(&query)?.outputs(), 2);
    let model = |rank| BayesianMultiTask::new(-1).rank(rank).builder();
    assert_error(model(0).fit(&x, &y), "`rank`");
    assert_error(model(3).fit(&x, &y), "`rank`");
    assert_error(model(1).warping(Warping::on([2])).fit(&x, &y), "column 2 is not continuous");
    Ok(())
}

#[test]
fn prior_draws_have_the_priors_moments() -> Result<()> {
    // The mean and the kernel each add 1 to the variance, and the noise's mean is 0.09.
    let draws = BayesianGp::builder().prior_draws([0.0, 1.0], 2000, 0)?;
    assert_close(&moments(draws.f.col(1).iter().copied()), &[0.0, 2.0], 0.2, 0.0);
    assert_close(&moments((&draws.y - &draws.f).col(0).iter().copied()), &[0.0, 0.09], 0.02, 0.0);

    let draws = BayesianLinear::new().builder().prior_draws([0.0, 0.5, 1.0], 3, 0)?;
    for (s, constant) in column(&draws.params, "mean.constant", 0).into_iter().enumerate() {
        let f = draws.f.row(s);
        assert_close(&[f[1], 0.5 * (f[0] + f[2])], &[constant; 2], 1e-12, 0.0);
        assert_ne!(f[0], f[2]);
    }
    Ok(())
}

#[test]
fn hard_inputs() -> Result<()> {
    let u: Vec<f64> = (0..12).map(|i| f64::from(i) / 11.0).collect();
    let y: Vec<f64> = u.iter().map(|u| (6.0 * u).sin()).collect();
    let map = |values: &[f64], change: fn(f64) -> f64| {
        values.iter().map(|&v| change(v)).collect::<Vec<_>>()
    };
    let builder =
        BayesianSaas::new().builder().sampler(Nuts::default().warmup(100).samples(32).thinning(4));
    let (query, truth) = ([0.25, 0.5, 0.9], [1.5_f64.sin(), 3_f64.sin(), 5.4_f64.sin()]);

    let stamp = |u| 1.7e9 + 660.0 * u;
    let gp = builder.clone().fit(map(&u, stamp), map(&y, |y| 1e9 + 1e4 * y))?;
    assert_close(
        &map(gp.predict(map(&query, stamp))?.mean(), |y| (y - 1e9) / 1e4),
        &truth,
        0.05,
        0.0,
    );
    let (repeated, zeros) = ([&u[..], &u[..]].concat(), [0.0; 24]);
    let outcomes = [&y[..], &y[..]].concat();
    let gp = builder
        .clone()
        .fit_to(&Observations::new(&repeated, &outcomes)?.with_variances(&zeros)?)?;
    assert_close(gp.predict(query)?.mean(), &truth, 0.02, 0.0);
    assert_eq!(gp.members()[0].noise_variances(), [1e-4; 24]);
    assert_close(builder.clone().fit(&u, [0.1; 12])?.predict(query)?.mean(), &[0.1; 3], 0.01, 0.0);
    assert_close(builder.fit([0.3], [5.0])?.predict([0.3])?.mean(), &[5.0], 0.5, 0.0);
    Ok(())
}

#[test]
fn the_shared_hard_inputs() {
    use HardInput::*;
    fn check<B: MemberBuilder<Model: 'static> + Clone>(
        builder: BayesianBuilder<B>,
        layout: Layout,
        excluded: &[HardInput],
    ) {
        // Rounding sends a chain elsewhere, and its mean has Monte Carlo error, so what must agree
        // closely is checked at given parameters.
        let close = [InputUnits, OutcomeUnits, SinglePrecision, RowOrder, ConstantOutcome, OneRow];
        check_hard_inputs(|data| builder.clone().build_on(data), layout, &close);
        // Known noise is raised to 1e-4, so it is never zero.
        let others = HardInput::all_but(&[&close[..], excluded, &[KnownNoiseOfZero]].concat());
        let builder = builder.sampler(brief().samples(16).thinning(2).max_tree_depth(5));
        check_hard_inputs(|data| builder.clone().fit_to(data), layout, &others);
    }
    let layout = Layout::default();
    check(BayesianMatern::new().builder(), layout, &[]);
    check(BayesianSaas::new().builder(), layout, &[]);
    check(BayesianMultiTask::new(0).builder(), Layout { leading: |_| vec![70.0], ..layout }, &[]);
    // These compare with a sine, which a line cannot follow.
    check(BayesianLinear::new().builder(), layout, &[ManyColumns, ConstantColumn, RepeatedRows]);
}

#[test]
fn invalid_inputs_are_named() -> Result<()> {
    let (x, y) = data(6, 2, 0);
    let (builder, data) = (BayesianGp::builder, Observations::new(&x, &y)?);
    assert_error(
        builder().kernel(Matern52::ard(2)).fit(&x, &y),
        "`kernel.lengthscale[0]`: it has no proper prior",
    );
    assert_error(BayesianBuilder::new(Gp::builder()).fit(&x, &y), "`mean.constant`");
    assert_error(builder().fit(&x, &x), "has 2 columns");
    assert_error(BayesianLinear::new().builder().fit(&x, &x), "has 2 columns");
    assert_error(builder().fit(&x[..0], &y[..0]), "`x` is empty");
    assert_error(BayesianSaas::new().alpha(0.0).builder().fit(&x, &y), "global_shrinkage");
    for (sampler, option) in [
        (brief().thinning(0), "`thinning`"),
        (brief().samples(0), "`samples`"),
        (brief().samples(usize::MAX), "more memory"),
        (brief().chains(0), "`chains`"),
        (brief().max_tree_depth(0), "`max_tree_depth`"),
        (brief().target_acceptance(1.0), "`target_acceptance`"),
    ] {
        assert_error(builder().sampler(sampler).fit(&x, &y), option);
    }
    assert_error(builder().warping(Warping::on([0, 0])).fit(&x, &y), "0 is repeated");
    assert_error(builder().warping(Warping::on([2])).fit(&x, &y), "2 is out of range");
    assert_error(builder().warping(Warping::all().epsilon(0.0)).fit(&x, &y), "`epsilon`");

    let gp = drawn(builder(), &data)?;
    let load = |draws: Result<Draws>| builder().with_draws(&data, &draws?);
    assert_error(load(Ok(Draws::new())), "`draws` is empty");
    assert_error(load(Draws::new().with("mean.constant", [0.0])), "it has no draws");
    assert_error(load(gp.draws().with("mean.constant", [0.0])), "it has 1 draws, and the others 2");
    assert_error(load(gp.draws().with("kernel.lengthscale", [1.0, 1.0])), "1 entries, not 2");
    assert_error(
        load(gp.draws().with("likelihood.noise", [0.1, 1e-5])),
        "in draw 1, is out of its range",
    );
    assert_error(load(gp.draws().with("noise", [0.1, 0.1])), "no parameter is named `noise`");
    assert_error(gp.posterior(&x)?.quantile(1.0), "`level`");
    assert_error(MixtureModel::<Gp>::new(Vec::new()), "`members` is empty");
    Ok(())
}

#[test]
fn saved_models_still_load() -> Result<()> {
    fn check<B: MemberBuilder<Model: Persist> + Clone>(
        name: &str,
        builder: BayesianBuilder<B>,
    ) -> Result<()> {
        let ((x, y), (query, _)) = (task_data(6, 0), task_data(3, 1));
        let path = format!("{}/tests/saved/v1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let fresh = drawn(builder, &Observations::new(&x, &y)?)?;
        let (got, want) =
            (Bayesian::<B::Model>::load(path)?.predict(&query)?, fresh.predict(&query)?);
        assert_close(got.mean(), want.mean(), 1e-9, 0.0);
        assert_close(got.variance(), want.variance(), 1e-9, 0.0);
        let doctored = fresh.to_json()?.replacen("\"value\":[", "\"value\":[1.0,", 1);
        assert!(Bayesian::<B::Model>::from_json(&doctored).is_err());
        Ok(())
    }
    check("bayesian_matern", BayesianGp::builder())?;
    check("bayesian_saas", BayesianSaas::new().builder().warping(Warping::on([0])))?;
    check("bayesian_linear", BayesianLinear::new().builder())?;
    check("bayesian_multi_task", BayesianMultiTask::new(-1).builder())
}
