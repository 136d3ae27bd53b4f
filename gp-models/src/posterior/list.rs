use faer::{Mat, MatRef};
use gp_core::{Error, Result};

use super::{Distribution, Gaussian, Posterior, check_covariance_fits, not_gaussian};

/// Independent posteriors at the same points, with their outputs side by side.
///
/// A base sample has one number for each ensemble, then those of the members that take one an
/// entry, point-major over all their outputs, and last those of each structured member.
#[derive(Clone)]
pub struct List<'m> {
    pub(super) members: Vec<Posterior<'m>>,
    /// For each member, the place of each of its outputs among the list's.
    pub(super) places: Vec<Vec<usize>>,
}

impl<'m> Posterior<'m> {
    /// Joins the outputs of independent `members`. A single member is returned as it is. Among
    /// mixtures of one size, the result is a mixture in which the other members are repeated.
    pub fn list(members: Vec<Self>) -> Result<Self> {
        let mut next = 0..;
        let places =
            members.iter().map(|member| next.by_ref().take(member.outputs()).collect()).collect();
        Self::arranged(members, places)
    }

    /// [`Self::list`], with the given places, which ascend, for the outputs of each member.
    pub(crate) fn arranged(mut members: Vec<Self>, places: Vec<Vec<usize>>) -> Result<Self> {
        let points = members.first().ok_or(Error::Empty { argument: "members" })?.points();
        members.iter().try_for_each(|member| {
            Error::check_size("members", "points", points, member.points())
        })?;
        if members.len() == 1 {
            return Ok(members.remove(0));
        }
        let size = |member: &Self| match member {
            Self::Mixture(mixture) => Some(mixture.members.len()),
            _ => None,
        };
        let mut sizes = members.iter().filter_map(size);
        let Some(common) = sizes.next().filter(|&first| sizes.all(|size| size == first)) else {
            return Ok(Self::List(List { members, places }));
        };
        let component = |k: usize| {
            let pick = |member: &Self| match member {
                Self::Mixture(mixture) => mixture.members[k].clone(),
                _ => member.clone(),
            };
            Self::arranged(members.iter().map(pick).collect(), places.clone())
        };
        Self::mixture((0..common).map(component).collect::<Result<_>>()?)
    }
}

impl<'m> List<'m> {
    /// The members.
    pub fn members(&self) -> &[Posterior<'m>] {
        &self.members
    }

    pub(super) fn detach(self) -> List<'static> {
        List {
            members: self.members.into_iter().map(Posterior::detach).collect(),
            places: self.places,
        }
    }

    pub(super) fn scalarize(&self, weights: &[f64], offset: f64) -> Result<Gaussian<'m>> {
        check_covariance_fits(self.shape().0)?;
        let mut sum = None::<Gaussian<'m>>;
        for (member, places) in self.members.iter().zip(&self.places) {
            let own: Vec<_> = places.iter().map(|&place| weights[place]).collect();
            let term = match member.scalarize(&own, if sum.is_none() { offset } else { 0.0 })? {
                Posterior::Gaussian(term) => term,
                Posterior::Ensemble(ensemble) if ensemble.weights().len() == 1 => {
                    let (mean, points) = (ensemble.mean(), self.shape().0);
                    Gaussian::new(1, mean, Mat::zeros(points, points))?.with_tape(
                        move |by_mean, _, by_x| ensemble.pull_back_moments(by_mean, None, by_x),
                    )
                }
                _ => return Err(not_gaussian()),
            };
            sum = Some(match sum {
                Some(sum) => sum.plus(term)?,
                None => term,
            });
        }
        sum.ok_or_else(not_gaussian)
    }

    pub(super) fn select(self, outputs: &[usize]) -> Result<Posterior<'m>> {
        let (mut members, mut places) = (Vec::new(), Vec::new());
        for (member, own) in self.members.into_iter().zip(self.places) {
            let find = |(place, output)| Some((own.iter().position(|own| own == output)?, place));
            let (kept, new_places): (Vec<_>, Vec<_>) =
                outputs.iter().enumerate().filter_map(find).unzip();
            if !kept.is_empty() {
                members.push(member.select(&kept)?);
                places.push(new_places);
            }
        }
        Posterior::arranged(members, places)
    }

    /// Each member with the list's entry for each of its own.
    fn parts(&self) -> impl Iterator<Item = (&dyn Distribution, Vec<usize>)> {
        let (points, outputs) = self.shape();
        self.members.iter().zip(&self.places).map(move |(member, places)| {
            let entries =
                (0..points).flat_map(|i| places.iter().map(move |place| i * outputs + place));
            (member.inner(), entries.collect())
        })
    }

    fn scatter<V: Clone + Default>(
        &self,
        of: impl Fn(&dyn Distribution, &[usize]) -> Vec<V>,
    ) -> Vec<V> {
        let mut all = vec![V::default(); self.shape().0 * self.shape().1];
        for (member, entries) in self.parts() {
            of(member, &entries)
                .into_iter()
                .zip(entries)
                .for_each(|(value, entry)| all[entry] = value);
        }
        all
    }

    /// Each member with its entries and its own base samples.
    fn sampled_parts(
        &self,
        base: MatRef<'_, f64>,
    ) -> impl Iterator<Item = (&dyn Distribution, Vec<usize>, Mat<f64>)> {
        // Each column of each member's own, under the key by which the list's are sorted.
        let mut keys = Vec::with_capacity(base.ncols());
        for (member, (_, entries)) in self.members.iter().zip(self.parts()) {
            for j in 0..member.base_count() {
                keys.push(match member {
                    Posterior::Ensemble(_) => (0, 0, keys.len()),
                    _ if member.base_count() == entries.len() => (1, entries[j], keys.len()),
                    _ => (2, 0, keys.len()),
                });
            }
        }
        keys.sort_unstable();
        let mut columns = vec![0; keys.len()];
        keys.iter().enumerate().for_each(|(column, &(.., own))| columns[own] = column);
        self.parts().scan(0, move |first, (member, entries)| {
            let own = Mat::from_fn(base.nrows(), member.base_count(), |s, j| {
                base[(s, columns[*first + j])]
            });
            *first += member.base_count();
            Some((member, entries, own))
        })
    }
}

impl Distribution for List<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.members[0].points(), self.places.iter().map(Vec::len).sum())
    }

    fn mean(&self) -> Vec<f64> {
        self.scatter(|member, _| member.mean())
    }

    fn variance(&self) -> Vec<f64> {
        self.scatter(|member, _| member.variance())
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        let len = self.shape().0 * self.shape().1;
        self.parts().try_fold(Mat::zeros(len, len), |mut all, (member, entries)| {
            let own = member.covariance()?;
            for (j, &column) in entries.iter().enumerate() {
                entries
                    .iter()
                    .zip(own.col_as_slice(j))
                    .for_each(|(&row, &value)| all[(row, column)] = value);
            }
            Ok(all)
        })
    }

    fn quantile(&self, level: f64) -> Vec<f64> {
        self.scatter(|member, _| member.quantile(level))
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        self.scatter(|member, entries| member.cdf_and_density(&gather(values, entries)))
    }

    fn base_count(&self) -> usize {
        self.members.iter().map(Posterior::base_count).sum()
    }

    /// The least number that holds each member's draws equally often.
    fn draws_per_base(&self) -> usize {
        self.members.iter().map(Posterior::draws_per_base).fold(1, least_common_multiple)
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut all =
            Mat::zeros(base.nrows() * self.draws_per_base(), self.shape().0 * self.shape().1);
        for (member, entries, base) in self.sampled_parts(base) {
            let own = member.samples(base.as_ref())?;
            for (j, &entry) in entries.iter().enumerate() {
                all.col_as_slice_mut(entry)
                    .iter_mut()
                    .zip(own.col_as_slice(j).iter().cycle())
                    .for_each(|(out, value)| *out = *value);
            }
        }
        Ok(all)
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        self.parts().try_for_each(|(member, entries)| {
            let len = entries.len();
            let own = by_covariance
                .map(|all| Mat::from_fn(len, len, |i, j| all[(entries[i], entries[j])]));
            member.pull_back_moments(
                &gather(by_mean, &entries),
                own.as_ref().map(Mat::as_ref),
                by_x,
            )
        })
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        self.sampled_parts(base).try_for_each(|(member, entries, base)| {
            let rows = base.nrows() * member.draws_per_base();
            let repeats = |s, j: usize| {
                (s..weights.nrows()).step_by(rows).map(|s| weights[(s, entries[j])]).sum()
            };
            member.pull_back_samples(
                base.as_ref(),
                Mat::from_fn(rows, entries.len(), repeats).as_ref(),
                by_x,
            )
        })
    }
}

/// Of two positive numbers.
pub(crate) fn least_common_multiple(a: usize, b: usize) -> usize {
    let (mut divisor, mut rest) = (a, b);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

fn gather(values: &[f64], entries: &[usize]) -> Vec<f64> {
    entries.iter().map(|&entry| values[entry]).collect()
}
