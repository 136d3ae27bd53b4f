//! The task, contextual and conditional kernels, and the priors on matrices.

mod common;

use common::assert_close;
use gp_models::Error;
use gp_models::faer::{Mat, mat};
use gp_models::kernel::{
    Conditional, ContextEmbedding, ContextSum, Gradient, Hierarchy, Index, PositiveIndex, Role,
    SaasTerm, TaskConditional, TaskCovariance, TaskTable,
};
use gp_models::prelude::*;
use gp_models::prior::{Correlations, Lkj, LkjDensity, MatrixPrior};
use gp_models::task::{Coregional, TaskColumn};
use gp_models::testing::{Domain, check_kernel, check_kernel_on};

const UNIT: Domain = Domain::Interval(0.0, 1.0);

fn levels(count: u8) -> Domain {
    Domain::Levels((0..count).map(f64::from).collect())
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, words: &str) {
    let message = result.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "`{message}` does not say `{words}`");
}

/// Central differences of `value` by each parameter.
fn differences<P: Params + Clone>(params: &P, value: impl Fn(&P) -> f64) -> Vec<f64> {
    let at = |index: usize, step: f64| {
        let (mut moved, mut flat) = (params.clone(), params.flat());
        flat[index] += step;
        moved.set_flat(&flat);
        value(&moved)
    };
    (0..params.count()).map(|index| (at(index, 1e-6) - at(index, -1e-6)) / 2e-6).collect()
}

fn rich_embedding() -> EmbeddingOptions {
    let options = EmbeddingOptions::default().cat_features([[0, 1], [1, 0], [2, 1]]);
    options.dims([2, 1]).fixed([[0.1], [0.3], [-0.2]])
}

#[test]
fn index_kernels_pass_the_suite() {
    check_kernel_on(&Index::new(4, 2), &[levels(4)]);
    check_kernel_on(&PositiveIndex::new(4, 4).target(2), &[levels(4)]);
    check_kernel_on(&PositiveIndex::new(3, 1).unscaled(), &[levels(3)]);
}

#[test]
fn coregional_kernels_pass_the_suite() {
    let (tasks, ids) = (TaskColumn::new(1, [70, -2, 3]), Domain::Levels(vec![-2.0, 3.0, 70.0]));
    let (data, domains) = (Matern52::ard(2).on([0, 2]), [UNIT, ids, UNIT]);
    let mut borrowing = PositiveIndex::new(3, 2);
    borrowing.set_unobserved(&[0]);
    check_kernel_on(&Coregional::new(data.clone(), borrowing, tasks.clone()), &domains);

    let mut embedding = rich_embedding().build(3).unwrap();
    embedding.set("embedding.0", &[0.9, 0.8, 0.1, -0.3, -0.9, 0.9]).unwrap();
    check_kernel_on(&Coregional::new(data, embedding, tasks), &domains);
}

#[test]
fn contextual_kernels_pass_the_suite() {
    let contexts = Contexts::new([[4, 0], [1, 3], [2, 0]]);
    check_kernel(&ContextSum::new(contexts.clone()), 5);
    check_kernel(&ContextSum::new(contexts.clone()).with_base(Matern32::ard(1).on([1])), 5);
    let kernel = ContextEmbedding::new(contexts, rich_embedding()).unwrap();
    check_kernel(&kernel, 5);
    check_kernel(&kernel.with_weights([0.5, 0.3, 0.2]).on([5, 4, 3, 2, 1]), 6);
}

#[test]
fn conditional_kernels_pass_the_suite() {
    let rules = [Rule::new(1, 0, [2]), Rule::new(1, 1, [3]), Rule::new(3, 1, [4])];
    let hierarchy = Hierarchy::new(5, rules).unwrap();
    for parents in [Parents::Separate, Parents::Merged, Parents::Dropped] {
        let kernel = Conditional::new(&hierarchy, parents, SaasTerm::learned_tau);
        check_kernel_on(&kernel, &[UNIT, levels(2), UNIT, levels(2), UNIT]);
    }
    let kernel = TaskConditional::new(&[vec![1, 2], vec![3, 1], vec![3]], 0).unwrap();
    let domains = [levels(3), UNIT, UNIT, UNIT];
    check_kernel_on(&kernel, &domains);
    check_kernel_on(&kernel.without_saas_prior().without_combinatorial(), &domains);
}

#[test]
fn placeholders_in_unused_columns_have_no_effect() {
    let hierarchy = Hierarchy::new(2, [Rule::new(0, 1, [1])]).unwrap();
    let branching = Conditional::new(&hierarchy, Parents::Separate, SaasTerm::learned_tau);
    let by_task = TaskConditional::new(&[vec![2], vec![1, 2]], 0).unwrap();
    let rows = |gap: f64| [[0.0, gap, 0.1], [1.0, 0.25, 0.2], [1.0, 0.5, 0.9]];
    let branching = branching.on([0, 1]);
    for gap in [-7.0, 1e15, 1e300] {
        let (x, plain) = (rows(gap), rows(0.0));
        assert!(
            (branching.matrix(x, x).unwrap() - branching.matrix(plain, plain).unwrap()).norm_max()
                < 1e-12
        );
        assert!(
            (by_task.matrix(x, x).unwrap() - by_task.matrix(plain, plain).unwrap()).norm_max()
                < 1e-12
        );
    }
}

#[test]
fn a_table_pulls_any_weights_back() {
    let (kernel, weights) =
        (PositiveIndex::new(3, 2).target(1), Mat::from_fn(3, 3, |i, j| (i + 5 * j) as f64));
    let (mut table, mut gradient) = (TaskTable::<_, f64>::default(), vec![0.0; kernel.count()]);
    table.bind(&kernel);
    table.pull_back_matrix(weights.as_ref(), Gradient::by_params(&mut gradient));
    let want = differences(&kernel, |kernel| {
        let matrix = kernel.task_matrix().unwrap();
        (0..9).map(|at| matrix[(at % 3, at / 3)] * weights[(at % 3, at / 3)]).sum()
    });
    assert_close(&gradient, &want, 1e-7, 1e-6);
    assert_close(&[table.matrix()[(1, 1)]], &[1.0], 1e-15, 0.0);
}

#[test]
fn matrix_priors_act_on_the_task_covariance() {
    fn check(prior: impl MatrixPrior) {
        let kernel = PositiveIndex::new(4, 2).target(1).with_prior(prior.clone());
        let (matrix, mut gradient) = (kernel.task_matrix().unwrap(), vec![0.0; kernel.count()]);
        let want = prior.log_density_and_slopes(matrix.as_ref(), Mat::zeros(4, 4).as_mut());
        assert_close(&[kernel.add_log_prior(&mut gradient)], &[want], 1e-12, 0.0);
        assert_close(&gradient, &differences(&kernel, Named::log_prior), 1e-7, 1e-6);
    }
    check(Lkj::default());
    check(Lkj::new(2.0, HalfNormal::new(1.0)).density(LkjDensity::Cholesky));
    check(Correlations::new(Beta::new(2.5, 1.5)));
}

#[test]
fn the_lkj_prior_is_uniform_at_eta_one_and_zero_off_its_support() {
    let (prior, mut slopes) = (Lkj::new(1.0, Uniform::new(0.0, 4.0)), Mat::zeros(2, 2));
    let mut at =
        |c: f64| prior.log_density_and_slopes(mat![[1.0, c], [c, 4.0]].as_ref(), slopes.as_mut());
    assert_close(&[at(0.3), at(-1.9)], &[(0.5_f64 / 16.0).ln(); 2], 1e-12, 0.0);
    assert_eq!(at(2.5), f64::NEG_INFINITY);
}

#[test]
fn a_long_embedding_row_is_rescaled() {
    let mut embedding = EmbeddingOptions::default().dims([2]).build(2).unwrap();
    embedding.set("embedding.0", &[0.75, 1.0, 0.0, 0.0]).unwrap();
    assert_close(&[embedding.task_matrix().unwrap()[(0, 1)]], &[(-0.5_f64).exp()], 1e-15, 0.0);
}

#[test]
fn the_shared_contextual_prior_counts_once() {
    let kernel = ContextSum::new(Contexts::new([[0], [1], [2]]));
    let want = kernel.base.log_prior() + kernel.outputscales.log_prior();
    assert_close(&[kernel.log_prior()], &[want], 1e-12, 0.0);
}

#[test]
fn special_columns_have_their_roles() {
    let hierarchy = Hierarchy::new(2, [Rule::new(1, 0, [0])]).unwrap();
    let kernel = Conditional::new(&hierarchy, Parents::Dropped, Rbf::ard).on([0, 1])
        * Index::new(2, 1).on([2]);
    assert_eq!(kernel.roles(3).unwrap(), [Role::Continuous, Role::Parent, Role::Task]);
}

#[test]
fn bad_task_kernels_are_refused() {
    assert_refused(Index::new(2, 3).roles(1), "`rank`");
    assert_refused(Index::new(2, 0).roles(1), "`rank`");
    assert_refused(Index::new(2, usize::MAX).roles(1), "`rank`");
    assert_refused(Index::new(2, 1).roles(2), "2 columns");
    assert_refused(PositiveIndex::new(2, 1).target(2).roles(1), "`target`");
    assert_refused(
        Index::new(2, 1).with_prior(Lkj::new(0.0, HalfNormal::new(1.0))).roles(1),
        "`eta`",
    );
    for task in [2.0, 0.5, -1.0] {
        assert_refused(Index::new(2, 1).matrix([0.0, task], [0.0]), &format!("{task} at row 1"));
        let kernel = TaskConditional::new(&[vec![0], vec![0]], 1).unwrap();
        assert_refused(
            kernel.matrix([[0.3, task]], [[0.3, 0.0]]),
            &format!("{task} at row 0, column 1"),
        );
    }
    assert_refused(TaskConditional::new(&[vec![0, 0]], 1), "repeated");
    assert_refused(TaskConditional::new(&[vec![0, 1]], 1).unwrap().roles(2), "task column");
    assert_refused(TaskConditional::new(&[vec![0, 5]], 1).unwrap().roles(2), "out of range");
}

#[test]
fn bad_contexts_and_embeddings_are_refused() {
    let sum = |lists: &[&[usize]]| ContextSum::new(Contexts::new(lists.iter().copied())).roles(3);
    assert_refused(sum(&[]), "there is none");
    assert_refused(sum(&[&[0, 1], &[2]]), "`1` has 1 columns");
    assert_refused(sum(&[&[0], &[3]]), "out of range");
    let named = |column| Contexts::by_feature([("day", ["b"]), ("night", [column])], &["a", "b"]);
    assert_eq!(named("a").unwrap().columns(), [[1], [0]]);
    assert_refused(named("c"), "`c`");

    let options = EmbeddingOptions::default;
    assert_refused(options().cat_features([[0], [2]]).build(2), "[0, 2]");
    assert_refused(options().cat_features([[0], [1]]).build(3), "`cat_features` has 2 rows");
    assert_refused(options().dims([1, 1]).build(2), "`embedding_dims`");
    assert_refused(options().dims([0]).build(2), "`embedding_dims`");
    assert_refused(options().dims([usize::MAX]).build(2), "more memory");
    assert_refused(options().train(false).build(2), "`fixed_embeddings`");
    assert_refused(options().fixed([[0.0], [f64::NAN]]).build(2), "NaN at row 1");
    let kernel = ContextEmbedding::new(Contexts::new([[0], [1]]), options()).unwrap();
    assert_refused(kernel.with_weights([1.0]).roles(2), "`context_weights`");
}

#[test]
fn bad_hierarchies_are_refused() {
    let of = |rules: &[Rule]| Hierarchy::new(4, rules);
    assert_refused(of(&[Rule::new(0, 0, [1]), Rule::new(0, 1, [1])]), "column 1 is a child twice");
    assert_refused(of(&[Rule::new(1, 0, [0, 2]), Rule::new(2, 0, [1])]), "1 is its own ancestor");
    assert_refused(of(&[Rule::new(0, 0, [4])]), "column 4 is out of range");
    assert_refused(of(&[Rule::new(0, f64::NAN, [1])]), "NaN");
    assert_refused(of(&[Rule::new(0, 1, [1]), Rule::new(0, 1.000001, [2])]), "count as equal");
    assert!(of(&[Rule::new(0, 1, [1]), Rule::new(2, 1.000001, [3])]).is_ok());
}
