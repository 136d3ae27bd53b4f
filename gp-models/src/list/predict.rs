//! The posteriors and gradients of a list.

use faer::MatRef;
use gp_core::rows::check_indices;
use gp_core::{Error, Result};

use super::{ModelList, each};
use crate::model::{
    Differentiable, Marginal, Model, ObservationNoise, Prediction, Predictor, Query,
};
use crate::posterior::Posterior;

impl<M: Model> ModelList<M> {
    /// Puts its share of `query`, about this many `points`, to each member that has a chosen output.
    pub(crate) fn ask<'m, A: Send>(
        &'m self,
        points: usize,
        query: &Query,
        answer: impl Fn(&'m M, &Query) -> Result<A> + Send + Sync,
    ) -> Result<(Vec<A>, Layout)> {
        let (shares, layout) = share_out(self.starts(), query)?;
        let answers = each(shares.into_iter(), points, |(member, query)| {
            answer(&self.members()[member], &query)
        })?;
        Ok((answers, layout))
    }
}

/// For each answer of a list's members, the places of its outputs among the chosen ones.
pub(crate) struct Layout(Vec<Vec<usize>>);

/// The query of each member that has a chosen output, among those whose outputs begin at `starts`.
fn share_out(starts: &[usize], query: &Query) -> Result<(Vec<(usize, Query)>, Layout)> {
    let total = starts[starts.len() - 1];
    let given = match &query.noise {
        ObservationNoise::Given(all) => query.given_noise(all.nrows(), total)?,
        _ => None,
    };
    let mut chosen: Vec<_> = query.chosen(total)?.into_iter().zip(0_usize..).collect();
    chosen.sort_unstable();
    let (mut shares, mut places) = (Vec::new(), Vec::new());
    let member_of = |output: usize| starts.partition_point(|&start| start <= output) - 1;
    for own in chosen.chunk_by_mut(|a, b| member_of(a.0) == member_of(b.0)) {
        own.sort_unstable_by_key(|&(_, place)| place);
        let member = member_of(own[0].0);
        let (first, count) = (starts[member], starts[member + 1] - starts[member]);
        let outputs: Vec<_> = own.iter().map(|(output, _)| (output - first) as isize).collect();
        let outputs = (outputs.len() < count || !outputs.is_sorted()).then_some(outputs);
        let noise = match given {
            Some(all) => ObservationNoise::Given(all.subcols(first, count).to_owned()),
            None => query.noise.clone(),
        };
        shares.push((member, Query { outputs, noise }));
        places.push(own.iter().map(|&(_, place)| place).collect());
    }
    Ok((shares, Layout(places)))
}

impl Layout {
    /// The members' posteriors as one.
    pub(crate) fn join<'m>(&self, answers: Vec<Posterior<'m>>) -> Result<Posterior<'m>> {
        for (own, places) in answers.iter().zip(&self.0) {
            Error::check_size("members", "outputs", places.len(), own.outputs())?;
        }
        Posterior::arranged(answers, self.0.clone())
    }

    /// The members' marginals as one prediction.
    fn interleave(&self, answers: &[Prediction]) -> Result<Prediction> {
        let (points, width) = (answers[0].points(), self.0.iter().map(Vec::len).sum());
        let mut moments = [(); 4].map(|()| vec![0.0; points * width]);
        for (own, places) in answers.iter().zip(&self.0) {
            Error::check_size("members", "points", points, own.points())?;
            Error::check_size("members", "outputs", places.len(), own.outputs())?;
            let parts = [own.mean(), own.variance(), own.noisy_variance(), own.noisy_mean()];
            for (all, own) in moments.iter_mut().zip(parts) {
                for (all, own) in all.chunks_exact_mut(width).zip(own.chunks_exact(places.len())) {
                    places.iter().zip(own).for_each(|(&place, &value)| all[place] = value);
                }
            }
        }
        let [mean, variance, noisy_variance, noisy_mean] = moments;
        Prediction::new(width, mean, variance, noisy_variance)?.with_noisy_mean(noisy_mean)
    }
}

impl<M: Model> Model for ModelList<M> {
    fn input_width(&self) -> usize {
        self.members()[0].input_width()
    }

    fn output_count(&self) -> usize {
        self.total_outputs()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let (answers, layout) = self.ask(x.nrows(), query, |one, query| one.marginals(x, query))?;
        layout.interleave(&answers)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let (answers, layout) = self.ask(x.nrows(), query, |one, query| one.joint(x, query))?;
        layout.join(answers)
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        let points = sets.iter().map(|x| x.nrows()).sum();
        let (answers, layout) = self.ask(points, query, |one, query| one.joints(sets, query))?;
        let mut answers: Vec<_> = answers.into_iter().map(Vec::into_iter).collect();
        let join = |_| layout.join(answers.iter_mut().filter_map(Iterator::next).collect());
        sets.iter().map(join).collect()
    }
}

/// The [`Predictor`] of a [`ModelList`]: that of the member which has the selected output.
pub struct ListPredictor<'m, M: Differentiable + 'm> {
    list: &'m ModelList<M>,
    members: Vec<M::Predictor<'m>>,
    current: usize,
}

impl<M: Differentiable> Differentiable for ModelList<M> {
    type Predictor<'m>
        = ListPredictor<'m, M>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let members = self.members().iter().map(M::predictor).collect();
        ListPredictor { list: self, members, current: 0 }
    }
}

impl<M: Differentiable> Predictor for ListPredictor<'_, M> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.members[self.current].at(x)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        self.members[self.current].with_gradients(x, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], self.list.total_outputs())?;
        let (member, own) = self.list.locate(output);
        if self.list.outputs_of(member).len() > 1 {
            self.members[member].select_output(own)?;
        }
        self.current = member;
        Ok(())
    }
}
