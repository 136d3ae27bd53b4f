//! The posteriors and gradients of a list.

use faer::MatRef;
use gp_core::{Error, Result};

use super::{ModelList, each};
use crate::model::{
    Differentiable, Marginal, Model, ObservationNoise, Prediction, Predictor, Query,
};
use crate::posterior::Posterior;

impl<M: Model> ModelList<M> {
    /// Puts `query` to each member that has a chosen output. Returns their answers, and for each
    /// chosen output the answer that holds it and its place there.
    ///
    /// Members are asked for all their outputs, since some read a subset as task values.
    fn ask<'m, A: Send>(
        &'m self,
        points: usize,
        query: &Query,
        answer: impl Fn(&'m M, &Query) -> Result<A> + Send + Sync,
    ) -> Result<(Vec<A>, Vec<Place>)> {
        let given = match &query.noise {
            ObservationNoise::Given(all) => query.given_noise(all.nrows(), self.total_outputs())?,
            _ => None,
        };
        let (mut asked, mut places) = (Vec::new(), Vec::new());
        let mut answer_of = vec![None; self.members().len()];
        for output in query.chosen(self.total_outputs())? {
            let (member, output) = self.locate(output);
            let answer = *answer_of[member].get_or_insert_with(|| {
                asked.push(member);
                asked.len() - 1
            });
            places.push(Place { answer, output, outputs: self.outputs_of(member).len() });
        }
        let answers = each(asked.into_iter(), points, |member| {
            let own = self.outputs_of(member);
            let noise = match given {
                Some(all) => ObservationNoise::Given(all.subcols(own.start, own.len()).to_owned()),
                None => query.noise.clone(),
            };
            answer(&self.members()[member], &Query { outputs: None, noise })
        })?;
        Ok((answers, places))
    }
}

/// Where a chosen output is: in which answer, and which of that answer's `outputs`.
struct Place {
    answer: usize,
    output: usize,
    outputs: usize,
}

impl<M: Model> Model for ModelList<M> {
    fn input_width(&self) -> usize {
        self.members()[0].input_width()
    }

    fn output_count(&self) -> usize {
        self.total_outputs()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let (answers, places) = self.ask(x.nrows(), query, |one, query| one.marginals(x, query))?;
        let (points, width) = (answers[0].points(), places.len());
        let mut moments = [(); 4].map(|()| vec![0.0; points * width]);
        for (column, place) in places.iter().enumerate() {
            let own = &answers[place.answer];
            Error::check_size("members", "points", points, own.points())?;
            Error::check_size("members", "outputs", place.outputs, own.outputs())?;
            let parts = [own.mean(), own.variance(), own.noisy_variance(), own.noisy_mean()];
            for (all, own) in moments.iter_mut().zip(parts) {
                let rows = all.chunks_exact_mut(width).zip(own.chunks_exact(place.outputs));
                rows.for_each(|(all, own)| all[column] = own[place.output]);
            }
        }
        let [mean, variance, noisy_variance, noisy_mean] = moments;
        Prediction::new(width, mean, variance, noisy_variance)?.with_noisy_mean(noisy_mean)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let (answers, places) = self.ask(x.nrows(), query, |one, query| one.joint(x, query))?;
        let starts =
            answers.iter().scan(0, |end, own| Some(std::mem::replace(end, *end + own.outputs())));
        let starts: Vec<_> = starts.collect();
        let column = |place: &Place| {
            let found = answers[place.answer].outputs();
            Error::check_size("members", "outputs", place.outputs, found)?;
            Ok(starts[place.answer] + place.output)
        };
        let columns = places.iter().map(column).collect::<Result<Vec<_>>>()?;
        Posterior::list(answers)?.select(&columns)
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
        let count = self.list.total_outputs();
        if output >= count {
            return Err(Error::option("output", format!("{output} is out of range for {count}")));
        }
        let (member, own) = self.list.locate(output);
        if self.list.outputs_of(member).len() > 1 {
            self.members[member].select_output(own)?;
        }
        self.current = member;
        Ok(())
    }
}
