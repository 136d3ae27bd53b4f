//! What every engine's marginals share: cutting a long query into threads' parts and those into
//! blocks, and the way back to the user's scale.

use faer::MatRef;
use gp_core::linalg::{Cholesky, check_memory};
use gp_core::transform::{OutcomeMap, OutcomeTransforms};
use gp_core::{Result, threads};

use super::Prediction;

/// A checked query, and the shape of its answer.
#[derive(Clone, Copy)]
pub(crate) struct Stream<'a> {
    pub(crate) x: MatRef<'a, f64>,
    /// Noise variances on the user's scale, with a row a point and a column for each of the model's
    /// outputs.
    pub(crate) given: Option<MatRef<'a, f64>>,
    /// The points that the input transforms make of each row.
    pub(crate) copies: usize,
    /// The entries of each point.
    pub(crate) outputs: usize,
    /// Whether every outcome map is affine, so that noise leaves the mean as it is.
    pub(crate) is_affine: bool,
}

/// Some rows of a query with their entries in the answer. An engine writes those on the transformed
/// scale, and then undoes its outcome transforms.
pub(crate) struct Part<'a> {
    pub(crate) query: Stream<'a>,
    pub(crate) mean: &'a mut [f64],
    pub(crate) variance: &'a mut [f64],
    /// The noise variance, which becomes the noisy variance.
    pub(crate) noise: &'a mut [f64],
    /// Empty if it is the mean.
    noisy_mean: &'a mut [f64],
}

/// Writes a thread's part. Its errors count rows from the first of that part.
pub(crate) type Fill<'a> = &'a (dyn Fn(Part<'_>) -> Result<()> + Sync);

impl<'a> Stream<'a> {
    /// The answer, where one point takes `flops` operations.
    pub(crate) fn predict(self, flops: f64, fill: Fill<'_>) -> Result<Prediction> {
        let [mean, variance, noisy_variance, noisy_mean] = self.run(flops, fill)?;
        Prediction::new(self.outputs, mean, variance, noisy_variance)?.with_noisy_mean(noisy_mean)
    }

    /// The unchecked columns of [`Self::predict`], in the order of a [`Part`].
    pub(crate) fn run(self, flops: f64, fill: Fill<'_>) -> Result<[Vec<f64>; 4]> {
        let points = self.x.nrows() as u128 * self.copies as u128;
        let entries = points * self.outputs as u128;
        check_memory::<f64>("the prediction", 4 * entries, "ask for fewer points or outputs")?;
        let lengths = [entries, entries, entries, if self.is_affine { 0 } else { entries }];
        let mut columns = lengths.map(|len| vec![0.0; len as usize]);

        let share = self.x.nrows().div_ceil(threads::for_work(points as f64 * flops));
        let share = share.max(1).next_multiple_of(Cholesky::<f64>::ROW_MULTIPLE);
        let parts = self.cut(share, columns.each_mut().map(Vec::as_mut_slice));
        let fill = |(first, part)| fill(part).map_err(|error| error.in_rows_of("x", first));
        threads::map(parts, fill).into_iter().collect::<Result<()>>().map(|()| columns)
    }

    /// Parts of `rows` rows, each with the index of its first.
    fn cut(
        self,
        rows: usize,
        columns: [&'a mut [f64]; 4],
    ) -> impl Iterator<Item = (usize, Part<'a>)> {
        let mut chunks = columns.map(|column| column.chunks_mut(rows * self.copies * self.outputs));
        (0..self.x.nrows()).step_by(rows).map(move |first| {
            let len = rows.min(self.x.nrows() - first);
            let given = self.given.map(|all| all.subrows(first * self.copies, len * self.copies));
            let query = Self { x: self.x.subrows(first, len), given, ..self };
            let [mean, variance, noise, noisy_mean] =
                chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default());
            (first, Part { query, mean, variance, noise, noisy_mean })
        })
    }
}

impl Part<'_> {
    /// Gives `fill` so many `rows` at a time, which lets it reuse buffers of a fixed size.
    pub(crate) fn in_blocks(
        self,
        rows: usize,
        fill: &mut dyn FnMut(Part<'_>) -> Result<()>,
    ) -> Result<()> {
        let columns = [self.mean, self.variance, self.noise, self.noisy_mean];
        let fill = |(first, block)| fill(block).map_err(|error| error.in_rows_of("x", first));
        self.query.cut(rows, columns).try_for_each(fill)
    }

    /// Takes entry `i`, which belongs to the model's `output`, through its `map`.
    #[inline]
    pub(crate) fn undo(&mut self, i: usize, output: usize, map: &OutcomeMap) {
        let (mean, variance) = (self.mean[i], self.variance[i]);
        let noise = match self.query.given {
            Some(given) => map.transform_noise(given[(i / self.query.outputs, output)], mean).0,
            None => self.noise[i],
        };
        let (latent, noisy) = (map.moments(mean, variance), map.moments(mean, variance + noise));
        (self.mean[i], self.variance[i], self.noise[i]) =
            (latent.mean, latent.variance, noisy.variance);
        if let Some(slot) = self.noisy_mean.get_mut(i) {
            *slot = noisy.mean;
        }
    }

    /// Whether [`Self::undo_affine`] will do.
    pub(crate) fn is_plain(&self) -> bool {
        self.query.is_affine && self.query.given.is_none()
    }

    /// [`Self::undo`] for `y = shift + scale · z`.
    #[inline(always)]
    pub(crate) fn undo_affine(&mut self, i: usize, (shift, scale): (f64, f64)) {
        self.noise[i] = scale * (self.variance[i] + self.noise[i]) * scale;
        self.variance[i] = scale * self.variance[i] * scale;
        self.mean[i] = shift + scale * self.mean[i];
    }

    /// Undoes the model's `output`, which has this `place` among the entries of each point.
    pub(crate) fn undo_output(
        &mut self,
        outcome: &OutcomeTransforms,
        output: usize,
        place: usize,
    ) -> Result<()> {
        let Stream { x, copies, outputs, .. } = self.query;
        let entries = (place..self.mean.len()).step_by(outputs);
        if let Some(affine) = outcome.affine(output).filter(|_| self.is_plain()) {
            entries.for_each(|i| self.undo_affine(i, affine));
            return Ok(());
        }
        for (point, i) in entries.enumerate() {
            let map = outcome.map(output, x.row(point / copies));
            self.undo(i, output, &map.map_err(|error| error.in_rows_of("x", point / copies))?);
        }
        Ok(())
    }
}

/// The prior variance less the explained part, kept from going negative; NaN stays NaN.
#[inline]
pub(crate) fn remaining(prior: f64, explained: f64) -> f64 {
    if explained > prior { 0.0 } else { prior - explained }
}
