//! Fits and predictions of the multi-task, contextual and hierarchical models, against BoTorch.
//!
//! Both sides get the same model: inputs in the unit cube as they are, and outcomes standardised
//! over all rows beforehand.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::prelude::*;
use serde_json::{Value, json};

const TEST_ROWS: usize = 1024;
/// The columns of each task of the heterogeneous model.
const FEATURES: [[usize; 4]; 2] = [[0, 1, 2, 3], [0, 1, 2, 4]];

/// Training rows, and test rows as a query has them, with an outcome for each output.
struct Problem {
    train: Data,
    test: Data,
}

impl Problem {
    /// `outcome` may change a row of the usual data, and gives its outcome from the usual one.
    fn new(n: usize, d: usize, outcome: impl Fn(&mut [f64], f64) -> f64) -> Self {
        let [train, test] = [Data::train(n, d), Data::test(TEST_ROWS, d)].map(|mut data| {
            data.x.iter_mut().zip(&mut data.y).for_each(|(x, y)| *y = outcome(x, *y));
            data
        });
        Self { train, test }
    }

    /// Gives the training rows to `tasks` related tasks in turn, and tests the first `outputs`.
    fn with_tasks(mut self, tasks: usize, outputs: usize) -> Self {
        let of_task = |x: &[f64], y: f64, task: usize| {
            y * (1.0 + 0.2 * task as f64) + 0.5 * (3.0 * x[0] + 2.0 * task as f64).sin()
        };
        for (i, (x, y)) in self.train.x.iter_mut().zip(&mut self.train.y).enumerate() {
            *y = of_task(x, *y, i % tasks);
            x.push((i % tasks) as f64);
        }
        let rows = self.test.x.iter().zip(&self.test.y);
        self.test.y =
            rows.flat_map(|(x, &y)| (0..outputs).map(move |t| of_task(x, y, t))).collect();
        self
    }

    fn standardized(mut self) -> Self {
        let (y, n) = (&self.train.y, self.train.y.len() as f64);
        let mean = y.iter().sum::<f64>() / n;
        let deviation = (y.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / (n - 1.0)).sqrt();
        self.train.y.iter_mut().chain(&mut self.test.y).for_each(|y| *y = (*y - mean) / deviation);
        self
    }

    /// Times a fit, and the marginals of all test rows; `make` is told whether to fit.
    fn compare<M: Model>(
        &self,
        comparison: &mut Comparison,
        (name, target): (&str, f64),
        (model, options): (&str, Value),
        make: impl Fn(bool) -> gp_models::Result<M>,
        describe: impl Fn(&M) -> (f64, usize),
    ) -> Result<()> {
        let mut arguments = self.train.with_test(&self.test);
        (arguments["model"], arguments["options"]) = (json!(model), options);
        comparison.case(&format!("{name}: fit"), target, |case| {
            let fitted = case.ours(|| make(true))?;
            let (log_posterior, evaluations) = describe(&fitted);
            let error = self.test.rmse(fitted.predict(&self.test.x)?.mean());
            case.note(format!(
                "log posterior {log_posterior:.2}, RMSE {error:.4}, {evaluations} evaluations"
            ));
            case.python("BoTorch", "multi_task.fitting", &arguments)
        })?;
        comparison.case(&format!("{name}: predict {TEST_ROWS} points"), 3.0, |case| {
            let built = make(false)?;
            case.ours(|| built.predict(&self.test.x))?;
            case.python("BoTorch", "multi_task.predicting", &arguments)
        })
    }

    fn finish<B: Builder + Configure>(&self, builder: B, fit: bool) -> gp_models::Result<B::Model> {
        let (builder, Data { x, y }) = (builder.raw_inputs().raw_outcomes(), &self.train);
        if fit { builder.fit(x, y) } else { builder.build(x, y) }
    }
}

macro_rules! describe {
    () => {
        |gp| (gp.log_posterior(), gp.report().evaluations)
    };
}

fn multi_task(comparison: &mut Comparison) -> Result<()> {
    for (n, tasks, target) in [(50, 2, 10.0), (200, 4, 30.0)] {
        let problem = Problem::new(n, 6, |_, y| y).with_tasks(tasks, tasks).standardized();
        let name = format!("multi-task {n} x 6, {tasks} tasks");
        let make = |fit| problem.finish(MultiTask::new(-1).builder(), fit);
        problem.compare(comparison, (&name, target), ("icm", json!({})), make, describe!())?;

        let name = format!("LCE-M {n} x 6, {tasks} tasks");
        let make = |fit| problem.finish(MultiTask::lcem(-1, Default::default()).builder(), fit);
        problem.compare(comparison, (&name, 10.0), ("lcem", json!({})), make, describe!())?;
    }
    Ok(())
}

fn heterogeneous(comparison: &mut Comparison) -> Result<()> {
    for n in [40, 150] {
        let mut problem = Problem::new(n, 5, |_, y| y).with_tasks(FEATURES.len(), 1).standardized();
        problem.test.x.iter_mut().for_each(|x| *x = FEATURES[0].map(|j| x[j]).to_vec());
        let own = |task: usize| -> (Vec<_>, Vec<_>) {
            let rows = problem.train.x.iter().zip(&problem.train.y);
            let rows = rows.skip(task).step_by(FEATURES.len());
            rows.map(|(x, &y)| (FEATURES[task].map(|j| x[j]), y)).unzip()
        };
        let tables = [0, 1].map(own);
        let tasks = tables.iter().map(|(x, y)| Observations::new(x, y));
        let tasks = tasks.collect::<gp_models::Result<Vec<_>>>()?;
        let make = |fit| {
            let model = Heterogeneous::new(FEATURES, 5).raw_inputs().raw_outcomes();
            if fit { model.fit_to(&tasks) } else { model.build_on(&tasks) }
        };
        let name = format!("heterogeneous {n} x 5, 2 tasks");
        let peer = ("heterogeneous", json!({"features": FEATURES}));
        problem.compare(comparison, (&name, 10.0), peer, make, describe!())?;
    }
    Ok(())
}

fn contextual(comparison: &mut Comparison) -> Result<()> {
    for (n, count) in [(40, 2), (200, 4)] {
        let lists: Vec<_> = (0..count).map(|c| [2 * c, 2 * c + 1]).collect();
        let total = |x: &mut [f64], y: f64| {
            let noise = y - x.iter().take(4).map(|x| (3.0 * x).sin()).sum::<f64>() - x[0] * x[1];
            let own = |(c, x): (usize, &[f64])| (3.0 * x[0] + 0.3 * c as f64).sin() + x[0] * x[1];
            x.chunks(2).enumerate().map(own).sum::<f64>() + noise
        };
        let problem = Problem::new(n, 2 * count, total).standardized();
        let (contexts, options) = (Contexts::new(lists.clone()), json!({"contexts": lists}));

        let name = format!("SAC {n} x {}, {count} contexts", 2 * count);
        let make = |fit| problem.finish(Sac::new(contexts.clone()).builder(), fit);
        problem.compare(comparison, (&name, 10.0), ("sac", options.clone()), make, describe!())?;

        let name = format!("LCE-A {n} x {}, {count} contexts", 2 * count);
        let make = |fit| problem.finish(Lcea::new(contexts.clone()).builder(), fit);
        problem.compare(comparison, (&name, 10.0), ("lcea", options), make, describe!())?;
    }
    Ok(())
}

fn hierarchical(comparison: &mut Comparison) -> Result<()> {
    let rules = [Rule::new(4, 0, [5]), Rule::new(4, 1, [6, 7])];
    let options = json!({"rules": rules});
    let branching = |x: &mut [f64], y: f64| {
        x[4] = x[4].round();
        y + if x[4] == 0.0 { (4.0 * x[5]).cos() } else { x[6] * x[7] }
    };
    for n in [50, 200] {
        let problem = Problem::new(n, 8, branching).standardized();
        let name = format!("hierarchical {n} x 8");
        let make = |fit| problem.finish(Hierarchical::new(rules.clone()).builder(), fit);
        let peer = ("hierarchical", options.clone());
        problem.compare(comparison, (&name, 10.0), peer, make, describe!())?;
    }

    // With 80 rows or more BoTorch takes over half a minute.
    let problem = Problem::new(50, 8, branching).with_tasks(2, 2).standardized();
    let name = "hierarchical multi-task 50 x 8, 2 tasks";
    let builder =
        Hierarchical::new(rules.clone()).saas_prior(false).multi_task(MultiTask::new(-1).rank(1));
    let make = |fit| problem.finish(builder.clone(), fit);
    let peer = ("hierarchical_icm", options);
    problem.compare(comparison, (name, 10.0), peer, make, describe!())
}

fn main() -> Result<()> {
    let comparison = &mut Comparison::from_arguments();
    multi_task(comparison)?;
    heterogeneous(comparison)?;
    contextual(comparison)?;
    hierarchical(comparison)
}
