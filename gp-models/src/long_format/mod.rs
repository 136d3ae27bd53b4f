//! Several tasks as the outputs of one model, which is trained on rows that each name their task.

mod fantasy;
mod layout;
mod predictor;
mod transfer;

use std::fmt;

use faer::{Mat, MatRef};
use gp_core::rows::check_finite;
use gp_core::{Error, Result};
use layout::LongQueries;
pub use layout::TaskLayout;
pub use predictor::TaskPredictor;
use serde::{Deserialize, Serialize};

use crate::model::{Condition, Model, ObservationNoise, Observations, Persist, Prediction, Query};
use crate::posterior::{Posterior, check_covariance_fits};

/// A model `M` of one output on long rows, `d` features and a task id, seen as a model with an
/// output for each task.
///
/// - A query of `d` columns gives all the output tasks, jointly. [`Query::outputs`] picks among
///   them by position, as for any model; [`Self::for_tasks`] asks for any tasks by id.
/// - A query of `d + 1` columns names each row's task and gives one output.
///
/// New observations likewise have a task column and one outcome, or an outcome for each output.
#[derive(Clone)]
pub struct LongFormat<M> {
    inner: M,
    layout: TaskLayout,
}

impl<M: Model> LongFormat<M> {
    /// Wraps `inner`, which must refuse a row whose task it does not know.
    pub fn new(inner: M, layout: TaskLayout) -> Result<Self> {
        layout.check()?;
        Error::check_size("x", "columns", inner.input_width(), layout.blank.len())?;
        Error::check_size("y", "columns", 1, inner.output_count())?;
        Ok(Self { inner, layout })
    }

    /// The model of the long rows.
    pub fn inner(&self) -> &M {
        &self.inner
    }

    /// How queries become long rows.
    pub fn layout(&self) -> &TaskLayout {
        &self.layout
    }

    /// The ids of all tasks, ascending: the order of everything that is stored by task.
    pub fn tasks(&self) -> &[i64] {
        self.layout.tasks.ids()
    }

    /// The id of each output.
    pub fn output_tasks(&self) -> &[i64] {
        &self.layout.outputs
    }

    /// A view whose outputs are these tasks, in this order. Its queries have no task column.
    pub fn for_tasks(&self, ids: impl Into<Vec<i64>>) -> Result<LongFormat<&M>> {
        let mut layout = self.layout.clone().output_tasks(ids)?;
        if layout.long_queries != LongQueries::TargetOnly {
            layout.long_queries = LongQueries::TasksNamed;
        }
        Ok(LongFormat { inner: &self.inner, layout })
    }

    /// The same model, with all its data, whose outputs are these tasks in this order.
    pub fn with_output_tasks(self, ids: impl Into<Vec<i64>>) -> Result<Self> {
        Ok(Self { layout: self.layout.output_tasks(ids)?, inner: self.inner })
    }

    /// `inner`, on the same columns and tasks, in place of the model of the long rows.
    pub(crate) fn around(&self, inner: M) -> Self {
        Self { inner, layout: self.layout.clone() }
    }
}

impl TaskLayout {
    /// A query that has its task column, with any unknown tasks read as they should be.
    fn read_long(&self, x: MatRef<'_, f64>) -> Option<Mat<f64>> {
        (self.long_queries == LongQueries::Lenient).then(|| {
            let mut x = x.to_owned();
            let tasks = x.col_as_slice_mut(self.tasks.column());
            tasks.iter_mut().for_each(|task| *task = self.read_task(*task));
            x
        })
    }

    /// The query of the long rows that [`Self::expand`] makes of `points` points.
    fn long_query(&self, query: &Query, points: usize, outputs: &[usize]) -> Result<Query> {
        let noise = match query.given_noise(points, self.outputs.len())? {
            Some(given) => ObservationNoise::Given(stack(given, outputs)),
            None => query.noise.clone(),
        };
        Ok(Query { outputs: None, noise })
    }

    fn marginals(
        &self,
        inner: &dyn Model,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Prediction> {
        if self.is_long(x.ncols(), query.outputs.is_some())? {
            return inner.marginals(self.read_long(x).as_ref().map_or(x, Mat::as_ref), query);
        }
        check_finite("x", x)?;
        let outputs = query.chosen(self.outputs.len())?;
        let (m, mut long) = (outputs.len(), self.expand(x, &outputs[..1]));
        let mut moments = [const { Vec::new() }; 4];
        // One task at a time, so that a long query is copied only once.
        for (k, &output) in outputs.iter().enumerate() {
            long.col_as_slice_mut(self.tasks.column()).fill(self.outputs[output] as f64);
            let task = inner
                .marginals(long.as_ref(), &self.long_query(query, x.nrows(), &[output])?)
                .map_err(|error| self.restate(error, 1))?;
            let own = [task.mean(), task.variance(), task.noisy_variance(), task.noisy_mean()];
            for (all, own) in moments.iter_mut().zip(own) {
                all.resize(own.len() * m, 0.0);
                all.chunks_mut(m).zip(own).for_each(|(point, &value)| point[k] = value);
            }
        }
        let [mean, variance, noisy_variance, noisy_mean] = moments;
        Prediction::new(m, mean, variance, noisy_variance)?.with_noisy_mean(noisy_mean)
    }

    fn joint<'m>(
        &'m self,
        inner: &dyn Fn(MatRef<'_, f64>, &Query) -> Result<Posterior<'m>>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'m>> {
        if self.is_long(x.ncols(), query.outputs.is_some())? {
            return inner(self.read_long(x).as_ref().map_or(x, Mat::as_ref), query);
        }
        check_finite("x", x)?;
        let outputs = query.chosen(self.outputs.len())?;
        let (m, width) = (outputs.len(), self.blank.len());
        let rows = x.nrows().saturating_mul(m);
        check_covariance_fits(rows)?;
        let long =
            inner(self.expand(x, &outputs).as_ref(), &self.long_query(query, x.nrows(), &outputs)?)
                .map_err(|error| self.restate(error, m))?;
        if m > 1 && long.points() != rows {
            let problem = "it makes several rows of one; ask for one task at a time";
            return Err(Error::option("input_transform", problem));
        }
        Ok(long.regrouped(m)?.reroute(rows * width, move |by_long, by_x| {
            for (row, by_row) in by_long.chunks(width).enumerate() {
                let by_point = by_x[row / m * self.places.len()..].iter_mut();
                by_point.zip(&self.places).for_each(|(sum, &place)| *sum += by_row[place]);
            }
        }))
    }

    /// Calls `work` with `new` as long rows.
    fn with_long<R>(
        &self,
        new: &Observations<'_>,
        work: impl FnOnce(&Observations<'_>) -> Result<R>,
    ) -> Result<R> {
        if new.len() == 0 || new.x().ncols() == self.blank.len() {
            return work(new);
        }
        let outputs: Vec<_> = (0..self.outputs.len()).collect();
        new.require_shape(self.places.len(), outputs.len())?;
        let (x, y) = (self.expand(new.x(), &outputs), stack(new.y(), &outputs));
        let y_var = new.y_var().map(|y_var| stack(y_var, &outputs));
        work(&Observations::trusted(x.as_ref(), y.as_ref(), y_var.as_ref().map(Mat::as_ref)))
            .map_err(|error| self.restate(error, outputs.len()))
    }
}

/// Some `columns` of `table` as one, point by point.
fn stack(table: MatRef<'_, f64>, columns: &[usize]) -> Mat<f64> {
    let m = columns.len();
    Mat::from_fn(table.nrows() * m, 1, |i, _| table[(i / m, columns[i % m])])
}

impl<M: Model> Model for LongFormat<M> {
    /// The width of a query without the task column.
    fn input_width(&self) -> usize {
        self.layout.places.len()
    }

    fn output_count(&self) -> usize {
        self.layout.outputs.len()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.layout.marginals(&self.inner, x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.layout.joint(&|x, query| self.inner.joint(x, query), x, query)
    }
}

impl<M: Condition> Condition for LongFormat<M> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        self.layout.with_long(new, |new| self.inner.absorb(new))
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        Ok(self.around(self.layout.with_long(new, |new| self.inner.conditioned(new))?))
    }
}

/// What a file holds of a [`LongFormat`] model, given the state `S` of its inner one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LongFormatState<S> {
    inner: S,
    layout: TaskLayout,
}

impl<M: Model + Persist> Persist for LongFormat<M> {
    type State = LongFormatState<M::State>;
    const KIND: &'static str = "multi_task";

    fn state(&self) -> Self::State {
        LongFormatState { inner: self.inner.state(), layout: self.layout.clone() }
    }

    fn signature(state: &Self::State) -> String {
        format!("{} {}", M::KIND, M::signature(&state.inner))
    }

    fn restore(state: Self::State) -> Result<Self> {
        Self::new(M::restore(state.inner)?, state.layout)
    }
}

impl<M: fmt::Display> fmt::Display for LongFormat<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TaskLayout { tasks, outputs, .. } = &self.layout;
        writeln!(f, "Tasks {:?} in column {}; outputs {outputs:?}", tasks.ids(), tasks.column())?;
        self.inner.fmt(f)
    }
}

impl<M: fmt::Display> fmt::Debug for LongFormat<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
