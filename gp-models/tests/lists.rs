//! Several outputs, lists, batches, data sets, and loading by name.

mod common;

use common::{assert_close, assert_gradient, data};
use gp_models::faer::{Mat, mat};
use gp_models::mixture::MixtureModel;
use gp_models::prelude::*;
use gp_models::testing::{
    HardInput, Layout, check_conditioning, check_contract, check_gradients, check_hard_inputs,
    check_model,
};
use gp_models::{Error, Result};

/// Three outputs of different shapes and scales; the last is positive.
fn outputs(n: usize, seed: u64) -> (Vec<Vec<f64>>, Vec<[f64; 3]>) {
    let (x, y) = data(n, 2, seed);
    let y = x.iter().zip(y).map(|(x, y)| [y, 5.0 - 2.0 * y * x[0], (y * x[1]).exp()]).collect();
    (x, y)
}

fn column<const M: usize>(y: &[[f64; M]], j: usize) -> Vec<f64> {
    y.iter().map(|row| row[j]).collect()
}

/// Columns `picks` of a point-major vector with `width` outputs.
fn picked(values: &[f64], width: usize, picks: &[usize]) -> Vec<f64> {
    values.chunks(width).flat_map(|row| picks.iter().map(|&j| row[j])).collect()
}

/// Members with one, two and one outputs.
fn mixed() -> Result<ModelList<OneOf<NuboGp, OneOf<MultiOutputGp, SingleTaskGp>>>> {
    let ((x, y), (other_x, other_y)) = (outputs(15, 0), data(12, 2, 3));
    let two = MultiOutputGp::fit(&x, &y)?.subset(&[0, 1])?;
    let logged = Gp::builder().outcome_transform(OutcomeTransform::log()).standardize();
    ModelList::new((Nubo::builder().fit(other_x, other_y)?, two, logged.fit(&x, column(&y, 2))?))
}

#[test]
fn each_output_is_fitted_as_if_alone() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (outputs(20, 0), outputs(4, 1));
    let gp = MultiOutputGp::fit(&x, &y)?;
    let alone = (0..3).map(|j| SingleTaskGp::fit(&x, column(&y, j)));
    let alone = ModelList::new(alone.collect::<Result<Vec<_>>>()?)?;
    assert_eq!(gp.predict(&new_x)?, alone.predict(&new_x)?);
    let total = alone.members().iter().map(Gp::log_posterior).sum();
    assert_close(&[gp.log_posterior()], &[total], 1e-10, 0.0);
    check_contract(&gp, &new_x, &[0, 1], &Observations::new(&new_x, &new_y)?);

    let refitted = gp.condition_on(&new_x, &new_y)?.refit(&Fit::default())?;
    let fresh = MultiOutputGp::fit([x.clone(), new_x].concat(), [y.clone(), new_y].concat())?;
    assert_close(&[refitted.log_posterior()], &[fresh.log_posterior()], 1e-3, 0.0);
    assert!(SingleTaskGp::fit(&x, &y).unwrap_err().to_string().contains("multi_output"));
    Ok(())
}

#[test]
fn several_outputs_and_lists_take_hard_inputs() {
    let (layout, all) = (Layout { outputs: 2, ..Layout::default() }, HardInput::all_but(&[]));
    check_hard_inputs(|data| Gp::builder().multi_output().fit_to(data), layout, &all);
    let list = |data: &Observations<'_>| {
        let [first, second] = [0, 1].map(|j| Gp::builder().fit_to(&data.outputs(j, 1)));
        ModelList::new((first?, BoxedModel::new(second?)))
    };
    check_hard_inputs(list, layout, &all);
}

#[test]
fn outputs_share_a_learned_warp() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (outputs(20, 0), outputs(4, 1));
    let warp = Warp::new().bounds([(0.0, 1.0); 2]).with_prior(LogNormal::new(0.0, 0.5));
    let builder = Gp::builder().input_transform(warp).multi_output();
    assert_gradient(&mut builder.clone().objective(&x, &y)?);
    let gp = builder.clone().fit(&x, &y)?;
    let shared = gp.input_transforms().flat();
    assert!(shared != [1.0; 4] && gp.outputs().iter().all(|gp| gp.params().input.flat() == shared));
    assert!(gp.log_posterior() > builder.build(&x, &y)?.log_posterior());
    let separately: f64 = gp.outputs().iter().map(Gp::log_posterior).sum();
    let extra_priors = 2.0 * gp.input_transforms().log_prior();
    assert_close(&[gp.log_posterior()], &[separately - extra_priors], 1e-10, 0.0);
    check_contract(&gp, &new_x, &[0, 1], &Observations::new(&new_x, &new_y)?);
    Ok(())
}

#[test]
fn a_subset_keeps_each_outputs_transform_and_noise() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (outputs(15, 0), outputs(3, 1));
    let y_var = [[0.01, 0.04, 0.02]; 15];
    let builder = Gp::builder().outcome_transform(OutcomeTransform::log().on([-1])).standardize();
    let gp = builder.multi_output().fit_to(&Observations::new(&x, &y)?.with_variances(&y_var)?)?;
    let (all, subset) = (gp.predict(&new_x)?, gp.subset(&[-1, 0])?);
    let by_query = gp.predict_with(&new_x, &Query::latent().outputs([2, 0]))?;
    for got in [subset.predict(&new_x)?, by_query, subset.with_params(|_| Ok(()))?.predict(&new_x)?]
    {
        assert_eq!(got.mean(), picked(all.mean(), 3, &[2, 0]));
        assert_eq!(got.noisy_variance(), picked(all.noisy_variance(), 3, &[2, 0]));
    }
    assert!(gp.subset(&[3]).is_err() && gp.subset(&[0, -3]).is_err() && gp.subset(&[]).is_err());

    // The last output is refused, and the first two must not have taken their rows.
    let (mut same, mut bad) = (gp.clone(), new_y.clone());
    bad[1][2] = -1.0;
    let known = &y_var[..3];
    let new = Observations::new(&new_x, &bad)?.with_variances(known)?;
    for error in [same.absorb(&new).unwrap_err(), gp.conditioned(&new).unwrap_err()] {
        assert!(matches!(error, Error::Domain { argument: "y", row: 1, column: 2, .. }));
    }
    assert!(same.observe(&new_x, &new_y).is_err() && same.observe(&new_x, [1.0; 3]).is_err());
    assert_eq!(same.predict(&new_x)?, all);
    Ok(())
}

#[test]
fn lists_of_mixed_types_keep_the_contract() -> Result<()> {
    let (new_x, new_y) = outputs(4, 1);
    let new_y: Vec<_> = new_y.iter().map(|y| [y[0], y[0], y[1], y[2]]).collect();
    let (list, new) = (mixed()?, Observations::new(&new_x, &new_y)?);
    check_contract(&list, &new_x, &[0, 1], &new);

    let boxed = list.map(|_, member| Ok(BoxedModel::new(member.clone())))?;
    assert_eq!(boxed.predict(&new_x)?, list.predict(&new_x)?);
    check_model(&boxed, &new_x);
    check_gradients(&boxed, &new_x, &[0, 1]);
    check_conditioning(&boxed, &new);
    assert!(boxed.members()[0].downcast::<SingleTaskGp>().is_none());
    assert!(
        BoxedModel::new(list)
            .downcast::<ModelList<OneOf<NuboGp, OneOf<MultiOutputGp, Gp>>>>()
            .is_some()
    );
    Ok(())
}

#[test]
fn a_list_returns_outputs_and_takes_noise_in_the_order_given() -> Result<()> {
    let (list, x) = (mixed()?, [[0.2, 0.7], [0.6, 0.1]]);
    let (all, noise) = (list.predict(x)?, [0.1, 0.2, 0.3, 0.4]);
    let query = Query::with_noise([noise])?.outputs([2, 0, -3]);
    let (got, joint) = (list.predict_with(x, &query)?, list.posterior_with(x, &query)?);
    let noisy: Vec<_> =
        all.variance().iter().zip(noise.iter().cycle()).map(|(a, b)| a + b).collect();
    assert_eq!(got.mean(), picked(all.mean(), 4, &[2, 0, 1]));
    assert_close(got.noisy_variance(), &picked(&noisy, 4, &[2, 0, 1]), 1e-12, 0.0);
    assert_close(&joint.variance()?, got.noisy_variance(), 1e-10, 0.0);
    assert!(joint.is_gaussian() && !list.posterior(x)?.is_gaussian());
    assert_eq!(list.subset(&[2, 0, 1])?.predict(x)?.mean(), got.mean());
    let bare = list.subset(&[-1])?.into_single().unwrap();
    assert_eq!(bare.predict(x)?.mean(), picked(all.mean(), 4, &[3]));
    assert!(list.clone().into_single().is_err());
    let sets = [&x[..1], &x[..]];
    for (got, set) in list.posteriors(&sets, &query)?.iter().zip(sets) {
        let want = list.posterior_with(set, &query)?;
        assert_close(&got.mean()?, &want.mean()?, 1e-12, 0.0);
        assert!((got.covariance()? - want.covariance()?).norm_max() < 1e-12);
    }

    for bad in [Query::with_noise([[0.1; 3]])?, Query::with_noise([[0.1; 4]; 3])?] {
        assert!(list.predict_with(x, &bad).is_err() && list.posterior_with(x, &bad).is_err());
    }
    let negative = list.predict_with(x, &Query::with_noise([[0.1, 0.1, -0.1, 0.1]])?);
    assert!(matches!(negative, Err(Error::Domain { column: 2, .. })));
    Ok(())
}

#[test]
fn members_take_their_own_points() -> Result<()> {
    let ((x, y), (other_x, other_y)) = (data(15, 2, 0), data(10, 2, 1));
    let data = [Observations::new(&x, &y)?, Observations::new(&other_x, &other_y)?];
    let mut list = ModelList::fit(data.map(|data| (Gp::builder(), data)))?;
    let (none, new) = (Observations::new(&x[..0], &y[..0])?, Observations::new(&x[..2], &y[..2])?);
    let want = ModelList::new([list.members()[0].clone(), list.members()[1].conditioned(&new)?])?;
    assert!(list.conditioned_each(std::slice::from_ref(&new)).is_err());
    assert!(list.conditioned(&new).is_err() && list.absorb_into(2, &new).is_err());
    let copy = list.clone();
    list.absorb_into(1, &new)?;
    for got in [list, copy.conditioned_each(&[none, new])?] {
        assert_eq!(got.predict(&x)?, want.predict(&x)?);
    }

    assert!(matches!(ModelList::<Gp>::new(Vec::new()), Err(Error::Empty { .. })));
    let narrow = SingleTaskGp::fit([0.0, 1.0], [0.0, 1.0])?;
    assert!(ModelList::new([copy.members()[0].clone(), narrow]).is_err());
    Ok(())
}

#[test]
fn batches_broadcast_only_from_size_one() -> Result<()> {
    let sets = [0, 1, 2].map(|seed| data(10 + seed as usize, 2, seed));
    let data = sets.iter().map(|(x, y)| Observations::new(x, y)).collect::<Result<Vec<_>>>()?;
    let batch = ModelBatch::fit(Gp::builder(), &data)?;
    let queries = [[[0.1, 0.2]], [[0.5, 0.5]], [[0.9, 0.3]]];
    let (own, shared) =
        (batch.predict(&queries)?, batch.posteriors(&queries[..1], &Query::latent())?);
    let conditioned = batch.conditioned(&data[2..])?;
    for (i, (x, y)) in sets.iter().enumerate() {
        let alone = SingleTaskGp::fit(x, y)?;
        assert_eq!(own[i], alone.predict(queries[i])?);
        assert_eq!(shared[i].mean()?, alone.posterior(queries[0])?.mean()?);
        assert_eq!(conditioned.members()[i].predict(x)?, alone.conditioned(&data[2])?.predict(x)?);
    }
    assert!(batch.predict(&queries[..2]).is_err() && batch.conditioned(&data[..2]).is_err());
    assert_eq!(ModelBatch::<Gp>::from_json(&batch.to_json()?)?.predict(&queries)?, own);

    let [one, two] = [1, 2].map(|size| ModelBatch::build(Gp::builder(), &data[..size]).unwrap());
    assert_eq!(one.predict(&queries)?.len(), 3);
    assert!(one.predict(&queries[..0]).is_err());
    let lists = ModelBatch::of_lists(&[one, batch.clone()])?;
    assert_eq!(lists.predict(&queries)?[2].mean()[1], own[2].mean()[0]);
    assert!(ModelBatch::of_lists(&[two, batch]).is_err());
    Ok(())
}

#[test]
fn loading_by_name_keeps_or_relearns_the_transforms() -> Result<()> {
    let (x, y) = data(20, 2, 0);
    let full = SingleTaskGp::fit(&x, &y)?;
    let (state, fold) = (full.named_state(), Gp::builder().build(&x[..12], &y[..12])?);
    let mut want = full.clone();
    (12..20).rev().try_for_each(|row| want.forget(row))?;
    let kept = fold.with_state(&NamedState::from_json(&state.to_json()?)?)?;
    assert_close(kept.predict(&x)?.mean(), want.predict(&x)?.mean(), 1e-9, 0.0);

    let relearn = LoadOptions { keep_transforms: false, ..Default::default() };
    let want = fold.with_params(|params| {
        params.set_flat(&full.params().flat());
        Ok(())
    })?;
    for model in [&fold, &kept] {
        assert_eq!(model.load_state(&state, relearn)?.0.predict(&x)?, want.predict(&x)?);
    }
    // A list passes the option on.
    let list_state = ModelList::new([full.clone(), full])?.named_state();
    let (list, _) = ModelList::new([fold, kept])?.load_state(&list_state, relearn)?;
    assert_eq!(picked(list.predict(&x)?.mean(), 2, &[1]), want.predict(&x)?.mean());
    Ok(())
}

#[test]
fn names_are_checked_when_loading() -> Result<()> {
    let list = mixed()?;
    let (state, name) = (list.named_state(), "models.1.outputs.0.kernel.lengthscale");
    let lenient = LoadOptions { strict: false, ..Default::default() };
    assert_eq!(list.with_state(&state)?.predict([[0.3, 0.4]])?, list.predict([[0.3, 0.4]])?);

    let mut changed = state.clone();
    changed.insert("surprise", [1.0]);
    assert!(matches!(list.with_state(&changed), Err(Error::UnknownParameter { .. })));
    changed.remove(name).unwrap();
    assert!(list.with_state(&changed).unwrap_err().to_string().contains(name));
    let (loaded, report) = list.load_state(&changed, lenient)?;
    assert_eq!((report.missing, report.unknown), (vec![name.into()], vec!["surprise".into()]));
    assert_eq!(loaded.named_state(), state);

    for values in [&[0.5][..], &[0.5, -1.0], &[0.5, f64::NAN]] {
        changed.insert(name, values);
        assert!(list.load_state(&changed, lenient).unwrap_err().to_string().contains(name));
    }
    let mut changed = state;
    changed.insert("models.2.outcome.1.deviation", [0.0]);
    assert!(list.with_state(&changed).is_err());
    Ok(())
}

#[test]
fn exported_values_make_a_model() -> Result<()> {
    let state = NamedState::from_iter([
        ("kernel.lengthscale", [0.5]),
        ("mean.constant", [0.0]),
        ("likelihood.noise", [0.25]),
        ("input.0.origin", [10.0]),
        ("input.0.unit", [4.0]),
        ("outcome.0.mean", [100.0]),
        ("outcome.0.deviation", [2.0]),
    ]);
    let p = Gp::builder().build([10.0], [105.0])?.with_state(&state)?.predict([12.0])?;
    let k = (-0.5_f64).exp();
    assert_close(p.mean(), &[100.0 + 5.0 * k / 1.25], 1e-12, 0.0);
    assert_close(p.variance(), &[4.0 * (1.0 - k * k / 1.25)], 1e-12, 0.0);
    Ok(())
}

fn task(features: &[&str], name: &str, x: Mat<f64>) -> SupervisedDataset {
    let y: Vec<_> = (0..x.nrows()).map(|i| 10.0 * x[(i, 0)]).collect();
    SupervisedDataset::new(x, y).unwrap().with_names(features.iter().copied(), [name]).unwrap()
}

#[test]
fn supervised_data_sets_check_their_names_and_fit() -> Result<()> {
    let (x, y) = data(10, 2, 0);
    let set = SupervisedDataset::new(&x, &y)?.with_variances([0.01; 10])?;
    let direct = Gp::builder().fit_to(&Observations::new(&x, &y)?.with_variances(&[0.01; 10])?)?;
    assert_eq!(Gp::builder().fit_dataset(&set)?.predict(&x)?, direct.predict(&x)?);
    assert_eq!(set.select_rows(&[7, 2])?.y(), mat![[y[7]], [y[2]]]);
    assert!(set.select_rows(&[10]).is_err() && set.feature("x2").is_err());
    assert!(set.clone().with_names(["a"], ["y"]).is_err());
    assert!(set.clone().with_names(["a", "a"], ["y"]).is_err());
    assert!(set.with_variances([-1.0; 10]).is_err());
    Ok(())
}

#[test]
fn tasks_stack_and_split() -> Result<()> {
    let [a, b, c] =
        [("a", 0.1), ("b", 0.2), ("c", 0.3)].map(|(name, x)| task(&["u"], name, mat![[x]]));
    let tasks = MultiTaskDataset::new(vec![a.clone(), b.clone(), c], "b")?;
    let table = tasks.stacked()?;
    assert_eq!(table.x(), mat![[0.1, 1.0], [0.2, 0.0], [0.3, 2.0]]);
    assert_eq!((table.y(), tasks.task_column()), (mat![[1.0], [2.0], [3.0]].as_ref(), 1));

    let table = task(&["t", "u"], "y", mat![[7.0, 0.1], [3.0, 0.2], [7.0, 0.3]]);
    let split = MultiTaskDataset::split(&table, -2, 7)?;
    assert_eq!(
        (split.task_values(), split.target_task(), split.target().len()),
        (&[3, 7][..], 7, 2)
    );
    assert_eq!(split.stacked()?.x(), mat![[3.0, 0.2], [7.0, 0.1], [7.0, 0.3]]);
    assert_eq!(split.stacked()?.feature_names(), table.feature_names());

    assert!(split.feature_union().is_err());
    assert!(MultiTaskDataset::split(&table, 0, 5).is_err());
    assert!(matches!(MultiTaskDataset::split(&table, 1, 0), Err(Error::Domain { column: 1, .. })));
    assert!(MultiTaskDataset::with_task_column(vec![table], "y", 0).is_err());
    assert!(MultiTaskDataset::new(vec![a.clone(), a.clone()], "a").is_err());
    assert!(MultiTaskDataset::new(vec![a, b.with_variances([0.1])?], "a").is_err());
    Ok(())
}

#[test]
fn tasks_with_different_features_are_matched_by_name() -> Result<()> {
    let source = task(&["w", "u"], "source", mat![[0.1, 0.2]]);
    let target = task(&["u", "v"], "target", mat![[0.3, 0.4]]);
    let tasks = MultiTaskDataset::new(vec![source, target], "target")?;
    let union = tasks.feature_union()?;
    assert!(tasks.stacked().is_err());
    assert_eq!(union.feature_names(), ["u", "v", "w"]);
    assert_eq!(union.feature_indices(), [[0, 1], [2, 0]]);
    assert_eq!(union.padded().x(), mat![[0.3, 0.4, 0.0, 0.0], [0.2, 0.0, 0.1, 1.0]]);
    let gp = Gp::builder().input_transform(union.imputation()).fit_dataset(&union.padded())?;
    assert_eq!(gp.params().input.count(), 2);
    Ok(())
}

#[test]
fn ranks_are_compared_and_not_used_as_positions() -> Result<()> {
    let items = [0.0, 0.25, 0.5, 0.75];
    let ranked =
        RankingDataset::new(items, &[&[0, 1, 2][..], &[3, 1]], &[&[1, 2, 0][..], &[0, 0]])?;
    assert_eq!(ranked.comparisons(), [[0, 1], [2, 0], [2, 1]]);
    for (group, ranks) in [([0, 1, 2], [0, 0, 1]), ([0, 1, 4], [0, 1, 2]), ([0, 1, 1], [0, 1, 2])] {
        assert!(RankingDataset::new(items, &[group], &[ranks]).is_err());
    }
    assert!(RankingDataset::new(items, &[[0]], &[[0]]).is_err());
    Ok(())
}

fn two_tasks(n: usize) -> Result<MultiTaskGp> {
    let (x, y) = data(n, 2, 5);
    let long: Vec<_> = (0..n).map(|i| [x[i][0], x[i][1], 3.0 + (i % 2) as f64]).collect();
    MultiTask::new(-1).builder().fit(long, y)
}

#[test]
fn a_list_keeps_the_covariance_between_a_members_tasks() -> Result<()> {
    let ((x, y), point) = (data(12, 2, 0), [[0.3, 0.6]]);
    let tasks = two_tasks(16)?;
    let list = ModelList::new((SingleTaskGp::fit(&x, &y)?, tasks.clone()))?;
    let (all, own) = (list.posterior(point)?.covariance()?, tasks.posterior(point)?.covariance()?);
    assert!(own[(0, 1)] != 0.0 && all.submatrix(1, 1, 2, 2) == own && all[(0, 1)] == 0.0);
    check_model(&list, &x[..3]);
    check_gradients(&list, &x[..3], &[0, 1]);

    let reordered = list.subset(&[2, 1, 0])?.posterior(point)?.covariance()?;
    assert_close(&[reordered[(0, 0)], reordered[(0, 1)]], &[own[(1, 1)], own[(0, 1)]], 0.0, 1e-9);
    assert!(list.subset(&[2, 0, 1]).is_err());
    assert_eq!(tasks.subset(&[-1])?.output_tasks(), [4]);
    let state = tasks.named_state();
    assert_eq!(two_tasks(10)?.with_state(&state)?.named_state(), state);
    Ok(())
}

#[test]
fn a_deterministic_member_is_cut_down_with_the_rest() -> Result<()> {
    let (x, y) = data(8, 2, 0);
    let cost = Deterministic::affine([[2.0, 0.0], [-1.0, 3.0]])?;
    let list = ModelList::new((Gp::builder().build(&x, &y)?, cost))?;
    let want = picked(list.predict(&x)?.mean(), 3, &[2, 0, 1]);
    assert_eq!(list.subset(&[2, 0, 1])?.predict(&x)?.mean(), want);
    assert_eq!(list.with_state(&list.named_state())?.predict(&x)?, list.predict(&x)?);
    Ok(())
}

#[test]
fn a_mixture_loads_as_many_members_as_the_state_has() -> Result<()> {
    let (x, y) = data(10, 2, 0);
    let gp = Gp::builder().build(&x, &y)?;
    let draws = [0.2, 0.5, 0.9].map(|l| gp.with_params(|p| p.set("kernel", &[l])).unwrap());
    let mixture = MixtureModel::new(draws.into())?;
    let loaded = MixtureModel::new(vec![gp.clone()])?.with_state(&mixture.named_state())?;
    assert_eq!(loaded.predict(&x)?, mixture.predict(&x)?);
    // Beside a mixture, a plain member is repeated.
    assert_eq!(ModelList::new((gp, mixture))?.posterior(&x[..2])?.draws_per_base(), 3);
    Ok(())
}

/// The models of the saved files. None is fitted, so their numbers do not depend on the optimiser.
mod saved {
    use gp_models::transform::Phase;
    use serde_json::Value;

    use super::*;

    /// Columns: positive, real, a one-hot pair, an integer and a task.
    const X: [[f64; 6]; 4] = [
        [1.0, 0.2, 1.0, 0.0, 3.0, 0.0],
        [10.0, 0.9, 0.0, 1.0, 1.0, 1.0],
        [100.0, 0.4, 0.0, 1.0, 2.0, 0.0],
        [30.0, 0.6, 1.0, 0.0, 2.0, 1.0],
    ];
    const Y: [[f64; 2]; 4] = [[0.5, 2.0], [1.5, 9.0], [-0.5, 4.0], [1.0, 3.0]];
    const QUERY: [[f64; 5]; 1] = [[20.0, 0.5, 0.3, 0.6, 2.2]];

    fn every_step() -> Result<MultiOutputGp> {
        Gp::builder()
            .input_transform(AppendFeatures::new([0.0, 1.0])?)
            .input_transform(Perturbation::new([0.0, 0.1])?.on([1]).bounds([(0.0, 1.0)]))
            .input_transform(Log10::new().on([0]))
            .input_transform(Round::new().integers([4]).one_hot([(2, 2)]))
            .input_transform(OneHotToNumeric::new([(2, 2)]))
            .input_transform(Normalize::new().on([0, 3]))
            .input_transform(Warp::new().on([1]).concentrations([0.7], [1.4]))
            .input_transform(LearnedImputation::new([(0, vec![0, 1, 2, 3]), (1, vec![0, 1, 2])]))
            .input_transform(
                Standardize::new().on([0]).phases([Phase::Training, Phase::Prediction]),
            )
            .input_transform(FilterFeatures::new([3, 0, 1, 2]))
            .outcome_transform(OutcomeTransform::log().on([1]))
            .standardize()
            .multi_output()
            .build(X, Y)
    }

    fn plain(output: usize) -> Result<Gp> {
        Gp::builder().build(X.map(|x| [x[1]]), column(&Y, output))
    }

    #[track_caller]
    fn assert_file<M: Persist>(name: &str, want: M, predict: fn(&M) -> Result<Vec<f64>>) {
        let path = format!("{}/tests/saved/v1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let got = M::load(path).unwrap();
        assert_close(&predict(&got).unwrap(), &predict(&want).unwrap(), 1e-10, 1e-10);
    }

    fn means(model: &impl Model, x: impl gp_models::rows::Rows) -> Result<Vec<f64>> {
        Ok(model.predict(x)?.mean().to_vec())
    }

    #[test]
    fn files_of_version_1_load() -> Result<()> {
        assert_file("multi_output", every_step()?, |gp| means(gp, QUERY));
        let nubo = Nubo::builder().build([0.1, 0.7], [1.0, 2.0])?;
        assert_file("list", ModelList::new((plain(0)?, nubo))?, |list| means(list, [0.5]));
        let batch = ModelBatch::new(vec![plain(0)?, plain(1)?])?;
        assert_file("batch", batch, |batch| means(&batch.members()[1], [0.5]));
        let map = ModelMap::from([("cost".to_owned(), plain(1)?)]);
        assert_file("map", map, |map| means(&map["cost"], [0.5]));
        let state = plain(1)?.named_state();
        assert_file("named_state", state, |state| means(&plain(0)?.with_state(state)?, [0.5]));
        Ok(())
    }

    /// Every copy of `value` in which one number is changed or one list is shortened.
    fn doctored(value: &Value) -> Vec<Value> {
        let replacing = |key: &dyn Fn(&mut Value) -> &mut Value, inner: &Value| -> Vec<Value> {
            let put = |changed| {
                let mut whole = value.clone();
                *key(&mut whole) = changed;
                whole
            };
            doctored(inner).into_iter().map(put).collect()
        };
        match value {
            Value::Number(_) => [0, 1, 7, u64::MAX].map(Value::from).into(),
            Value::Array(items) => {
                let inner =
                    items.iter().enumerate().map(|(i, item)| replacing(&|v| &mut v[i], item));
                let shorter = [0, items.len().saturating_sub(1)].map(|len| items[..len].into());
                inner.flatten().chain(shorter).collect()
            }
            Value::Object(fields) => {
                fields.iter().flat_map(|(key, field)| replacing(&|v| &mut v[key], field)).collect()
            }
            _ => Vec::new(),
        }
    }

    #[test]
    fn a_doctored_file_is_an_error_or_a_working_model() -> Result<()> {
        let file: Value = serde_json::from_str(&every_step()?.to_json()?).unwrap();
        let (mut refused, mut worked) = (0, 0);
        for file in doctored(&file) {
            let Ok(gp) = <MultiOutputGp>::from_json(&file.to_string()) else {
                refused += 1;
                continue;
            };
            let gradient = gp
                .tracked_posterior(QUERY, &Query::noisy())
                .and_then(|posterior| posterior.pull_back_moments(&posterior.mean()?, None));
            worked += usize::from(gradient.is_ok() & gp.refit(&Fit::default()).is_ok());
        }
        assert!(refused > 100 && worked > 100, "{refused} refused, {worked} worked");
        Ok(())
    }
}
