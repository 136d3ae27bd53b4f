//! What an optimisation loop asks of a model, against BoTorch.
//!
//! With the argument `--loops` it instead runs ten whole loops on Hartmann-6, and prints a line of
//! JSON for each, from which `peers/hartmann_loop.py` runs BoTorch's.

use anyhow::Result;
use benches::{Case, Comparison, Data};
use gp_models::acquisition::{LogExpectedImprovement, Maximizer, Maximum};
use gp_models::faer::Mat;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use serde_json::{Value, json};

/// A model at its starting parameters, which are also BoTorch's, with rows to query.
struct Setting {
    gp: Gp,
    train: Data,
    test: Data,
}

impl Setting {
    fn new(n: usize, d: usize, queries: usize) -> Result<Self> {
        let (train, test) = (Data::train(n, d), Data::test(queries, d));
        Ok(Self { gp: Gp::builder().build(&train.x, &train.y)?, train, test })
    }

    /// Times the peer `function`. Each side notes the same entry of its result.
    fn against(
        &self,
        case: &mut Case<'_>,
        function: &str,
        ours: f64,
        options: Value,
    ) -> Result<()> {
        let mut arguments = self.train.with_test(&self.test);
        options
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| arguments[key] = value.clone());
        case.note(format!("ours: {ours:.5}"));
        case.python("BoTorch", &format!("loop_operations.{function}"), &arguments)
    }
}

fn rows(matrix: &Mat<f64>) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

fn point_gradients(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let (mut predictor, x) = (s.gp.predictor(), &s.test.x[0]);
    let (mut by_mean, mut by_variance) = (x.clone(), x.clone());
    case.ours(|| predictor.with_gradients(x, &mut by_mean, &mut by_variance))?;
    s.against(case, "point_gradients", by_variance[0], json!({}))
}

/// The model grows by all the test rows and is then copied afresh, and the copy is timed too.
fn add_point(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let (mut gp, mut next, Data { x, y }) = (s.gp.clone(), 0, &s.test);
    case.ours(|| {
        if next == x.len() {
            (gp, next) = (s.gp.clone(), 0);
        }
        next += 1;
        gp.observe(&x[next - 1..next], &y[next - 1..next])?;
        gp.predict(&x[..1])
    })?;
    let mean = s.gp.condition_on(&x[..1], &y[..1])?.predict(&x[..1])?.mean()[0];
    s.against(case, "add_point", mean, json!({}))
}

fn joint(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let covariance = case.ours(|| s.gp.posterior(&s.test.x)?.covariance())?;
    s.against(case, "joint", covariance[(0, 0)], json!({}))
}

fn samples(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let base = Sampler::Sobol(0).base_samples(512, s.test.x.len())?;
    let samples = case.ours(|| s.gp.posterior(&s.test.x)?.samples_from(&base))?;
    s.against(case, "samples", samples[(0, 1)], json!({"base": rows(&base)}))
}

/// The gradient of the mean square of the samples.
fn sample_gradients(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let base = Sampler::Sobol(0).base_samples(512, s.test.x.len())?;
    let gradient = case.ours(|| {
        let posterior = s.gp.tracked_posterior(&s.test.x, &Query::latent())?;
        let mut weights = posterior.samples_from(&base)?;
        weights *= gp_models::faer::Scale(2.0 / 512.0);
        posterior.pull_back_samples(&base, &weights)
    })?;
    s.against(case, "sample_gradients", gradient[(0, 0)], json!({"base": rows(&base)}))
}

fn query_sets(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let sets: Vec<_> = s.test.x.chunks(4).collect();
    let posteriors = case.ours(|| s.gp.posteriors(&sets, &Query::latent()))?;
    s.against(case, "query_sets", posteriors[1].variance()?[0], json!({"size": 4}))
}

fn fantasies(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let (base, (new, x)) = (Sampler::Sobol(0).base_samples(64, 4)?, s.test.x.split_at(4));
    let plan = FantasyPlan::from_base_samples(&base)?;
    let moments = case.ours(|| s.gp.fantasize(new, &plan)?.predict(x))?;
    s.against(case, "fantasies", moments.mean[(0, 0)], json!({"base": rows(&base)}))
}

fn leave_one_out(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let held_out = case.ours(|| s.gp.leave_one_out())?;
    s.against(case, "leave_one_out", held_out.mean()[0], json!({}))
}

/// BoTorch's paths share their frequencies too. The results agree only in distribution.
fn paths(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let options = PathOptions::default().count(16).share_frequencies();
    let values = case.ours(|| s.gp.sample_paths(&options)?.evaluate(&s.test.x))?;
    let mean = values.sum() / (16 * s.test.x.len()) as f64;
    s.against(case, "paths", mean, json!({"count": 16}))
}

fn path_gradient(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let (path, x) = (s.gp.sample_path(0)?, &s.test.x[0]);
    let (mut predictor, mut gradient, mut unused) = (path.predictor(), x.clone(), x.clone());
    let at = case.ours(|| predictor.with_gradients(x, &mut gradient, &mut unused))?;
    s.against(case, "path_gradient", at.mean, json!({}))
}

/// The two sides scramble differently, so the results agree only in distribution.
fn base_samples(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let base = case.ours(|| Sampler::Sobol(0).base_samples(512, s.test.x.len()))?;
    s.against(case, "base_samples", base[(0, 0)], json!({}))
}

fn affine(case: &mut Case<'_>, s: &Setting) -> Result<()> {
    let (slopes, x) = (&s.test.x[0], s.test.x.concat());
    let model = Deterministic::affine(slopes)?;
    let prediction = case.ours(|| model.predict(Flat::new(&x, slopes.len())))?;
    s.against(case, "affine", prediction.mean()[1], json!({}))
}

/// Minus the Hartmann function of six inputs. Its maximum is 3.32237.
fn hartmann(x: &[f64]) -> f64 {
    const WELLS: [(f64, [f64; 6], [f64; 6]); 4] = [
        (1.0, [10.0, 3.0, 17.0, 3.5, 1.7, 8.0], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]),
        (1.2, [0.05, 10.0, 17.0, 0.1, 8.0, 14.0], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]),
        (3.0, [3.0, 3.5, 1.7, 10.0, 17.0, 8.0], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]),
        (3.2, [17.0, 8.0, 0.05, 10.0, 0.1, 14.0], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]),
    ];
    let well = |(depth, rates, centre): (f64, [f64; 6], [f64; 6])| {
        depth * (-(0..6).map(|j| rates[j] * (x[j] - centre[j]).powi(2)).sum::<f64>()).exp()
    };
    WELLS.into_iter().map(well).sum()
}

fn design(seed: u64, count: usize) -> Result<Data> {
    let x = rows(&Sampler::sobol_points(seed, count, 6)?);
    Ok(Data { y: x.iter().map(|x| hartmann(x)).collect(), x })
}

fn best(data: &Data) -> f64 {
    data.y.iter().copied().fold(f64::MIN, f64::max)
}

/// A fit from the default start, then the search for the next point.
fn step(data: &Data, search: &Maximizer) -> gp_models::Result<(Gp, Maximum)> {
    let bounds = [(0.0, 1.0); 6];
    let gp = Gp::builder().bounds(bounds).fit(&data.x, &data.y)?;
    let next = search.maximize(&mut LogExpectedImprovement::new(&gp, best(data))?, &bounds)?;
    Ok((gp, next))
}

fn whole_loops() -> Result<()> {
    let (raw_samples, starts, evaluations) = (256, 5, 100);
    for seed in 0..10 {
        let start = design(seed, 14)?;
        let mut data = start.clone();
        while data.y.len() < evaluations {
            let search = Maximizer::default().raw_samples(raw_samples).starts(starts);
            let (_, mut next) = step(&data, &search.seed(1000 * seed + data.y.len() as u64))?;
            data.y.push(hartmann(&next.points[0]));
            data.x.append(&mut next.points);
        }
        let options = json!({"raw_samples": raw_samples, "starts": starts});
        let run = json!({"seed": seed, "best": best(&data), "evaluations": evaluations, "options": options, "x": start.x});
        println!("{run}");
    }
    Ok(())
}

/// The rows, columns and queries of a [`Setting`].
type Size = (usize, usize, usize);
type Operation = fn(&mut Case<'_>, &Setting) -> Result<()>;

fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == "--loops") {
        return whole_loops();
    }
    let operations: [(&str, f64, Operation, [Size; 2]); 13] = [
        ("a point's moments and gradients", 100.0, point_gradients, [(50, 6, 1), (200, 6, 1)]),
        ("add a point, then predict", 100.0, add_point, [(50, 6, 16), (1000, 10, 100)]),
        ("joint covariance", 3.0, joint, [(50, 6, 8), (1000, 10, 512)]),
        ("512 joint samples", 3.0, samples, [(50, 6, 8), (1000, 10, 256)]),
        ("gradient of 512 samples", 3.0, sample_gradients, [(50, 6, 4), (1000, 10, 32)]),
        ("posteriors of sets of 4", 3.0, query_sets, [(50, 6, 256), (1000, 10, 2048)]),
        ("64 fantasies at 4 points, then predict", 3.0, fantasies, [(50, 6, 20), (1000, 10, 132)]),
        ("leave one out", 3.0, leave_one_out, [(50, 6, 1), (1000, 10, 1)]),
        ("draw and evaluate 16 paths", 3.0, paths, [(50, 6, 64), (1000, 10, 2048)]),
        ("draw and evaluate 16 paths", 3.0, paths, [(17, 1, 333), (333, 300, 333)]),
        ("a path's value and gradient", 3.0, path_gradient, [(50, 6, 1), (1000, 10, 1)]),
        ("512 Sobol base samples", 3.0, base_samples, [(50, 6, 8), (50, 6, 256)]),
        ("an affine model's prediction", 3.0, affine, [(50, 6, 16), (50, 6, 4096)]),
    ];
    let mut comparison = Comparison::from_arguments();
    for (name, target, operation, sizes) in operations {
        for (n, d, queries) in sizes {
            let points = if queries > 1 { format!(", {queries} points") } else { String::new() };
            let name = format!("{name}, {n} x {d}{points}");
            comparison
                .case(&name, target, |case| operation(case, &Setting::new(n, d, queries)?))?;
        }
    }
    comparison.case("Hartmann step: fit, then 10 starts of log EI, 100 x 6", 20.0, |case| {
        let (data, search) = (design(0, 100)?, Maximizer::default().raw_samples(512).starts(10));
        let (gp, next) = case.ours(|| step(&data, &search))?;
        case.note(format!(
            "ours: log posterior {:.2}, log EI {:.4}",
            gp.log_posterior(),
            next.value
        ));
        let arguments = json!({"x": data.x, "y": data.y, "raw_samples": 512, "starts": 10});
        case.python("BoTorch", "loop_operations.hartmann_step", &arguments)
    })
}
