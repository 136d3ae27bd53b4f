//! The fully Bayesian and the pairwise models against BoTorch.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::bayesian::{Bayesian, BayesianBuilder, Member, MemberBuilder, Mixing};
use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use serde_json::{Value, json};

const TEST_ROWS: usize = 512;

/// The values of one member that BoTorch's model of the same kind loads, under its names.
type Sites<M> = fn(&M) -> Vec<(&'static str, Vec<f64>)>;

/// The mean and the noise, and the output scale if there is one.
fn common_sites(params: &impl Params) -> Vec<(&'static str, Vec<f64>)> {
    let names = [
        ("mean", "mean.constant"),
        ("noise", "likelihood.noise"),
        ("outputscale", "kernel.outputscale"),
        ("outputscale", "kernel.data.outputscale"),
        ("latent_features", "kernel.task.embedding"),
        ("task_lengthscale", "kernel.task.lengthscale"),
    ];
    names.into_iter().filter_map(|(site, name)| Some((site, params.get(name).ok()?))).collect()
}

/// The rows of `data` with `tasks` tasks in turn, whose outcomes differ by a factor and a shift.
fn with_tasks(mut data: Data, tasks: usize) -> Data {
    for (i, (x, y)) in data.x.iter_mut().zip(&mut data.y).enumerate().filter(|_| tasks > 0) {
        let task = (i % tasks) as f64;
        x.push(task);
        *y = *y * (1.0 + 0.2 * task) + 0.3 * task;
    }
    data
}

struct Kind<B: MemberBuilder> {
    label: &'static str,
    name: &'static str,
    builder: BayesianBuilder<B>,
    tasks: usize,
    sites: Sites<B::Model>,
    /// The least ratio of the sampling times.
    target: f64,
}

impl<B: MemberBuilder + Clone> Kind<B> {
    fn data(&self, n: usize, d: usize) -> (Data, Data, Value) {
        let (train, test) = (Data::train(n, d), Data::test(TEST_ROWS, d));
        let (train, test) = (with_tasks(train, self.tasks), with_tasks(test, self.tasks));
        let mut arguments = train.with_test(&test);
        arguments["kind"] = json!(self.name);
        (train, test, arguments)
    }

    /// A table for each site, with a row a member.
    fn tables(&self, gp: &Bayesian<B::Model>) -> Vec<(&'static str, Vec<Vec<f64>>)> {
        let of = |member| [(self.sites)(member), common_sites(Member::params(member))].concat();
        let members: Vec<_> = gp.members().iter().map(of).collect();
        let table = |k: usize| members.iter().map(|member| member[k].1.clone()).collect();
        (0..members[0].len()).map(|k| (members[0][k].0, table(k))).collect()
    }

    /// The least and the median effective draws over the entries of the sites, the embedding
    /// aside, which has no meaning of its own.
    fn effective_draws(&self, gp: &Bayesian<B::Model>) -> [f64; 2] {
        let mut all = Vec::new();
        for (_, table) in self.tables(gp).iter().filter(|(site, _)| *site != "latent_features") {
            let series = |j: usize| table.iter().map(|draw| draw[j]).collect::<Vec<_>>();
            let verdicts = (0..table[0].len()).map(|j| Mixing::of(&[series(j)]));
            all.extend(verdicts.map(|verdict| verdict.map_or(0.0, |v| v.effective_draws)));
        }
        all.sort_by(f64::total_cmp);
        [all[0], all[all.len() / 2]]
    }

    /// The time of a fit, and that for each of its effective draws.
    fn fit(&self, table: &mut Comparison, (n, d): (usize, usize), warmup: usize) -> Result<()> {
        let ((train, test, mut arguments), samples) = (self.data(n, d), warmup / 2);
        (arguments["warmup"], arguments["samples"]) = (json!(warmup), json!(samples));
        let sampler = Nuts::default().warmup(warmup).samples(samples);
        let fit = |sampler: Nuts| self.builder.clone().sampler(sampler).fit(&train.x, &train.y);
        let (name, mut measured) =
            (format!("{} NUTS, {warmup} + {samples} draws, {n} x {d}", self.label), None);
        table.case(&name, self.target, |case| {
            let gp = case.ours(|| fit(sampler.clone()))?;
            // The same seed gives the same chain, which is judged before thinning.
            let effective @ [least, median] =
                self.effective_draws(&fit(sampler.clone().thinning(1))?);
            let error = test.rmse(gp.predict(&test.x)?.mean());
            case.note(format!("RMSE {error:.4}, effective draws {least:.1} {median:.1}"));
            case.python("BoTorch", "bayesian.nuts", &arguments)?;
            measured = Some((case.measured(), effective));
            Ok(())
        })?;
        let Some(((ours, peers, notes), effective)) = measured else { return Ok(()) };
        for (k, which) in ["worst", "median"].into_iter().enumerate() {
            let theirs = |note: &String| note.rsplit(' ').nth(1 - k)?.parse::<f64>().ok();
            let each = |((peer, time), note): (&(String, f64), _)| {
                Some((peer.clone(), time / theirs(note)?))
            };
            let peers = peers.iter().zip(&notes[1..]).filter_map(each).collect();
            let name = format!("{name}: an effective draw of the {which} hyperparameter");
            table.case(&name, 4.0, |case| {
                case.derived(ours / effective[k], peers);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Both sides predict with the same 16 draws.
    fn predict(&self, table: &mut Comparison, (n, d): (usize, usize)) -> Result<()> {
        let name =
            format!("{} mixture, mean and variance of {TEST_ROWS} points, {n} x {d}", self.label);
        table.case(&name, 3.0, |case| {
            let (train, test, mut arguments) = self.data(n, d);
            let sampler = Nuts::default().warmup(48).samples(16).thinning(1).max_tree_depth(4);
            let gp = self.builder.clone().sampler(sampler).fit(&train.x, &train.y)?;
            let prediction = case.ours(|| gp.predict(&test.x))?;
            case.note(format!("RMSE {:.4}", test.rmse(prediction.mean())));
            arguments["draws"] = self.tables(&gp).into_iter().map(|(k, v)| (k, json!(v))).collect();
            case.python("BoTorch", "bayesian.predict", &arguments)
        })
    }

    fn compare(&self, table: &mut Comparison, sizes: [((usize, usize), usize); 2]) -> Result<()> {
        sizes.into_iter().try_for_each(|(size, warmup)| self.fit(table, size, warmup))?;
        sizes.into_iter().try_for_each(|(size, _)| self.predict(table, size))
    }
}

/// `count` comparisons of random pairs, judged by the outcomes with normal noise.
fn comparisons(data: &Data, count: usize) -> Vec<[usize; 2]> {
    let (n, mut rng) = (data.y.len(), seeded(2));
    let pair = |_| {
        let i = (uniform(&mut rng) * n as f64) as usize;
        let j = (i + 1 + (uniform(&mut rng) * (n - 1) as f64) as usize) % n;
        if data.y[i] - data.y[j] + 0.3 * normal(&mut rng) > 0.0 { [i, j] } else { [j, i] }
    };
    (0..count).map(pair).collect()
}

/// The share of consecutive test rows that `utility` puts in the right order.
fn agreement(test: &Data, utility: &[f64]) -> f64 {
    let pairs = test.y.windows(2).zip(utility.windows(2));
    pairs.filter(|(y, f)| (y[0] < y[1]) == (f[0] < f[1])).count() as f64
        / (utility.len() - 1) as f64
}

fn pairwise(table: &mut Comparison, n: usize, count: usize, target: f64) -> Result<()> {
    let (train, test) = (Data::train(n, 6), Data::test(4096, 6));
    let pairs = comparisons(&train, count);
    let arguments = json!({"x": train.x, "comparisons": pairs, "test_x": test.x, "test_y": test.y});
    let size = format!("{n} items, {count} comparisons");
    table.case(&format!("pairwise fit, {size}"), target, |case| {
        let gp = case.ours(|| PairwiseGp::fit(&train.x, &pairs))?;
        let right = agreement(&test, gp.predict(&test.x)?.mean());
        case.note(format!("log posterior {:.3}, {right:.3} in order", gp.log_posterior()));
        case.python("BoTorch", "bayesian.pairwise_fit", &arguments)
    })?;
    table.case(&format!("pairwise mean and variance of 4096 points, {size}"), 3.0, |case| {
        let gp = PairwiseGp::builder().build(&train.x, &pairs)?;
        let prediction = case.ours(|| gp.predict(&test.x))?;
        case.note(format!("{:.3} in order", agreement(&test, prediction.mean())));
        case.python("BoTorch", "bayesian.pairwise_predict", &arguments)
    })
}

fn main() -> Result<()> {
    let table = &mut Comparison::from_arguments();
    Kind {
        label: "SAAS",
        name: "saas",
        builder: BayesianSaas::new().builder(),
        tasks: 0,
        sites: |gp| vec![("lengthscale", gp.kernel().lengthscales())],
        target: 4.0,
    }
    .compare(table, [((50, 30), 512), ((100, 100), 512)])?;
    Kind {
        label: "Bayesian Matérn",
        name: "matern",
        builder: BayesianMatern::new().builder(),
        tasks: 0,
        sites: |gp| vec![("lengthscale", gp.kernel().lengthscales())],
        target: 10.0,
    }
    .compare(table, [((30, 6), 512), ((150, 10), 128)])?;
    Kind {
        label: "Bayesian linear",
        name: "linear",
        builder: BayesianLinear::new().builder(),
        tasks: 0,
        sites: |gp| vec![("weight_variance", gp.params().kernel.weight_variances().collect())],
        target: 10.0,
    }
    .compare(table, [((30, 6), 512), ((150, 30), 128)])?;
    Kind {
        label: "Bayesian multi-task",
        name: "multi_task",
        builder: BayesianMultiTask::new(-1).builder().standardize(),
        tasks: 3,
        sites: |gp| vec![("lengthscale", gp.inner().kernel().data.inner.lengthscales())],
        target: 10.0,
    }
    .compare(table, [((30, 6), 256), ((60, 12), 128)])?;
    pairwise(table, 30, 25, 10.0)?;
    pairwise(table, 100, 300, 20.0)?;
    pairwise(table, 300, 1000, 10.0)
}
