//! The data of a row, and the operations that the model traits offer.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use benches::Data;
use gp_models::faer::Mat;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;

use crate::sheet::{Cost, Row};

const QUERIES: usize = 501;
const JOINT: usize = 13;
/// The operations of a profile, its exponential included.
const PROFILE: f64 = 30.0;

pub(crate) struct Subject {
    name: &'static str,
    width: usize,
    pub(crate) x: Vec<Vec<f64>>,
    pub(crate) y: Vec<Vec<f64>>,
    pub(crate) queries: Vec<Vec<f64>>,
    pub(crate) cost: Cost,
}

impl Subject {
    pub(crate) fn new(name: &'static str, n: usize, width: usize) -> Self {
        let (Data { x, y }, queries) = (Data::train(n, width), Data::test(QUERIES, width).x);
        let entry = 2.0 * width as f64 + PROFILE;
        let cost = Cost {
            order: n as f64,
            rows: n as f64,
            spectral: false,
            entry,
            members: 1.0,
            single_precision: false,
        };
        Self { name, width, x, y: y.into_iter().map(|y| vec![y]).collect(), queries, cost }
    }

    pub(crate) fn label(&self) -> String {
        format!("{}, {} x {}", self.name, self.x.len(), self.width)
    }

    /// Appends a column of tasks, codes or fidelities, by the index of the row.
    pub(crate) fn with_column(mut self, value: fn(usize) -> f64) -> Self {
        for table in [&mut self.x, &mut self.queries] {
            table.iter_mut().enumerate().for_each(|(i, row)| row.push(value(i)));
        }
        self
    }

    pub(crate) fn outputs(mut self, count: usize) -> Self {
        for (x, y) in self.x.iter().zip(&mut self.y) {
            *y = (0..count).map(|j| y[0] + (3.0 * x[0] + j as f64).sin()).collect();
        }
        self
    }

    /// A covariance is this many stationary kernels.
    pub(crate) fn terms(mut self, count: usize) -> Self {
        self.cost.entry *= count as f64;
        self
    }

    /// Each of those kernels reads only this many columns.
    pub(crate) fn of_width(mut self, width: usize) -> Self {
        self.cost.entry *= (2.0 * width as f64 + PROFILE) / (2.0 * self.width as f64 + PROFILE);
        self
    }

    pub(crate) fn of_order(mut self, order: usize) -> Self {
        self.cost.order = order as f64;
        self
    }

    pub(crate) fn members(mut self, count: usize) -> Self {
        self.cost.members = count as f64;
        self
    }

    pub(crate) fn spectral(mut self) -> Self {
        self.cost.spectral = true;
        self
    }

    pub(crate) fn single(mut self) -> Self {
        self.cost.single_precision = true;
        self
    }
}

/// Times a build, the evaluations of a fit's first iterations, and [`querying`].
pub(crate) fn fit_and_query<B: Builder<Model: Differentiable> + Configure + Clone>(
    row: &mut Row,
    subject: &Subject,
    builder: B,
) -> Result<B::Model> {
    let (data, cost) = (Observations::new(&subject.x, &subject.y)?, subject.cost);
    let model = row.time("build", cost.build(), || builder.clone().build_on(&data))?;

    let marks = Arc::new(Mutex::new(Vec::new()));
    let (shared, last) = (marks.clone(), if subject.x.len() > 1000 { 2 } else { 8 });
    let fit = Fit::default().on_progress(move |progress| {
        shared.lock().unwrap().push((std::thread::current().id(), Instant::now(), *progress));
        if progress.iterations < last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    builder.fit_options(fit).fit_to(&data)?;
    let marks = marks.lock().unwrap();
    let each = marks.windows(2).filter_map(|pair| {
        let [(thread, start, before), (same, end, after)] = pair else { return None };
        let evaluations = after.evaluations.saturating_sub(before.evaluations);
        (thread == same && evaluations > 0)
            .then(|| (*end - *start).as_secs_f64() / evaluations as f64)
    });
    if let Some(seconds) = each.min_by(f64::total_cmp) {
        row.record("evaluation", cost.evaluation(), seconds);
    }
    querying(row, subject, &model)?;
    Ok(model)
}

pub(crate) fn querying(
    row: &mut Row,
    subject: &Subject,
    model: &impl Differentiable,
) -> Result<()> {
    let (queries, cost) = (&subject.queries, subject.cost);
    let (mut predictor, few) = (model.predictor(), &queries[..JOINT]);
    let (mut by_mean, mut by_variance) = (few[0].clone(), few[0].clone());
    // A predictor has one output, and so one factor unless it is a mixture's.
    let one = cost.whitening(1) / (model.output_count() as f64).min(cost.members);
    row.time("point", one, || predictor.at(&few[0]))?;
    row.time("gradients", 2.0 * one, || {
        predictor.with_gradients(&few[0], &mut by_mean, &mut by_variance)
    })?;
    row.time("predict", cost.whitening(QUERIES), || model.predict(queries))?;
    row.time("sample", cost.whitening(JOINT), || {
        model.posterior(few)?.sample(32, Sampler::Sobol(0))
    })?;
    let joint = model.posterior(few)?;
    let base = Sampler::Normal(0).base_samples(32, joint.base_count())?;
    let weights =
        joint.samples_from(&base).map(|draws| Mat::<f64>::ones(draws.nrows(), draws.ncols()))?;
    row.time("pullback", 2.0 * cost.whitening(JOINT), || {
        model.tracked_posterior(few, &Query::latent())?.pull_back_samples(&base, &weights)
    })
    .map(drop)
}

pub(crate) fn conditioning(row: &mut Row, subject: &Subject, model: &impl Condition) -> Result<()> {
    let (x, y) = (&subject.queries[..1], &subject.y[..1]);
    row.time("condition", subject.cost.conditioning(), || model.condition_on(x, y)).map(drop)
}

/// Both are bound by text more than by arithmetic, so they have no limit.
pub(crate) fn saving<M: Persist>(row: &mut Row, model: &M) -> Result<()> {
    let text = row.time("save", 0.0, || model.to_json())?;
    row.time("load", 0.0, || M::from_json(&text)).map(drop)
}
