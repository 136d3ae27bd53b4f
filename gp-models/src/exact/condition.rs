//! Adding and removing rows by updating the factor.

use faer::MatRef;
use gp_core::covariance::Workspace;
use gp_core::kernel::Kernel;
use gp_core::likelihood::{Likelihood, Observed};
use gp_core::linalg::Cholesky;
use gp_core::mean::Mean;
use gp_core::rows::check_indices;
use gp_core::transform::Phase;
use gp_core::{Error, Real, Result};

use super::{Data, Gp, Solution};
use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{Condition, Observations, Query};
use crate::posterior::Posterior;

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Condition for Gp<K, M, L, T> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        if new.len() == 0 {
            return Ok(());
        }
        new.require_shape(self.params.input.input_width(), 1)?;
        match (self.observations().y_var(), new.y_var()) {
            (Some(_), None) => {
                Err(Error::option("y_var", "a model with known noise needs the new variances"))
            }
            (None, Some(_)) => {
                Err(Error::option("y_var", "this model infers its noise and takes no variances"))
            }
            _ => super::check_fits::<T>(self.data.len() + new.len()),
        }?;
        let (new, workspace) =
            (Data::new(new, &self.params.input, &self.outcome)?, &mut Workspace::default());
        let projection = self.project(self.covariance.points(new.inputs(), "x")?, workspace);
        let mut added = Solution::default();
        added.describe_rows(
            &self.params,
            &self.covariance,
            &projection.points,
            &new,
            self.data.len(),
            workspace,
        )?;

        let (schur, _) = self.latent_covariance(&projection, workspace);
        let mut corner = Cholesky::default();
        let extended = corner.factor(new.len(), |mut l| {
            l.copy_from_triangular_lower(&schur);
            added
                .noise
                .iter()
                .enumerate()
                .for_each(|(i, noise)| l[(i, i)] += T::of(noise + self.solution.jitter));
        });
        if !extended {
            // The joined covariance needs more jitter, which must be the same for all rows.
            let mut joined = Self { factor: Cholesky::default(), ..self.clone() };
            joined.data.append(&new);
            joined.solve(workspace)?;
            *self = joined;
            return Ok(());
        }
        // Solving the corner alone finds an overflow before anything has changed.
        let mut surprise = added.clone();
        for (j, residual) in surprise.residual.iter_mut().enumerate() {
            *residual -= T::dot(projection.whitened.col_as_slice(j), &self.solution.whitened);
        }
        surprise.substitute(&corner)?;

        self.factor.append(projection.whitened.transpose(), &corner);
        self.data.append(&new);
        self.solution.append(added, &surprise.whitened, &self.factor);
        self.covariance.prepare(self.data.inputs(), &mut self.points)
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        let mut model = Self {
            params: self.params.clone(),
            outcome: self.outcome.clone(),
            data: self.data.clone(),
            covariance: self.covariance.clone(),
            points: self.points.clone(),
            factor: self.factor.copy_with_room(new.len().min(self.data.len())),
            solution: self.solution.clone(),
            report: self.report.clone(),
        };
        model.absorb(new)?;
        Ok(model)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Fantasize for Gp<K, M, L, T> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        let Some(mut rows) = fantasy.rows()? else { return Ok(()) };
        let known = self.observations().y_var().is_some();
        if known {
            // Conditioning adds any inferred noise to the known, and the fantasy's includes it.
            let (ones, mut with_ones) = (vec![1.0; self.data.len()], [0.0]);
            let training = Observed { known: Some(&ones), ..self.data.observed(&[]) };
            self.params.likelihood.predict(training, training.x.rows(0, 1), &mut with_ones)?;
            for (i, map) in self.outcome.maps(rows.x.as_ref())?.iter().enumerate() {
                let slope = map.forward(rows.y[(i, 0)]).map_or(1.0, |(_, slope)| slope);
                let inferred = (with_ones[0] - 1.0) / slope / slope;
                rows.y_var[(i, 0)] = (rows.y_var[(i, 0)] - inferred).max(0.0);
            }
        }
        self.absorb(&rows.observations(known)?)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let tables = [(new, Phase::Fantasy), (x, Phase::Prediction)];
        let (latent, maps) =
            self.latent_joint_of(&tables[..1 + usize::from(x.nrows() > 0)], query)?;
        latent.undo(maps)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Removes observation `row` in `O(n²)`, with the parameters and transforms frozen. Later rows
    /// move up by one. The last row cannot be removed.
    pub fn forget(&mut self, row: usize) -> Result<()> {
        check_indices("row", &[row], self.data.len())?;
        if self.data.len() == 1 {
            return Err(Error::option("row", "a model keeps at least one observation"));
        }
        self.factor.remove(row);
        self.data.remove(row);
        self.params.likelihood.remove(row);
        let Solution { residual, noise, diagonal, .. } = &mut self.solution;
        [residual, noise, diagonal]
            .into_iter()
            .filter(|rows| !rows.is_empty())
            .for_each(|rows| _ = rows.remove(row));
        self.solution.substitute(&self.factor)?;
        self.covariance.prepare(self.data.inputs(), &mut self.points)
    }
}

impl<T: Real> Solution<T> {
    /// Takes in the `added` rows, whose part of the whitened residual is already known.
    fn append(&mut self, added: Self, whitened: &[T], factor: &Cholesky<T>) {
        self.whitened.truncate(self.residual.len());
        self.whitened.extend(whitened);
        self.residual.extend(added.residual);
        self.noise.extend(added.noise);
        self.diagonal.extend(added.diagonal);
        self.alpha.clone_from(&self.whitened);
        factor.solve_upper(&mut self.alpha);
    }
}
