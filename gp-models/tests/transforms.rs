//! Input transforms alone and inside a model, and outcome transforms on bad data.

mod common;

use common::{assert_close, assert_gradient, data, points};
use gp_models::faer::{Mat, MatRef, mat};
use gp_models::prelude::*;
use gp_models::rows::Rows;
use gp_models::testing::{HardInput, Layout, check_contract, check_hard_inputs, check_model};
use gp_models::transform::{InputTransform, InputTransforms, OutcomeTransforms, Phase, Trace};
use gp_models::{Error, Result};

fn matrix(rows: impl Rows) -> Mat<f64> {
    rows.table("x").unwrap().view().to_owned()
}

fn flat(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

fn learn(step: impl Into<InputTransform>, x: impl Rows) -> Result<InputTransforms> {
    InputTransforms::learn(vec![step.into()], matrix(x).as_ref())
}

fn bent_warp() -> Warp {
    Warp::new().on([2, 0]).bounds([(-0.5, 1.5); 2]).concentrations([0.6, 1.7], [2.1, 0.8])
}

/// Steps on three columns in `(0, 1)` that have inverses.
fn invertible() -> Vec<InputTransform> {
    vec![
        Normalize::new().center(0.2).into(),
        Normalize::new().on([1]).bounds([(0.0, 1.0), (-2.0, 3.0), (0.0, 1.0)]).into(),
        Standardize::new().on([0, 2]).into(),
        Log10::new().on([1]).into(),
        bent_warp().into(),
    ]
}

#[track_caller]
fn assert_pullback(chain: &InputTransforms, x: &Mat<f64>) {
    let mut trace = Trace::default();
    chain.apply(x.as_ref(), Phase::Prediction, &mut trace).unwrap();
    let weights = points(1, flat(trace.output()).len(), 9).remove(0);
    let value = |chain: &InputTransforms, x: &[f64], width: usize| -> f64 {
        let z = chain.transform(Flat::new(x, width), Phase::Prediction).unwrap();
        flat(z.as_ref()).iter().zip(&weights).map(|(z, weight)| z * weight).sum()
    };
    let differences = |at: &[f64], value: &dyn Fn(&[f64]) -> f64| -> Vec<f64> {
        let moved = |k: usize, step: f64| {
            let mut at = at.to_vec();
            at[k] += step;
            value(&at)
        };
        (0..at.len()).map(|k| (moved(k, 1e-6) - moved(k, -1e-6)) / 2e-6).collect()
    };
    let (mut by_params, rows) = (vec![0.0; chain.count()], flat(x.as_ref()));
    let by_x = chain.pull_back(&mut trace, &weights, &mut by_params);
    assert_close(by_x, &differences(&rows, &|rows| value(chain, rows, x.ncols())), 1e-7, 1e-5);
    let want = differences(&chain.flat(), &|params| {
        let mut chain = chain.clone();
        chain.set_flat(params);
        value(&chain, &rows, x.ncols())
    });
    assert_close(&by_params, &want, 1e-7, 1e-5);
}

#[test]
fn pullbacks_equal_finite_differences() -> Result<()> {
    let (train, x) = (matrix(points(9, 3, 0)), matrix(points(7, 3, 1)));
    let shifts = [[0.1, -0.2], [-0.3, 0.4]];
    let features = |x: &[f64], out: &mut [f64]| out.copy_from_slice(&[x[0] * x[1], x[2].sin()]);
    let mut steps = invertible();
    steps.extend(invertible().into_iter().map(InputStep::reversed));
    steps.extend([
        Round::new().integers([1]).approximate(0.3).into(),
        OneHotToNumeric::new([(0, 2)]).into(),
        FilterFeatures::new([2, 0]).into(),
        Interactions::new().into(),
        Interactions::new().on([2, 0]).into(),
        Perturbation::new(points(3, 3, 2))?.into(),
        AppendFeatures::new(shifts)?.into(),
        AppendFeatures::from_fn(2, 1, features).into(),
        Perturbation::new(shifts)?.on([2, 0]).bounds([(0.1, 0.9); 3]).into(),
        Perturbation::from_fn(1, 2, features).on([0, 1]).multiplicative().into(),
    ]);
    for step in steps {
        assert_pullback(&learn(step, &train)?, &x);
    }
    // A step that is switched off keeps its place among the parameters.
    let skipped = bent_warp().phases([Phase::Training]);
    let steps = vec![bent_warp().into(), skipped, Perturbation::new(shifts)?.on([0, 1]).into()];
    assert_pullback(
        &InputTransforms::learn([steps, invertible()[..3].to_vec()].concat(), train.as_ref())?,
        &x,
    );
    Ok(())
}

#[test]
fn inverses_undo_and_reversal_swaps() -> Result<()> {
    let (train, x) = (matrix(points(9, 3, 0)), matrix(points(5, 3, 1)));
    for step in invertible() {
        let (chain, reversed) = (learn(step.clone(), &train)?, learn(step.reversed(), &train)?);
        let z = chain.transform(&x, Phase::Prediction)?;
        for back in [chain.undo(&z)?, reversed.transform(&z, Phase::Prediction)?] {
            assert_close(&flat(back.as_ref()), &flat(x.as_ref()), 1e-12, 1e-10);
        }
        assert_eq!(reversed.undo(&x)?, z);
    }
    assert!(learn(FilterFeatures::new([0]), &train)?.undo([0.5]).is_err());
    let one_hot = learn(OneHotToNumeric::new([(1, 2)]), &train)?;
    assert_eq!(one_hot.undo([[0.3, 1.0]])?, mat![[0.3, 0.0, 1.0]]);
    assert!(matches!(one_hot.undo([[0.3, 2.0]]), Err(Error::Domain { row: 0, column: 1, .. })));
    Ok(())
}

#[test]
fn the_warp_is_flat_outside_its_range_and_finite_at_extreme_concentrations() -> Result<()> {
    let x = mat![[-1.0], [0.0], [0.5], [1.0], [2.0]];
    for (c0, c1) in [(1.0, 1.0), (1e-4, 1e-4), (1e-4, 1e6), (1e6, 1e-4), (1e6, 1e6)] {
        let chain = learn(Warp::new().concentrations([c0], [c1]), [0.0, 1.0])?;
        let (mut trace, mut by_params) = (Trace::default(), [0.0; 2]);
        chain.apply(x.as_ref(), Phase::Prediction, &mut trace)?;
        let exact = |u: f64| {
            let w = 1e-7 + (1.0 - 2e-7) * u;
            -(c0 * (-(c1 * w.ln()).exp_m1()).ln()).exp_m1()
        };
        assert_close(&flat(trace.output()), &[0.0, 0.0, 0.5, 1.0, 1.0].map(exact), 1e-12, 1e-10);
        let by_x = chain.pull_back(&mut trace, &[1.0; 5], &mut by_params);
        assert_eq!([by_x[0], by_x[4]], [0.0; 2]);
        assert!(by_x.iter().chain(&by_params).all(|slope| slope.is_finite()));
    }
    Ok(())
}

#[test]
fn products_and_encodings_widen_the_rows() -> Result<()> {
    let (x, y) = ([[2.0, 1.0, 5.0], [3.0, 2.0, 7.0], [0.0, 0.0, 1.0]], [1.0, 2.0, 0.0]);
    let first = |step: InputTransform| -> Result<Vec<f64>> {
        Ok(flat(learn(step, x)?.transform(&x[..1], Phase::Prediction)?.as_ref()))
    };
    assert_eq!(first(Interactions::new().into())?, [2.0, 1.0, 5.0, 2.0, 10.0, 5.0]);
    assert_eq!(first(Interactions::new().on([2, 0]).into())?, [2.0, 1.0, 5.0, 10.0]);
    let table = [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6], [0.7, 0.8]];
    let encode = EncodeCategories::new().one_hot(1, 3).descriptors(0, table)?;
    assert_eq!(first(encode.clone().into())?, [0.5, 0.6, 0.0, 1.0, 0.0, 5.0]);

    let builder =
        Gp::builder().input_transform(encode).input_transform(Interactions::new().on([0, 5]));
    let gp = builder.input_transform(Normalize::new()).build(x, y)?;
    let query = [[1.0, 2.0, 4.0], [3.0, 0.0, 2.0]];
    check_contract(&gp, query, &[2], &Observations::new(&query, &[0.5, 1.5])?);
    for code in [3.0, 0.5, -1.0] {
        let unknown = gp.predict([query[0], [1.0, code, 4.0]]);
        assert!(matches!(unknown, Err(Error::Domain { argument: "x", row: 1, column: 1, .. })));
    }
    // Training rows that already hold the products make the queries narrower.
    let in_queries = Interactions::new().phases([Phase::Prediction]);
    assert_eq!(learn(in_queries, x)?.query_width(), 2);
    Ok(())
}

#[test]
fn streaming_equals_transforming_at_once() -> Result<()> {
    for width in [1, 13, 300] {
        let (x, shifts) = (points(9000 / width, width, 0), points(2, width, 1));
        let steps: Vec<InputTransform> = vec![
            Perturbation::new(&shifts)?.into(),
            Log10::new().into(),
            Normalize::new().into(),
            Warp::new().concentrations(vec![0.7; width], vec![1.6; width]).into(),
        ];
        let (mut values, mut out) = (x.concat(), Vec::new());
        for count in 0..=steps.len() {
            let chain = InputTransforms::learn(steps[..count].to_vec(), matrix(&x).as_ref())?;
            let got = chain.transform_into(&values, Phase::Prediction, &mut out)?;
            assert_eq!(got, chain.transform(&x, Phase::Prediction)?);
            if count == 1 {
                assert_eq!(got[(3, width - 1)], x[1][width - 1] + shifts[1][width - 1]);
            }
        }
        let (chain, last) = (InputTransforms::learn(steps, matrix(&x).as_ref())?, x.len() - 1);
        values[last * width] = -2.0;
        let error = chain.transform_into(&values, Phase::Prediction, &mut out);
        assert!(matches!(error, Err(Error::Domain { row, column: 0, .. }) if row == last));
        values[last * width] = f64::NAN;
        let error = chain.transform_into(&values, Phase::Prediction, &mut out);
        assert!(matches!(error, Err(Error::NotFinite { row, column: 0, .. }) if row == last));
    }
    Ok(())
}

#[test]
fn a_long_table_is_normalised_by_exact_division() -> Result<()> {
    for width in [1, 13, 333] {
        let x = matrix(points(40_000 / width, width, 0)) * gp_models::faer::Scale(777.0);
        let chain = learn(Normalize::new(), &x)?;
        let (statistics, mut values) = (chain.steps()[0].statistics(), flat(x.as_ref()));
        let divide = |i, j: usize| (x[(i, j)] - statistics[j].0) / statistics[j].1;
        assert_eq!(chain.transform(&x, Phase::Training)?, Mat::from_fn(x.nrows(), width, divide));
        values[5 * width] = f64::INFINITY;
        let error = chain.transform_into(&values, Phase::Training, &mut Vec::new()).err();
        assert!(matches!(error, Some(Error::NotFinite { row: 5, column: 0, .. })));
    }
    Ok(())
}

#[test]
fn rows_too_many_to_hold_are_an_error() -> Result<()> {
    let chain = learn(Perturbation::new(vec![0.0; 1 << 20])?, [0.0, 1.0])?;
    let rows = chain.transform(vec![0.5; 1 << 20], Phase::Prediction);
    assert!(matches!(rows, Err(Error::TooLarge { .. })));
    Ok(())
}

#[test]
fn given_statistics_change_only_the_chosen_outputs() -> Result<()> {
    let (x, y) = (mat![[0.0]], mat![[5.0, 5.0]]);
    let step = OutcomeTransform::standardize_with(&[(1.0, 2.0), (3.0, 4.0)]).on([1]);
    let chain = OutcomeTransforms::learn(vec![step], x.as_ref(), y.as_ref())?;
    let again = chain.relearned(x.as_ref(), y.as_ref())?;
    assert_eq!(again.apply(x.as_ref(), y.as_ref(), None)?.0, mat![[5.0, 0.5]]);
    Ok(())
}

#[test]
fn steps_act_only_in_their_phases() -> Result<()> {
    let chain = learn(Normalize::new().phases([Phase::Training, Phase::Fantasy]), [0.0, 4.0])?;
    let at = |phase| chain.transform([1.0], phase).map(|z| z[(0, 0)]);
    assert_eq!(
        [at(Phase::Training)?, at(Phase::Prediction)?, at(Phase::Fantasy)?],
        [0.25, 1.0, 0.25]
    );

    // Trained on category codes, asked with one-hot rows.
    let decode = OneHotToNumeric::new([(1, 3)]).phases([Phase::Prediction]);
    let x = [[0.1, 0.0], [0.5, 2.0], [0.9, 1.0]];
    let builder = Gp::builder().raw_inputs();
    let gp = builder.clone().input_transform(decode).build(x, [1.0, 2.0, 0.0])?;
    let plain = builder.build(x, [1.0, 2.0, 0.0])?;
    assert_eq!(gp.input_width(), 4);
    assert_eq!(gp.predict([[0.4, 0.1, 0.2, 0.7]])?, plain.predict([[0.4, 2.0]])?);
    Ok(())
}

#[test]
fn queries_expand_into_the_rows_that_they_stand_for() -> Result<()> {
    let (x, y) = data(25, 3, 0);
    let plain = Gp::builder().build(&x, &y)?;
    let append = AppendFeatures::new([0.2, 0.9])?;
    let builder = Gp::builder().input_transform(append.clone()).input_transform(Normalize::new());
    let gp = builder.build(&x, &y)?;
    assert_eq!(gp.input_width(), 2);
    let rows = [[0.1, 0.6, 0.2], [0.1, 0.6, 0.9], [0.7, 0.3, 0.2], [0.7, 0.3, 0.9]];
    let query = [[0.1, 0.6], [0.7, 0.3]];
    assert_eq!(gp.predict(query)?, plain.predict(rows)?);
    check_model(&gp, query);
    assert!(gp.predict(rows).is_err() && gp.predictor().at(&query[0]).is_err());
    assert_eq!(gp.condition_on(&rows[..1], [0.5])?.observations().len(), 26);

    let by_rows =
        plain.tracked_posterior(rows, &Query::latent())?.pull_back_moments(&[1.0; 4], None)?;
    let got = gp.tracked_posterior(query, &Query::latent())?.pull_back_moments(&[1.0; 4], None)?;
    let want = Mat::from_fn(2, 2, |i, j| by_rows[(2 * i, j)] + by_rows[(2 * i + 1, j)]);
    assert_close(&flat(got.as_ref()), &flat(want.as_ref()), 1e-12, 1e-10);

    // The appended column would escape a normalisation that came first.
    assert!(Gp::builder().normalize().input_transform(append.clone()).build(&x, &y).is_err());
    let in_training = append.phases([Phase::Training, Phase::Prediction]);
    assert!(Gp::builder().input_transform(in_training).build(&x, &y).is_err());
    Ok(())
}

#[test]
fn learned_steps_are_differentiated_with_the_model() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (data(30, 3, 0), data(4, 3, 1));
    let warp = bent_warp().with_prior(LogNormal::new(0.0, 0.75));
    let builder = Gp::builder().normalize().input_transform(warp).mean(LinearMean::new(3));
    let builder = builder.kernel(Scale::new(Matern52::ard(3)) + Linear::ard(3)).standardize();
    assert_gradient(&mut builder.clone().objective(&x, &y)?);
    check_contract(&builder.fit(&x, &y)?, &new_x, &[0, 1, 2], &Observations::new(&new_x, &new_y)?);

    let with_tasks: Vec<_> = (0..30).map(|i| [x[i][0], x[i][1], x[i][2], (i % 3) as f64]).collect();
    let tasks = [(0, vec![0, 1, 2]), (2, vec![0]), (1, vec![2, 1])];
    let ranges = [(0.0, 1.0), (0.2, 0.4), (0.0, 3.0)];
    let imputation = LearnedImputation::new(tasks);
    for step in [imputation.clone(), imputation.clone().bounds(ranges)] {
        assert_gradient(&mut Gp::builder().input_transform(step).objective(&with_tasks, &y)?);
    }
    let bounded = imputation.bounds(ranges).target_task(2);
    let chain = learn(bounded.clone(), &with_tasks)?;
    assert_close(&chain.flat(), &[0.5, 0.3, 1.5], 1e-15, 0.0);
    let filled = chain.transform([[0.7, 9.0, 9.0]], Phase::Prediction)?;
    assert_close(&flat(filled.as_ref()), &[0.7, 0.3, 1.5, 2.0], 1e-15, 0.0);
    let fitted = Gp::builder().input_transform(bounded).fit(&with_tasks, &y)?.params().input.flat();
    assert!(fitted.iter().zip(ranges).all(|(value, (low, high))| (low..=high).contains(value)));
    Ok(())
}

#[test]
fn a_warped_model_takes_hard_inputs() {
    let warp = Warp::new().with_prior(LogNormal::new(0.0, 0.75));
    let fit = |data: &Observations<'_>| Gp::builder().input_transform(warp.clone()).fit_to(data);
    check_hard_inputs(fit, Layout::default(), &HardInput::all_but(&[]));
}

#[test]
fn a_step_that_holds_a_function_is_not_saved() -> Result<()> {
    let (x, y) = data(8, 2, 0);
    let step = Perturbation::from_fn(1, 2, |x, out| out.fill(0.1 * x[0]));
    let gp = Gp::builder().input_transform(step).build(&x, &y)?;
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("function_step.json");
    std::fs::write(&path, "old").unwrap();
    assert!(gp.save(&path).unwrap_err().to_string().contains("holds a function"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(gp.with_state(&gp.named_state())?.predict(&x)?, gp.predict(&x)?);
    Ok(())
}

#[test]
fn invalid_input_steps_are_refused() -> Result<()> {
    let x = [[1.0, 2.0, 0.0], [3.0, 5.0, 1.0]];
    let tasks = [(0, vec![0]), (1, vec![1])];
    let invalid: Vec<InputTransform> = vec![
        Normalize::new().on([]).into(),
        Normalize::new().on([1, 1]).into(),
        Normalize::new().bounds([(0.0, 1.0); 2]).into(),
        Normalize::new().bounds([(1.0, 1.0); 3]).into(),
        Normalize::new().center(f64::NAN).into(),
        Standardize::new().on([3]).into(),
        Standardize::new().with_statistics([(0.0, 0.0); 3]).into(),
        Log10::new().on([3]).into(),
        Warp::new().epsilon(0.0).into(),
        Warp::new().concentrations([1.0], [1.0]).into(),
        Warp::new().on([0]).concentrations([0.0], [1.0]).into(),
        Round::new().into(),
        Round::new().one_hot([(0, 2), (1, 2)]).into(),
        Round::new().integers([1]).one_hot([(0, 2)]).into(),
        Round::new().one_hot([(0, 2)]).approximate(0.1).into(),
        Round::new().integers([0]).approximate(0.0).into(),
        Round::new().integers([0]).reversed(),
        OneHotToNumeric::new([(2, 2)]).into(),
        OneHotToNumeric::new([(1, usize::MAX)]).phases([Phase::Prediction]),
        OneHotToNumeric::new([(1, 1 << 30)]).phases([Phase::Prediction]),
        EncodeCategories::new().into(),
        EncodeCategories::new().one_hot(2, 0).into(),
        EncodeCategories::new().one_hot(2, 2).one_hot(2, 3).into(),
        Interactions::new().on([0, 3]).into(),
        FilterFeatures::new([0, 3]).into(),
        AppendFeatures::from_fn(0, 1, |_, _| {}).into(),
        AppendFeatures::new([[0.0; 3]])?.into(),
        Perturbation::new([[0.1, 0.2]])?.into(),
        Perturbation::new([0.1])?.on([0]).bounds([(2.0, 1.0)]).into(),
        LearnedImputation::new([(0, [0, 2])]).into(),
        LearnedImputation::new([(0, [0]), (0, [1])]).into(),
        LearnedImputation::new(tasks.clone()).target_task(5).into(),
        LearnedImputation::new(tasks.clone()).bounds([(0.0, 1.0); 3]).into(),
    ];
    for step in invalid {
        assert!(learn(step.clone(), x).and_then(|chain| chain.check()).is_err(), "{step:?}");
    }
    assert!(AppendFeatures::new([f64::NAN]).is_err());

    let query = [[1.0, 1.0, 1.0], [1.0, -1.0, 7.0]];
    let unlisted = learn(LearnedImputation::new(tasks), x)?.transform(query, Phase::Prediction);
    assert!(matches!(unlisted, Err(Error::Domain { row: 1, column: 2, value: 7.0, .. })));
    let steps = vec![Perturbation::new([0.0; 5])?.on([0]).into(), Log10::new().on([1]).into()];
    let negative =
        InputTransforms::learn(steps, matrix(x).as_ref())?.transform(query, Phase::Prediction);
    assert!(matches!(negative, Err(Error::Domain { row: 1, column: 1, .. })));
    Ok(())
}

#[test]
fn constant_columns_and_single_rows_are_left_alone() -> Result<()> {
    for x in [&[1e9 + 0.1; 3][..], &[0.3]] {
        assert_eq!(learn(Standardize::new(), x)?.steps()[0].statistics(), [(0.0, 1.0)]);
        assert_eq!(learn(Normalize::new(), x)?.steps()[0].statistics(), [(0.0, 1.0)]);
    }
    let tiny =
        learn(Standardize::new(), [1e-12, 2e-12, 3e-12])?.transform([3e-12], Phase::Prediction)?;
    assert_close(&[tiny[(0, 0)]], &[1.0], 1e-12, 0.0);
    Ok(())
}

#[test]
fn invalid_outcome_steps_are_refused() {
    let (x, y) = (mat![[0.0], [1.0]], mat![[0.0, 1.0], [2.0, -3.0]]);
    let learn = |step, y: MatRef<'_, f64>| OutcomeTransforms::learn(vec![step], x.as_ref(), y);
    let refuses = |step, y: MatRef<'_, f64>| {
        learn(step, y).and_then(|chain| chain.apply(x.as_ref(), y, None)).is_err()
    };
    let first = y.subcols(0, 1);
    assert!(refuses(OutcomeTransform::power(0.0), first));
    assert!(refuses(OutcomeTransform::power(-1.0), first));
    assert!(refuses(OutcomeTransform::power(2.0), y.as_ref()));
    assert!(refuses(OutcomeTransform::bilog().on([2]), y.as_ref()));
    assert!(refuses(OutcomeTransform::stratified_standardize(0, [0.0, 1.0]), y.as_ref()));
    assert!(refuses(OutcomeTransform::stratified_standardize(0, [0.0]), first));
    assert!(refuses(OutcomeTransform::stratified_standardize(1, [0.0, 1.0]), first));
    assert!(learn(OutcomeTransform::standardize(), y.subrows(0, 0)).is_err());
    let chain = learn(OutcomeTransform::standardize(), y.as_ref()).unwrap();
    assert!(chain.apply(x.as_ref(), first, None).is_err());
}

#[test]
fn known_variances_of_logged_outcomes_are_on_the_users_scale() -> Result<()> {
    let (x, y_var) = ([0.0, 0.5, 1.0], [0.04, 1.0, 25.0]);
    let build = |y: [f64; 3]| {
        let builder = Gp::builder().outcome_transform(OutcomeTransform::log());
        builder.fit_to(&Observations::new(&x, &y)?.with_variances(&y_var)?)
    };
    assert_close(build([2.0, 10.0, 50.0])?.noise_variances(), &[0.01; 3], 0.0, 1e-12);
    for bad in [0.0, -1.0] {
        assert!(matches!(
            build([2.0, bad, 50.0]),
            Err(Error::Domain { argument: "y", row: 1, .. })
        ));
    }
    Ok(())
}

#[test]
fn conditioning_through_transforms_equals_a_direct_solve() -> Result<()> {
    let u = (0..12).map(|i| f64::from(i) / 11.0);
    let (mut x, mut y): (Vec<_>, Vec<_>) =
        u.map(|u| (100.0 + 50.0 * u, 1000.0 + 20.0 * (6.0 * u).sin())).unzip();
    let (gp, queries) = (SingleTaskGp::fit(&x, &y)?, [160.0, 112.5, 125.0, 145.0]);
    let before = gp.predict(queries)?;
    let got = gp.condition_on([160.0], [1030.0])?.predict(queries)?;
    x.push(160.0);
    y.push(1030.0);
    let want = Gp::builder().build(&x, &y)?.with_state(&gp.named_state())?.predict(queries)?;
    assert_close(got.mean(), want.mean(), 0.0, 1e-9);
    assert_close(got.variance(), want.variance(), 0.0, 1e-9);
    assert_close(&got.mean()[..1], &[1029.87], 0.02, 0.0);
    assert_eq!(gp.predict(queries)?, before);
    Ok(())
}

#[test]
fn a_warped_model_has_no_stale_caches() -> Result<()> {
    let x: Vec<_> = (0..12).map(|i| f64::from(i) / 11.0).collect();
    let y: Vec<_> = x.iter().map(|u| (6.0 * u.powi(3)).sin()).collect();
    let (builder, queries) = (Gp::builder().input_transform(Warp::new()), [0.25, 0.5, 0.9]);
    let (fitted, unfitted) = (builder.clone().fit(&x, &y)?, builder.build(&x, &y)?);
    let want = fitted.predict(queries)?;
    assert_close(want.mean(), &queries.map(|u| (6.0 * u.powi(3)).sin()), 0.05, 0.0);
    assert_ne!(unfitted.predict(queries)?, want);
    let set = unfitted.with_params(|params| {
        params.set_flat(&fitted.params().flat());
        Ok(())
    })?;
    let by_name = unfitted.with_state(&fitted.named_state())?;
    for gp in [SingleTaskGp::from_json(&fitted.to_json()?)?, set, by_name] {
        let got = gp.predict(queries)?;
        assert_close(got.mean(), want.mean(), 0.0, 1e-12);
        assert_close(got.variance(), want.variance(), 0.0, 1e-12);
    }
    Ok(())
}
