//! Awkward and malformed data, on any model that can be fitted to rows and outcomes.

use std::ops::Range;

use faer::Mat;
use gp_core::Error;

use crate::model::{Model, Observations, Predict, Prediction};
use crate::posterior::Sampler;

/// A kind of awkward data. The base data are `sin(6 u)` at twelve even steps of `u` from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardInput {
    /// Rows given three times, or fifty times within 1e-8, still give the function.
    RepeatedRows,
    /// Two outcomes at one row, each with a known noise of zero, give their average.
    KnownNoiseOfZero,
    /// Joint samples at coincident points agree, and no variance is negative.
    SingularPosterior,
    /// Timestamps, and ranges of 1e-10 and 1e10, give the base answer.
    InputUnits,
    /// A constant column has the range 1, so a query just beside it changes nothing.
    ConstantColumn,
    /// A constant outcome is predicted as that constant.
    ConstantOutcome,
    /// One row is predicted everywhere.
    OneRow,
    /// Outcomes times 1e-12 to 1e12, or plus 1e9, give the base answer; 1e160 may overflow.
    OutcomeUnits,
    /// A plane without noise is recovered.
    NoiseFree,
    /// Two live columns are found among a hundred.
    ManyColumns,
    /// 200,000 marginals stream, and a covariance that cannot be allocated is an error.
    LongQuery,
    /// A point does not depend on the others in its query, however far they lie.
    OtherRowsInQuery,
    /// Data rounded to `f32` give the base answer.
    SinglePrecision,
    /// A fit repeats bit for bit.
    Repeatable,
    /// Reversed rows give the base answer.
    RowOrder,
    /// No rows, or queries that are not finite or have another width, are typed errors.
    Malformed,
}

impl HardInput {
    /// Every kind but those `excluded`, which do not apply to a model.
    pub fn all_but(excluded: &[Self]) -> Vec<Self> {
        use HardInput::*;
        let mut all = vec![RepeatedRows, KnownNoiseOfZero, SingularPosterior, InputUnits];
        all.extend([ConstantColumn, ConstantOutcome, OneRow, OutcomeUnits, NoiseFree, ManyColumns]);
        all.extend([LongQuery, OtherRowsInQuery, SinglePrecision, Repeatable, RowOrder, Malformed]);
        all.retain(|kind| !excluded.contains(kind));
        all
    }
}

/// How a table of continuous inputs and one outcome becomes a model's data.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The columns that come first in the row of this index: tasks, categories or fidelities.
    pub leading: fn(usize) -> Vec<f64>,
    /// The number of outcome columns, which all get the same values.
    pub outputs: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self { leading: |_| Vec::new(), outputs: 1 }
    }
}

/// Fits models to each of the `kinds` of data, and panics with a list of all that went wrong.
/// Errors against the true function may exceed the limits by the model's own on the base data.
///
/// ```
/// use gp_models::prelude::*;
/// use gp_models::testing::{HardInput, Layout, check_hard_inputs};
///
/// let kinds = [HardInput::InputUnits, HardInput::OneRow];
/// check_hard_inputs(|data| Gp::builder().fit_to(data), Layout::default(), &kinds);
/// ```
#[track_caller]
pub fn check_hard_inputs<M: Model + 'static>(
    fit: impl Fn(&Observations<'_>) -> gp_core::Result<M>,
    layout: Layout,
    kinds: &[HardInput],
) {
    let failures = failures(&|data| Ok(Box::new(fit(data)?)), layout, kinds);
    assert!(failures.is_empty(), "{}:\n{}", std::any::type_name::<M>(), failures.join("\n"));
}

type Fitter<'a> = &'a dyn Fn(&Observations<'_>) -> gp_core::Result<Box<dyn Model>>;
type Checked<T = ()> = Result<T, Box<dyn std::error::Error>>;

const QUERIES: [f64; 3] = [0.25, 0.5, 0.9];

fn failures(fit: Fitter<'_>, layout: Layout, kinds: &[HardInput]) -> Vec<String> {
    let subject = Subject { fit, layout };
    let base = subject.fit(subject.column(&grid(12)), &wave(&grid(12))).and_then(|model| {
        let answer = model.predict(subject.column(&QUERIES))?;
        let error = subject.distance(answer.mean(), &wave(&QUERIES));
        Ok(Base { model, answer, error })
    });
    let base = match base {
        Ok(base) => base,
        Err(error) => return vec![format!("the base data: {error}")],
    };
    let failure = |kind| subject.check(kind, &base).err().map(|error| format!("{kind:?}: {error}"));
    kinds.iter().copied().filter_map(failure).collect()
}

fn grid(n: usize) -> Vec<f64> {
    (0..n).map(|i| i as f64 / (n - 1) as f64).collect()
}

fn mapped(values: &[f64], map: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().map(|&value| map(value)).collect()
}

fn wave(x: &[f64]) -> Vec<f64> {
    mapped(x, |x| (6.0 * x).sin())
}

fn require(holds: bool, what: &str) -> Checked {
    if holds { Ok(()) } else { Err(what.into()) }
}

fn at_most(what: &str, found: f64, limit: f64) -> Checked {
    require(found <= limit, &format!("{what} is off by {found:e}, more than {limit:e}"))
}

struct Subject<'a> {
    fit: Fitter<'a>,
    layout: Layout,
}

struct Base {
    model: Box<dyn Model>,
    answer: Prediction,
    error: f64,
}

impl Subject<'_> {
    fn table(&self, rows: Range<usize>, width: usize, x: impl Fn(usize, usize) -> f64) -> Mat<f64> {
        let leading: Vec<_> = (0..rows.len()).map(self.layout.leading).collect();
        let first = (self.layout.leading)(0).len();
        Mat::from_fn(rows.len(), first + width, |i, j| match j.checked_sub(first) {
            Some(j) => x(rows.start + i, j),
            None => leading[i][j],
        })
    }

    fn column(&self, x: &[f64]) -> Mat<f64> {
        self.table(0..x.len(), 1, |i, _| x[i])
    }

    fn outputs(&self, y: &[f64]) -> Mat<f64> {
        Mat::from_fn(y.len(), self.layout.outputs, |i, _| y[i])
    }

    fn fit(&self, x: Mat<f64>, y: &[f64]) -> gp_core::Result<Box<dyn Model>> {
        (self.fit)(&Observations::new(&x, &self.outputs(y))?)
    }

    fn fit_and_predict(&self, x: &[f64], y: &[f64], at: &[f64]) -> gp_core::Result<Prediction> {
        self.fit(self.column(x), y)?.predict(self.column(at))
    }

    /// The largest distance of any output of a point from that point's wanted value.
    fn distance(&self, got: &[f64], want: &[f64]) -> f64 {
        let points = got.chunks(got.len() / want.len()).zip(want);
        points.flat_map(|(got, want)| mapped(got, |got| (got - want).abs())).fold(0.0, f64::max)
    }

    /// `got` is the base answer, for outcomes `offset + scale · y`.
    fn same(&self, what: &str, got: &Prediction, base: &Base, offset: f64, scale: f64) -> Checked {
        let mean = mapped(got.mean(), |mean| (mean - offset) / scale);
        at_most(&format!("the mean with {what}"), self.distance(&mean, base.answer.mean()), 1e-4)?;
        let pairs = got.variance().iter().zip(base.answer.variance());
        let ratios: Vec<_> = pairs.map(|(got, want)| got / scale / scale / want).collect();
        at_most(&format!("the variance with {what}"), self.distance(&ratios, &[1.0]), 0.01)
    }

    fn check(&self, kind: HardInput, base: &Base) -> Checked {
        let (u, y, truth) = (grid(12), wave(&grid(12)), wave(&QUERIES));
        match kind {
            HardInput::RepeatedRows => {
                let shifted = [-0.1, 0.0, 0.1].map(|shift| mapped(&y, |y| y + shift)).concat();
                let p = self.fit_and_predict(&u.repeat(3), &shifted, &QUERIES)?;
                at_most("the mean of repeats", self.distance(p.mean(), &truth), 0.03 + base.error)?;
                let x = [u, (0..50).map(|k| 0.4 + f64::from(k) * 1e-10).collect()].concat();
                let p = self.fit_and_predict(&x, &wave(&x), &QUERIES)?;
                at_most("the mean", self.distance(p.mean(), &truth), 0.01 + base.error)
            }
            HardInput::KnownNoiseOfZero => {
                let rows = self.column(&u);
                let x =
                    Mat::from_fn(13, rows.ncols(), |i, j| rows[(if i < 12 { i } else { 4 }, j)]);
                let outcomes = self.outputs(&[&y[..], &[y[4] + 0.2]].concat());
                let zeros = self.outputs(&[0.0; 13]);
                let model = (self.fit)(&Observations::new(&x, &outcomes)?.with_variances(&zeros)?)?;
                let p = model.predict(x.subrows(4, 1))?;
                at_most("the mean", self.distance(p.mean(), &[y[4] + 0.1]), 1e-3)
            }
            HardInput::SingularPosterior => {
                let point = self.column(&[0.3]);
                let nudge = |i, j| if (i, j + 1) == (2, point.ncols()) { 1e-12 } else { 0.0 };
                let x = Mat::from_fn(3, point.ncols(), |i, j| point[(0, j)] + nudge(i, j));
                let draws = base.model.posterior(x)?.sample(100, Sampler::Normal(0))?;
                let outputs = draws.ncols() / 3;
                let gaps = draws.subcols(0, 2 * outputs) - draws.subcols(outputs, 2 * outputs);
                at_most("a draw", gaps.norm_max(), 2e-3)?;
                let p = base.model.predict(self.column(&u))?;
                require(p.variance().iter().all(|&v| v >= 0.0), "a variance is negative")
            }
            HardInput::InputUnits => [(1.7e9, 660.0), (0.0, 1e-10), (0.0, 1e10)]
                .iter()
                .try_for_each(|(offset, scale)| {
                    let placed = |u: &[f64]| mapped(u, |u| offset + scale * u);
                    let p = self.fit_and_predict(&placed(&u), &y, &placed(&QUERIES))?;
                    self.same(&format!("a range of {scale:e}"), &p, base, 0.0, 1.0)
                }),
            HardInput::ConstantColumn => {
                let beside = |x: &[f64], value| self.table(0..x.len(), 2, |i, j| [x[i], value][j]);
                let model = self.fit(beside(&u, 7.0), &y)?;
                let [on, off] = [7.0, 7.001].map(|value| model.predict(beside(&QUERIES, value)));
                let (on, off) = (on?, off?);
                at_most("the mean", self.distance(on.mean(), &truth), 0.01 + base.error)?;
                at_most("the mean beside it", self.distance(off.mean(), on.mean()), 1e-3)
            }
            HardInput::ConstantOutcome => [0.1, 1e9 + 0.1].iter().try_for_each(|&constant| {
                let p = self.fit_and_predict(&u, &[constant; 12], &QUERIES)?;
                require(p.variance().iter().all(|&v| v >= 0.0), "a variance is negative")?;
                at_most("the mean", self.distance(p.mean(), &[constant]), 1e-12 * constant)
            }),
            HardInput::OneRow => {
                let model = self.fit(self.column(&[0.3]), &[5.0])?;
                let [near, far] = [0.3, 0.9].map(|x| model.predict(self.column(&[x])));
                let (near, far) = (near?, far?);
                let means = [near.mean(), far.mean()].concat();
                at_most("the mean", self.distance(&means, &[5.0]), 1e-12)?;
                require(far.variance()[0] > near.variance()[0], "the variance does not grow")
            }
            HardInput::OutcomeUnits => {
                let fit = |offset: f64, scale: f64| {
                    self.fit_and_predict(&u, &mapped(&y, |y| offset + scale * y), &QUERIES)
                };
                for (offset, scale) in [(0.0, 1e-12), (0.0, 1e-4), (0.0, 1e12), (1e9, 1.0)] {
                    let what = format!("outcomes {offset:e} + {scale:e} y");
                    self.same(&what, &fit(offset, scale)?, base, offset, scale)?;
                }
                match fit(0.0, 1e160) {
                    Err(Error::Overflow { .. }) => Ok(()),
                    huge => {
                        let mean = mapped(huge?.mean(), |mean| mean / 1e160);
                        at_most("a huge mean", self.distance(&mean, base.answer.mean()), 1e-4)
                    }
                }
            }
            HardInput::NoiseFree => {
                let x = |i: usize, j: usize| (i as f64 * (2.0 + j as f64).sqrt()).fract();
                let y: Vec<_> = (1..61).map(|i| 2.0 * x(i, 0) - x(i, 1)).collect();
                let queries = self.table(0..2, 2, |i, j| [[0.25, 0.5], [0.6, 0.1]][i][j]);
                let p = self.fit(self.table(1..61, 2, x), &y)?.predict(queries)?;
                at_most("the mean", self.distance(p.mean(), &[0.0, 1.1]), 0.01)
            }
            HardInput::ManyColumns => {
                let primes: Vec<_> = (2..542).filter(|&n| (2..n).all(|k| n % k != 0)).collect();
                let x = |i: usize, j: usize| ((i * i) as f64 * f64::from(primes[j]).sqrt()).fract();
                let y: Vec<_> = (1..221).map(|i| (3.0 * x(i, 0)).sin() + x(i, 1)).collect();
                let model = self.fit(self.table(1..121, 100, x), &y[..120])?;
                let p = model.predict(self.table(121..221, 100, x))?;
                let points = p.mean().chunks(p.mean().len() / 100).zip(&y[120..]);
                let squares: f64 = points.map(|(mean, &y)| self.distance(mean, &[y]).powi(2)).sum();
                at_most("the root mean square", (squares / 100.0).sqrt(), 0.05)
            }
            HardInput::LongQuery => {
                let many = self.column(&grid(1_000_000));
                base.model.predict(many.subrows(0, 200_000))?;
                match base.model.posterior(many).and_then(|joint| joint.covariance()) {
                    Err(Error::TooLarge { .. }) => Ok(()),
                    other => other.map(|_| Err("a covariance of 8 TB was allocated".into()))?,
                }
            }
            HardInput::OtherRowsInQuery => {
                let crowd = self.column(&[&QUERIES[..], &[1e9], &grid(50)].concat());
                let (together, m) = (base.model.predict(&crowd)?, base.answer.mean().len() / 3);
                (0..3).try_for_each(|i| {
                    let alone = base.model.predict(crowd.subrows(i, 1))?;
                    let (mean, variance) = (together.mean(), together.variance());
                    let got = [&mean[i * m..][..m], &variance[i * m..][..m]].concat();
                    let want = [alone.mean(), alone.variance()].concat();
                    at_most("a point in a crowd", self.distance(&got, &want), 1e-12)
                })
            }
            HardInput::SinglePrecision => {
                let [u, y] = [u, y].map(|values| mapped(&values, |value| f64::from(value as f32)));
                self.same("rounding", &self.fit_and_predict(&u, &y, &QUERIES)?, base, 0.0, 1.0)
            }
            HardInput::Repeatable => {
                require(self.fit_and_predict(&u, &y, &QUERIES)? == base.answer, "two fits differ")
            }
            HardInput::RowOrder => {
                let y: Vec<_> = y.into_iter().rev().collect();
                let model = self.fit(self.column(&u).reverse_rows().to_owned(), &y)?;
                self.same("reversed rows", &model.predict(self.column(&QUERIES))?, base, 0.0, 1.0)
            }
            HardInput::Malformed => {
                let none = self.fit(self.column(&[]), &[]);
                require(matches!(none, Err(Error::Empty { .. })), "no rows are not `Empty`")?;
                let wide = base.model.predict(self.table(0..1, 3, |_, _| 0.5));
                require(matches!(wide, Err(Error::Size { .. })), "a wrong width is not `Size`")?;
                [f64::NAN, f64::INFINITY].iter().try_for_each(|bad| {
                    let named = matches!(
                        base.model.predict(self.column(&[0.25, *bad])),
                        Err(Error::NotFinite { row: 1, value, .. }) if value.is_nan() == bad.is_nan()
                    );
                    require(named, "a query that is not finite is not named")
                })
            }
        }
    }
}
