//! The multi-task, contextual and hierarchical models.

mod common;

use common::{assert_close, assert_gradient, outcomes, points};
use gp_models::Error;
use gp_models::dataset::{MultiTaskDataset, SupervisedDataset};
use gp_models::fit::LogPosterior;
use gp_models::kernel::Index;
use gp_models::prelude::*;
use gp_models::prior::Lkj;
use gp_models::testing::{
    HardInput, Layout, check_conditioning, check_contract, check_gradients, check_hard_inputs,
    check_model,
};
use gp_models::transform::Phase;

type Table = Vec<Vec<f64>>;

/// Rows of two features with these tasks in turn, in the middle column.
fn long(n: usize, ids: &[f64], seed: u64) -> (Table, Vec<f64>) {
    let mut x = points(n, 2, seed);
    let mut y = outcomes(&x, seed);
    for (i, (x, y)) in x.iter_mut().zip(&mut y).enumerate() {
        *y = *y * (1 + i % ids.len()) as f64 + x[0];
        x.insert(1, ids[i % ids.len()]);
    }
    (x, y)
}

/// Rows whose column 0 is 10 or 20, and switches on column 1 or column 2.
fn branching(n: usize, seed: u64) -> (Table, Vec<f64>) {
    let mut x = points(n, 3, seed);
    x.iter_mut().enumerate().for_each(|(i, x)| x[0] = if i / 2 % 2 == 0 { 10.0 } else { 20.0 });
    let y = x.iter().map(|x| if x[0] == 10.0 { (4.0 * x[1]).sin() } else { -x[2] }).collect();
    (x, y)
}

fn rules() -> Hierarchical {
    Hierarchical::new([Rule::new(0, 10, [1]), Rule::new(0, 20, [2])])
}

fn with_tasks(mut x: Table) -> Table {
    x.iter_mut().enumerate().for_each(|(i, x)| x.push((i % 2) as f64));
    x
}

/// The base data of the hard inputs twice, as tasks `ids` with the outcomes `y` and `2y + 1`.
fn base_twice(ids: [f64; 2]) -> (Vec<[f64; 2]>, Vec<f64>) {
    let row = |i: u8| {
        let (u, second) = (f64::from(i % 12) / 11.0, f64::from(i / 12));
        ([u, ids[usize::from(i / 12)]], (1.0 + second) * (6.0 * u).sin() + second)
    };
    (0..24).map(row).unzip()
}

fn heterogeneous(target_rows: usize) -> HeterogeneousGp {
    let tables = [(target_rows, 1), (14, 2), (10, 3)].map(|(n, seed)| common::data(n, 2, seed));
    let tasks = tables.each_ref().map(|(x, y)| Observations::new(x, y).unwrap());
    Heterogeneous::new([[2, 0], [2, 1], [3, 0]], 4).fit_to(&tasks).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, words: &str) {
    let message = result.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "`{message}` does not say `{words}`");
}

#[test]
fn multi_task_models_keep_the_contract() {
    let ids = [7.0, -1.0, 3.0];
    let ((x, y), (new_x, new_y)) = (long(30, &ids, 0), long(4, &ids, 1));
    let new = Observations::new(&new_x, &new_y).unwrap();
    let gp = MultiTask::new(1).output_tasks([7, 3]).builder().fit(&x, &y).unwrap();
    check_contract(&gp, points(3, 2, 2), &[0, 1], &new);
    check_contract(&gp, long(3, &ids, 2).0, &[0, 2], &new);
    let (wide_x, wide_y) = (points(2, 2, 3), [[1.0, 2.0], [0.5, 3.0]]);
    check_conditioning(&gp, &Observations::new(&wide_x, &wide_y).unwrap());

    let lcem = MultiTask::lcem(1, EmbeddingOptions::default().dims([2])).builder();
    check_contract(&lcem.fit(&x, &y).unwrap(), points(3, 2, 2), &[0, 1], &new);
}

#[test]
fn a_nonlinear_outcome_transform_keeps_the_tasks_apart() {
    let (x, y) = long(20, &[0.0, 1.0], 0);
    let gp = MultiTask::new(1).builder().outcome_transform(OutcomeTransform::log()).build(&x, &y);
    check_model(gp.as_ref().unwrap(), points(3, 2, 2));
    check_gradients(&gp.unwrap(), points(3, 2, 2), &[0, 1]);
}

#[test]
fn contextual_and_hierarchical_models_keep_the_contract() {
    let ((x, y), (new_x, new_y)) = (common::data(30, 4, 0), common::data(3, 4, 1));
    let (new, contexts) =
        (Observations::new(&new_x, &new_y).unwrap(), Contexts::new([[0, 1], [3, 2]]));
    let sac = Sac::new(contexts.clone()).builder().fit(&x, &y).unwrap();
    check_contract(&sac, points(3, 4, 2), &[0, 1, 2, 3], &new);
    let lcea = Lcea::new(contexts).builder().fit(&x, &y).unwrap();
    check_contract(&lcea, points(3, 4, 2), &[0, 1, 2, 3], &new);

    let ((x, y), (new_x, new_y)) = (branching(16, 0), branching(4, 1));
    let gp = rules().builder().build(&x, &y).unwrap();
    check_contract(&gp, branching(3, 2).0, &[1, 2], &Observations::new(&new_x, &new_y).unwrap());
    let gp = rules().multi_task(MultiTask::new(-1)).build(with_tasks(x), &y).unwrap();
    let new_x = with_tasks(new_x);
    check_contract(&gp, branching(3, 2).0, &[1, 2], &Observations::new(&new_x, &new_y).unwrap());
}

#[test]
fn the_heterogeneous_model_keeps_the_contract_even_with_an_empty_target() {
    let (new_x, new_y) = common::data(3, 2, 4);
    for gp in [heterogeneous(6), heterogeneous(0)] {
        check_contract(&gp, points(3, 2, 5), &[0, 1], &Observations::new(&new_x, &new_y).unwrap());
        assert_refused(gp.for_tasks([1]), "only the target");
        assert_refused(gp.predict([[0.1, 0.2, 0.3, 0.4, 1.0]]), "5 columns, expected 2");
    }
}

#[test]
fn lacking_features_are_filled_with_their_means() {
    let (first, second, y) = ([[1.0, 10.0], [3.0, 20.0]], [5.0, 7.0], [0.0, 1.0]);
    let tasks = [Observations::new(&first, &y).unwrap(), Observations::new(&second, &y).unwrap()];
    let space = FeatureSpace::new(vec![vec![2, 0], vec![2]], 3, &tasks).unwrap();
    assert_eq!(space.place(1, [9.0]).unwrap(), gp_models::faer::mat![[15.0, 0.0, 9.0, 1.0]]);

    let build = |lists: [&[usize]; 2], tasks| Heterogeneous::new(lists, 3).build_on(tasks);
    assert_refused(
        build([&[0, 1], &[0, 1]], &tasks),
        "`feature_indices` has 2 entries, expected 1",
    );
    assert_refused(build([&[0, 0], &[1]], &tasks), "repeated");
    assert_refused(build([&[0, 3], &[1]], &tasks), "out of range");
    let known = Observations::new(&first, &y).unwrap().with_variances(&y).unwrap();
    let mixed = [known, Observations::new(&second, &y).unwrap()];
    assert_refused(build([&[0, 1], &[1]], &mixed), "all tasks or none");
}

/// Hard input 19.
#[test]
fn task_ids_are_only_labels() {
    let fit = |ids| MultiTask::new(-1).builder().fit(base_twice(ids).0, base_twice(ids).1);
    let (plain, sparse, query) =
        (fit([0.0, 1.0]).unwrap(), fit([3.0, 70.0]).unwrap(), [0.25, 0.5, 0.9]);
    let (want, got) = (plain.predict(query).unwrap(), sparse.predict(query).unwrap());
    assert_close(got.mean(), want.mean(), 1e-6, 0.0);
    assert_close(got.noisy_variance(), want.noisy_variance(), 0.0, 1e-6);
    assert_close(&got.mean()[..2], &[1.5_f64.sin(), 2.0 * 1.5_f64.sin() + 1.0], 0.02, 0.0);
    let seen = sparse.params().input.transform([[0.5, 70.0]], Phase::Prediction).unwrap();
    assert_eq!(seen[(0, 1)], 70.0);

    for id in [5.0, 3.5] {
        let (rows, words) = ([[0.5, 3.0], [0.5, id]], format!("is {id} at row 1, column 1"));
        assert_refused(sparse.predict(rows), &words);
        assert_refused(sparse.posterior(rows), &words);
        assert_refused(sparse.condition_on(rows, [0.0, 0.0]), &words);
        assert_refused(sparse.predictor().at(&rows[1]), &format!("is {id} at row 0"));
    }
    assert_refused(fit([0.2, 0.7]), "is 0.2 at row 0, column 1");
}

/// Hard input 24.
#[test]
fn a_multi_task_fit_repeats_bit_for_bit() {
    let (x, y) = base_twice([3.0, 70.0]);
    let fit = || MultiTask::new(-1).builder().fit(&x, &y).unwrap();
    let (first, second) = (fit(), fit());
    assert_eq!(first.params().flat(), second.params().flat());
    assert_eq!(first.predict([0.25]).unwrap(), second.predict([0.25]).unwrap());
}

/// Hard inputs 7, 8, 12, 13 and 23.
#[test]
fn units_and_precision_do_not_matter() {
    let (x, y) = base_twice([0.0, 1.0]);
    let want = MultiTask::new(-1).builder().fit(&x, &y).unwrap().predict([0.25]).unwrap();
    for ((origin, unit), (offset, scale)) in
        [((1.7e9, 660.0), (1e9, 1.0)), ((0.0, 1e-10), (0.0, 1e-12))]
    {
        let x: Vec<_> = x.iter().map(|&[u, task]| [origin + unit * u, task]).collect();
        let y: Vec<_> = y.iter().map(|y| offset + scale * y).collect();
        let got = MultiTask::new(-1)
            .builder()
            .fit(&x, &y)
            .unwrap()
            .predict([origin + unit * 0.25])
            .unwrap();
        let mean: Vec<_> = got.mean().iter().map(|mean| (mean - offset) / scale).collect();
        assert_close(&mean, want.mean(), 1e-4, 0.0);
        assert_close(&[got.variance()[1] / scale / scale], &want.variance()[1..], 0.0, 0.01);
    }
    let single = MultiTask::new(-1).builder().precision::<f32>().fit(&x, &y).unwrap();
    assert_close(single.predict([0.25]).unwrap().mean(), want.mean(), 1e-2, 0.0);
}

#[test]
fn all_ways_to_name_a_task_agree() {
    let (x, y) = long(24, &[7.0, -1.0, 3.0], 0);
    let gp = MultiTask::new(1)
        .output_tasks([3, 7])
        .validate_tasks(false)
        .builder()
        .build(&x, &y)
        .unwrap();
    let rows = |ids: &[f64]| ids.iter().map(|&id| [0.3, id, 0.6]).collect::<Vec<_>>();
    let (point, want) = ([[0.3, 0.6]], gp.predict(rows(&[3.0, 7.0, -1.0])).unwrap());
    let same = |got: &[f64], want: &[f64]| assert_close(got, want, 1e-10, 0.0);
    same(gp.predict(point).unwrap().mean(), &want.mean()[..2]);
    same(gp.for_tasks([7, -1]).unwrap().predict(point).unwrap().mean(), &want.mean()[1..]);
    same(
        gp.clone().with_output_tasks([-1]).unwrap().predict(point).unwrap().mean(),
        &want.mean()[2..],
    );
    same(gp.predict(rows(&[99.0])).unwrap().mean(), &want.mean()[..1]);
    same(&[gp.predictor().at(&[0.3, 99.0, 0.6]).unwrap().mean], &want.mean()[..1]);
    assert_refused(gp.predict(rows(&[0.5])), "is 0.5 at row 0");

    let given = Query::with_noise([[0.5, 2.0]]).unwrap().outputs([1, 0]);
    let noisy = [want.variance()[1] + 2.0, want.variance()[0] + 0.5];
    same(gp.predict_with(point, &given).unwrap().noisy_variance(), &noisy);
    same(&gp.posterior_with(point, &given).unwrap().variance().unwrap(), &noisy);
}

#[test]
fn a_task_without_rows_borrows_from_the_others_until_it_has_some() {
    let (x, y) = long(20, &[1.0, 2.0], 0);
    let (y, y_var): (Vec<_>, _) = (y.iter().map(|y| 1000.0 + y).collect(), [0.01; 20]);
    let data = Observations::new(&x, &y).unwrap().with_variances(&y_var).unwrap();
    let gp = MultiTask::new(1).all_tasks([0, 1, 2]).rank(1).builder().fit_to(&data).unwrap();
    let borrows = |gp: &MultiTaskGp| {
        let (b, task) = (gp.task_covariance().unwrap(), &gp.params().kernel.task);
        let (f, v) = (task.covar_factor.values(), task.var.values());
        assert_close(&[b[(1, 2)]], &[f[1] * f[2] / (f[0] * f[0] + v[0])], 0.0, 1e-12);
        (b[(0, 1)] - 0.5 * (f[1] + f[2]) * f[1] / (f[0] * f[0] + v[0])).abs() < 1e-12
    };
    assert!(borrows(&gp));
    let p = gp.predict([[0.5, 0.5]]).unwrap();
    assert!((p.mean()[0] - 1003.0).abs() < 3.0 && p.noisy_variance()[0] > p.variance()[0]);

    let (new_x, new_y) = ([[0.2, 0.0, 0.4], [0.9, 0.0, 0.1]], [1001.0, 1002.0]);
    let new = Observations::new(&new_x, &new_y).unwrap().with_variances(&y_var[..2]).unwrap();
    let gp = gp.conditioned(&new).unwrap();
    assert!(borrows(&gp) && !borrows(&gp.refit(&Fit::default()).unwrap()));
}

#[test]
fn every_part_can_be_replaced() {
    let (x, y) = base_twice([0.0, 1.0]);
    let y: Vec<_> = y.iter().zip(&x).map(|(y, x)| if x[1] == 0.0 { *y } else { -y }).collect();
    let builder =
        MultiTask::new(-1).task_kernel(Index::new(2, 1).with_prior(Lkj::default())).builder();
    let builder = builder.kernel(Matern52::ard(1)).mean(ZeroMean).likelihood(Noise::default());
    let (evidence, _) = builder.clone().evidence(&Observations::new(&x, &y).unwrap()).unwrap();
    assert_gradient(&mut LogPosterior::new(evidence).unwrap());
    let gp = builder.fit(&x, &y).unwrap();
    assert!(gp.task_covariance().unwrap()[(0, 1)] < 0.0);
    assert_eq!(gp.params().get("likelihood.noise").unwrap().len(), 1);
}

#[test]
fn data_sets_give_their_tasks() {
    let task = |n, features: [&str; 2], name: &str| {
        let (x, y) = common::data(n, 2, n as u64);
        SupervisedDataset::new(&x, &y).unwrap().with_names(features, [name]).unwrap()
    };
    let fit = |other| {
        let tasks = vec![task(25, other, "old"), task(10, ["a", "b"], "new")];
        let data = MultiTaskDataset::new(tasks, "new").unwrap();
        (MultiTask::of(&data).builder().fit_tasks(&data).unwrap(), data)
    };
    let (truth, (shared, _)) = (2.0 * 1.5_f64.sin(), fit(["a", "b"]));
    assert_close(shared.predict([[0.5, 0.5]]).unwrap().mean(), &[truth; 2], 0.2, 0.0);
    let (imputing, data) = fit(["a", "c"]);
    assert_close(imputing.predict([[0.5, 0.5, 0.5]]).unwrap().mean(), &[truth; 2], 0.2, 0.0);
    let union = data.feature_union().unwrap();
    let gp = Heterogeneous::of(&union).fit_union(&union).unwrap();
    assert_close(gp.predict([[0.5, 0.5]]).unwrap().mean(), &[truth], 0.2, 0.0);
}

#[test]
fn bad_tasks_are_refused() {
    let (x, y) = long(8, &[1.0, 2.0], 0);
    let build = |options: MultiTask| options.builder().build(&x, &y);
    assert_refused(MultiTask::new(1).builder().build(&x, points(8, 2, 0)), "`y` has 2 columns");
    assert_refused(build(MultiTask::new(3)), "`task_feature`");
    assert_refused(build(MultiTask::new(-4)), "`task_feature`");
    assert_refused(build(MultiTask::new(1).all_tasks([1, 5])), "task 2 of the data is missing");
    assert_refused(build(MultiTask::new(1).output_tasks([5])), "5 is not one of the tasks");
    assert_refused(build(MultiTask::new(1).output_tasks([1, 1])), "repeated");
    assert_refused(build(MultiTask::new(1).output_tasks([])), "empty");
    assert_refused(build(MultiTask::new(1).rank(3)), "`rank`");
    assert_refused(
        MultiTask::new(1).task_kernel(Index::new(3, 1)).builder().build(&x, &y),
        "for 2 tasks",
    );
    assert_refused(MultiTask::new(0).builder().build([1.0, 2.0], [0.0, 1.0]), "no other column");

    let gp = build(MultiTask::new(1)).unwrap();
    assert_refused(gp.predict_with(&x, &Query::latent().outputs([0])), "already names them");
    assert_refused(gp.for_tasks([1]).unwrap().predict(&x), "already names them");
}

#[test]
fn a_transform_must_leave_labels_alone() {
    let (x, y) = long(8, &[1.0, 2.0], 0);
    let tasks = |step: Normalize| MultiTask::new(1).builder().input_transform(step).build(&x, &y);
    assert_refused(tasks(Normalize::new()), "changes the task column 1");
    assert!(tasks(Normalize::new().on([0, 2])).is_ok());
    let mixed = Mixed::new([1]).builder().input_transform(Normalize::new());
    assert_refused(mixed.build(&x, &y), "changes the category column 1");
}

#[test]
fn branches_are_tested_before_the_transforms() {
    let ((x, y), (query, truth)) = (branching(40, 0), branching(8, 1));
    let gp = rules().builder().input_transform(Normalize::new()).fit(&x, &y).unwrap();
    assert_close(gp.predict(&query).unwrap().mean(), &truth, 0.1, 0.0);

    let mut x = with_tasks(x);
    x.iter_mut().for_each(|row| row.rotate_right(1));
    let builder = rules().multi_task(MultiTask::new(0).output_tasks([1]));
    let gp =
        builder.input_transform(Normalize::new().on([1, 2, 3])).standardize().fit(&x, &y).unwrap();
    assert_close(gp.predict(&query).unwrap().mean(), &truth, 0.2, 0.0);
}

#[test]
fn branches_survive_transforms_that_change_the_shape() {
    let ((x, y), (query, _)) = (branching(20, 0), branching(60, 1));
    let normalized = || rules().builder().input_transform(Normalize::new());
    let want = normalized().build(&x, &y).unwrap().predict(&query).unwrap();
    let twice = Perturbation::new([[0.0; 3]; 2]).unwrap();
    let got = normalized().input_transform(twice).build(&x, &y).unwrap().predict(&query).unwrap();
    let doubled: Vec<_> = want.mean().iter().flat_map(|&mean| [mean; 2]).collect();
    assert_close(got.mean(), &doubled, 1e-10, 0.0);

    let (wide, filter) = (with_tasks(x), || FilterFeatures::new([0, 1, 2]));
    assert_refused(normalized().input_transform(filter()).build(&wide, &y), "parent column 0");
    assert!(rules().builder().input_transform(filter()).build(&wide, &y).is_ok());
}

#[test]
fn hard_inputs_on_tasks() {
    let (all, tasks) = (&HardInput::all_but(&[]), || MultiTask::new(0).all_tasks([3, 70]));
    let layout = Layout { leading: |_| vec![70.0], ..Layout::default() };
    check_hard_inputs(|data| tasks().builder().fit_to(data), layout, all);
    let lcem = || tasks().task_kernel(EmbeddedTasks::default()).builder();
    check_hard_inputs(|data| lcem().fit_to(data), layout, all);
}

#[test]
fn hard_inputs_on_different_features() {
    let fit = |data: &Observations<'_>| {
        let (width, task) = (data.x().ncols(), || data.outputs(0, 1));
        Heterogeneous::new([Vec::from_iter(0..width)], width).fit_to(&[task()])
    };
    check_hard_inputs(fit, Layout::default(), &HardInput::all_but(&[]));
}

#[test]
fn hard_inputs_on_contexts() {
    let (all, layout) = (&HardInput::all_but(&[]), Layout::default());
    let one = |data: &Observations<'_>| Contexts::new([Vec::from_iter(0..data.x().ncols())]);
    check_hard_inputs(|data| Sac::new(one(data)).builder().fit_to(data), layout, all);
    check_hard_inputs(|data| Lcea::new(one(data)).builder().fit_to(data), layout, all);
}

#[test]
fn hard_inputs_on_branches() {
    let all = &HardInput::all_but(&[]);
    let model = |width| Hierarchical::new([Rule::new(0, 10, Vec::from_iter(1..width))]);
    let layout = Layout { leading: |_| vec![10.0], ..Layout::default() };
    check_hard_inputs(|data| model(data.x().ncols()).builder().fit_to(data), layout, all);
    let tasks = |width: usize| model(width - 1).multi_task(MultiTask::new(0));
    let layout = Layout { leading: |_| vec![70.0, 10.0], ..layout };
    check_hard_inputs(|data| tasks(data.x().ncols()).fit_to(data), layout, all);
}

#[test]
fn a_parameter_has_one_range_in_all_contexts() {
    let (x, y) = ([[0.0, 2.0], [1.0, 4.0]], [0.0, 1.0]);
    let gp = Lcea::new(Contexts::new([[0], [1]])).builder().build(x, y).unwrap();
    let seen = gp.params().input.transform([[3.0, 3.0]], Phase::Prediction).unwrap();
    assert_eq!([seen[(0, 0)], seen[(0, 1)]], [0.75, 0.75]);

    let tasks = MultiTask::new(1).builder().kernel(Sac::new(Contexts::new([[0], [1]])));
    let gp = tasks.build([[0.0, 7.0, 2.0], [1.0, 8.0, 4.0]], y).unwrap();
    let seen = gp.params().input.transform([[3.0, 7.0, 3.0]], Phase::Prediction).unwrap();
    assert_eq!([seen[(0, 0)], seen[(0, 2)]], [0.75, 0.75]);
}

/// Replaces each number of a saved model in turn; loading and predicting may fail, but not panic.
#[test]
fn doctored_files_do_not_panic() {
    fn doctor<M: Model + Persist>(model: &M, query: &[f64]) {
        let text = model.to_json().unwrap();
        let mut refused = 0;
        for (at, _) in text.match_indices([':', '[', ',']) {
            let (before, after) = text.split_at(at + 1);
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            for number in ["0", "9", "18446744073709551615"] {
                if rest.len() < after.len() && !rest.starts_with(['.', 'e']) {
                    let loaded = M::from_json(&[before, number, rest].concat());
                    let rows = Flat::new(query, query.len());
                    refused += usize::from(loaded.and_then(|gp| gp.predict(rows)).is_err());
                }
            }
        }
        assert!(refused > 10);
    }
    let (x, y) = long(6, &[1.0, 2.0], 0);
    doctor(&MultiTask::new(1).all_tasks([0, 1, 2]).builder().build(&x, &y).unwrap(), &[0.5; 2]);
    doctor(
        &MultiTask::lcem(1, EmbeddingOptions::default()).builder().build(&x, &y).unwrap(),
        &[0.5; 2],
    );
    doctor(&Lcea::new(Contexts::new([[0], [2]])).builder().build(&x, &y).unwrap(), &[0.5; 3]);
    doctor(&rules().builder().build(&x, &y).unwrap(), &[10.0; 3]);
    doctor(&heterogeneous(3), &[0.5; 2]);
}

#[test]
fn files_of_the_first_format_still_load() {
    fn check<M: Model + Persist>(name: &str, point: &[f64], saved_moments: [f64; 2]) {
        let path = format!("{}/tests/saved/v1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let p = M::load(path).unwrap().predict(Flat::new(point, point.len())).unwrap();
        assert_close(&[p.mean()[0], p.noisy_variance()[0]], &saved_moments, 1e-8, 0.0);
    }
    check::<MultiTaskGp>("multi_task", &[0.5, 0.25], [2.1725525287, 0.0056908377]);
    check::<LcemGp>("lcem", &[0.5, 0.25], [2.1455294383, 0.0095479680]);
    check::<HeterogeneousGp>("heterogeneous", &[0.5, 0.25], [1.7551870532, 0.0017606621]);
    check::<SacGp>("sac", &[0.5, 0.25], [1.6622750628, 0.0058596215]);
    check::<LceaGp>("lcea", &[0.5, 0.25], [1.6529691132, 0.0022866590]);
    check::<HierarchicalGp>("hierarchical", &[10.0, 0.5, 0.25], [0.9106202785, 0.0020575139]);
    check::<HierarchicalMultiTaskGp>(
        "hierarchical_multi_task",
        &[10.0, 0.5, 0.25],
        [0.9255549587, 0.0038397798],
    );
}
