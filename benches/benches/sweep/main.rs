//! Every operation of every model at sizes that nothing was tuned to, beside the time that its
//! textbook arithmetic would take at this machine's GEMM rate. Arguments filter the rows.

mod operations;
mod sheet;

use anyhow::Result;
use benches::Data;
use gp_models::faer::{Mat, MatRef};
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use operations::{Subject, conditioning, fit_and_query, querying, saving};
use sheet::{Cost, Sheet};

const ROWS: [usize; 3] = [17, 333, 2500];
const COLUMNS: [usize; 3] = [1, 13, 300];
/// The sizes at which models that share the exact engine are tried.
const SOME_SIZES: [(usize, usize); 5] = [(17, 1), (17, 300), (333, 13), (333, 300), (2500, 13)];

fn main() -> Result<()> {
    let sheet = &mut Sheet::from_arguments();
    for (n, d) in ROWS.into_iter().flat_map(|n| COLUMNS.map(|d| (n, d))) {
        single_task(sheet, n, d)?;
    }
    for (n, d) in SOME_SIZES {
        kernels(sheet, n, d)?;
        structured(sheet, n, d)?;
        other_engines(sheet, n, d)?;
    }
    kinds_of_rows(sheet)?;
    sheet.print_worst();
    Ok(())
}

/// Times all that a model with the exact engine's abilities can do.
fn all<B: Builder<Model: Differentiable + Condition + Persist> + Configure + Clone>(
    sheet: &mut Sheet,
    subject: Subject,
    builder: B,
) -> Result<()> {
    sheet.row(&subject.label(), subject.cost, &mut |row| {
        let model = fit_and_query(row, &subject, builder.clone())?;
        conditioning(row, &subject, &model)?;
        saving(row, &model)
    })
}

fn single_task(sheet: &mut Sheet, n: usize, d: usize) -> Result<()> {
    let subject = |name| Subject::new(name, n, d);
    all(sheet, subject("default"), Gp::builder())?;
    all(sheet, subject("default in f32").single(), Gp::builder().precision::<f32>())?;
    // Most covariances fall in the range where numbers underflow.
    let short = Scale::new(Matern52::ard(d).with_lengthscale(0.003 * (d as f64).sqrt()));
    let short = Gp::builder().kernel(short).normalize();
    all(sheet, subject("short lengthscales"), short.clone())?;
    all(sheet, subject("short lengthscales in f32").single(), short.precision::<f32>())?;

    let (subject, paths) = (subject("default, other operations"), PathOptions::default().count(16));
    sheet.row(&subject.label(), subject.cost, &mut |row| {
        let (mut gp, few) = (Gp::builder().build(&subject.x, &subject.y)?, &subject.queries[..64]);
        let (Cost { order, entry, .. }, plan) =
            (subject.cost, FantasyPlan::sampled(32, Sampler::Sobol(0)));
        row.time("leave one out", order.powi(3) / 3.0, || gp.leave_one_out())?;
        row.time("fantasies", subject.cost.whitening(68), || {
            gp.fantasize(&few[..4], &plan)?.predict(few).map(drop)
        })?;
        let features = 1024.0 * (order + 64.0) * (entry + 32.0);
        row.time("paths", features + 32.0 * order * order, || {
            gp.sample_paths(&paths)?.predict(few)
        })?;
        row.time("forget and observe", 5.0 * order * order, || {
            gp.forget(0).and_then(|()| gp.observe(&few[..1], [0.5]))
        })?;
        Ok(())
    })
}

fn kernels(sheet: &mut Sheet, n: usize, d: usize) -> Result<()> {
    let subject = |name| Subject::new(name, n, d);
    all(sheet, subject("rational quadratic"), Gp::builder().kernel(RationalQuadratic::ard(d)))?;
    all(sheet, subject("periodic").terms(2), Gp::builder().kernel(Periodic::ard(d)))?;
    all(sheet, subject("linear"), Gp::builder().kernel(Linear::ard(d)))?;
    all(sheet, subject("network"), Gp::builder().kernel(InfiniteWidthBnn::new(3)))?;
    all(sheet, subject("warped"), Gp::builder().normalize().input_transform(Warp::new()))?;
    let bilog = Gp::builder().outcome_transform(OutcomeTransform::bilog()).standardize();
    all(sheet, subject("bilog outcomes"), bilog)
}

fn structured(sheet: &mut Sheet, n: usize, d: usize) -> Result<()> {
    let subject = |name| Subject::new(name, n, d);
    let (code, level) = (|i| (i % 3) as f64, |i| (i % 5) as f64 / 4.0);
    all(sheet, subject("mixed").with_column(code).terms(2), Mixed::new([-1]).builder())?;
    let fidelity = subject("multi-fidelity").with_column(level).terms(2);
    all(sheet, fidelity, MultiFidelity::new([-1]).builder())?;
    let additive = subject("additive").terms(d).of_width(1);
    all(sheet, additive, Additive::new().builder().raw_inputs())?;
    all(sheet, subject("MAP-SAAS"), MapSaas::new().builder())?;
    all(sheet, subject("additive MAP-SAAS").terms(4), AdditiveMapSaas::new().builder())?;
    all(sheet, subject("ensemble MAP-SAAS").members(4), EnsembleMapSaas::new().builder())?;
    all(sheet, subject("multi-task").with_column(code), MultiTask::new(-1).builder())?;
    let lcem = MultiTask::lcem(-1, Default::default()).builder();
    all(sheet, subject("LCE-M").with_column(code), lcem)?;
    let branches = Hierarchical::new([Rule::new(d, 0, [0])]).builder();
    all(sheet, subject("hierarchical").with_column(|i| (i % 2) as f64), branches)?;
    let half = d.div_ceil(2);
    let contexts = Contexts::new([0..half, half..2 * half].map(Vec::from_iter));
    let paired = |name, terms| Subject::new(name, n, 2 * half).terms(terms).of_width(half);
    all(sheet, paired("SAC", 2), Sac::new(contexts.clone()).builder())?;
    all(sheet, paired("LCE-A", 4), Lcea::new(contexts).builder())?;
    all(sheet, subject("robust"), RobustGp::builder())?;
    all(sheet, subject("three outputs").outputs(3).members(3), Gp::builder().multi_output())
}

fn other_engines(sheet: &mut Sheet, n: usize, d: usize) -> Result<()> {
    let subject = |name| Subject::new(name, n, d);
    let tasks = subject("Kronecker multi-task").outputs(4).spectral();
    all(sheet, tasks, KroneckerMultiTask::new().builder())?;
    all(sheet, subject("higher-order").outputs(12).spectral(), HigherOrder::new([3, 4]).builder())?;
    let steps = LatentKronecker::new([0.0, 0.3, 0.6, 1.0]).builder();
    all(sheet, subject("latent Kronecker").outputs(4).spectral(), steps)?;
    let inducing = n.min(200);
    let variational = VariationalGp::builder().inducing_count(inducing);
    all(sheet, subject("variational").of_order(inducing), variational)?;

    let sampler = Nuts::default().warmup(4).samples(4).thinning(1).max_tree_depth(2);
    let (saas, linear) = (subject("SAAS").members(4), subject("Bayesian linear").members(4));
    // Its hyperparameters are those of the single-task models, and a chain at this size takes minutes.
    if n < 1000 {
        sheet.row(&saas.label(), saas.cost, &mut |row| {
            let gp =
                BayesianSaas::new().builder().sampler(sampler.clone()).fit(&saas.x, &saas.y)?;
            querying(row, &saas, &gp)?;
            conditioning(row, &saas, &gp)?;
            saving(row, &gp)
        })?;
    }
    let linear = linear.of_order(d).terms(0);
    sheet.row(&linear.label(), linear.cost, &mut |row| {
        let gp = BayesianLinear::new().builder().sampler(sampler.clone());
        let gp = gp.fit(&linear.x, &linear.y)?;
        querying(row, &linear, &gp)?;
        conditioning(row, &linear, &gp)?;
        saving(row, &gp)
    })?;

    let items = subject("pairwise");
    let judged = |[i, j]: [usize; 2]| if items.y[i] > items.y[j] { [i, j] } else { [j, i] };
    let pairs: Vec<_> = (0..2 * n).map(|k| judged([k % n, (k + 1 + 6 * (k / n)) % n])).collect();
    sheet.row(&items.label(), items.cost, &mut |row| {
        // About six Newton steps.
        let build = || PairwiseGp::builder().build(&items.x, &pairs);
        let gp = row.time("build", 6.0 * items.cost.build(), build)?;
        querying(row, &items, &gp)?;
        saving(row, &gp)
    })
}

/// ndarray's and nalgebra's matrices are read as the views by rows and by columns.
fn kinds_of_rows(sheet: &mut Sheet) -> Result<()> {
    const POINTS: usize = 20_000;
    let (subject, nested) = (Subject::new("kinds of rows", 17, 13), Data::test(POINTS, 13).x);
    let flat = nested.concat();
    let single: Vec<_> = flat.iter().map(|&value| value as f32).collect();
    let by_rows = MatRef::from_row_major_slice(&flat, POINTS, 13);
    let (by_columns, arrays): (Mat<f64>, _) = (by_rows.to_owned(), flat.as_chunks::<13>().0);
    sheet.row(&subject.label(), subject.cost, &mut |row| {
        let gp = Gp::builder().build(&subject.x, &subject.y)?;
        let flops = subject.cost.whitening(POINTS);
        row.time("vectors", flops, || gp.predict(&nested))?;
        row.time("arrays", flops, || gp.predict(arrays))?;
        row.time("flat", flops, || gp.predict(Flat::new(&flat, 13)))?;
        row.time("flat f32", flops, || gp.predict(Flat::new(&single, 13)))?;
        row.time("by rows", flops, || gp.predict(by_rows))?;
        row.time("by columns", flops, || gp.predict(&by_columns)).map(drop)
    })
}
