//! Paths that are planes.

use std::ops::Range;
use std::sync::Arc;

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::Result;
use gp_core::linalg::{Routines, check_memory};
use gp_core::random::{Rng, seeded};

use super::{PathOptions, Paths};
use crate::deterministic::{Evaluator, Function, Shape, Smooth};

struct Planes {
    /// A column a path.
    slopes: Mat<f64>,
    intercepts: Vec<f64>,
}

impl Paths {
    /// Planes over `width` columns. `draw` writes the slopes of one and returns its intercept.
    pub(crate) fn linear(
        width: usize,
        options: &PathOptions,
        draw: &mut dyn FnMut(&mut [f64], &mut Rng) -> f64,
    ) -> Result<Self> {
        let (count, rng) = (options.checked_count()?, &mut seeded(options.seed));
        check_memory::<f64>("the paths", count as u128 * (width as u128 + 8), "draw fewer paths")?;
        let mut slopes = Mat::zeros(width, count);
        let intercepts = (0..count).map(|s| draw(slopes.col_as_slice_mut(s), rng)).collect();
        Self::new(Arc::new(Planes { slopes, intercepts }))
    }
}

impl Function for Planes {
    fn shape(&self) -> Shape {
        Shape { inputs: self.slopes.nrows(), outputs: 1, members: self.slopes.ncols() }
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        let slopes = self.slopes.subcols(members.start, members.len());
        let mut values =
            Mat::from_fn(x.nrows(), members.len(), |_, s| self.intercepts[members.start + s]);
        f64::matmul(values.as_mut(), Accum::Add, x, slopes, 1.0);
        Ok(values)
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let by_x = MatMut::from_column_major_slice_mut(by_x, x.ncols(), x.nrows());
        let slopes = self.slopes.subcols(members.start, members.len());
        f64::matmul(by_x, Accum::Add, slopes, weights.transpose(), 1.0);
        Ok(())
    }
}

impl Smooth for Planes {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(self)
    }
}

impl Evaluator for &Planes {
    fn evaluate(
        &mut self,
        x: &[f64],
        _: usize,
        first_member: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        for (s, value) in (first_member..).zip(values) {
            *value = self.intercepts[s] + f64::dot(self.slopes.col_as_slice(s), x);
        }
        for (s, gradient) in (first_member..).zip(gradients.chunks_mut(x.len())) {
            gradient.copy_from_slice(self.slopes.col_as_slice(s));
        }
        Ok(())
    }
}
