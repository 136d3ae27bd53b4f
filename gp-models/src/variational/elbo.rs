use faer::MatRef;
use gp_core::fit::Evidence;
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::params::{Named, Param, ParamVec, Params};
use gp_core::rows::check_indices;
use gp_core::{Error, Result};

use super::bound::Engine;
use super::data::Data;
use super::sweep::{Problem, Site};
use super::{Hyperparameters, Outputs, Response, VariationalGp, Whitened};
use crate::model::Observations;

/// One output's `q` as parameters.
#[derive(Clone, Debug, Params)]
#[params(transparent)]
pub struct Distribution {
    /// `w`.
    pub variational_mean: ParamVec,
    /// The `M` rows of `S`, whose entries above the diagonal are ignored; under mean field, its
    /// diagonal.
    pub variational_chol: ParamVec,
}

/// The parameters of an [`Elbo`].
#[derive(Clone, Debug, Params)]
#[params(transparent)]
pub struct ElboParameters<K, M, L> {
    /// All but `q`.
    #[param(flatten)]
    pub model: Hyperparameters<K, M, L>,
    /// Each output's `q`.
    #[param(flatten)]
    pub q: Outputs<Distribution>,
}

/// The evidence lower bound as a function of all parameters, `q` included, on all its rows or on a
/// minibatch. It is for the caller's own optimiser: the library's fits move `q` by natural
/// gradients, which is far faster.
pub struct Elbo<K: Kernel, M, L> {
    params: ElboParameters<K, M, L>,
    model: VariationalGp<K, M, L>,
    data: Data,
    batch: Option<Data>,
    sites: Vec<Site>,
    engine: Engine<K>,
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// The bound on `data`, starting at the current parameters and `q`.
    pub fn elbo(&self, data: &Observations<'_>) -> Result<Elbo<K, M, L>> {
        let (params, model, data) = (self.all_params(), self.clone(), self.keep(data)?);
        Ok(Elbo { params, model, data, batch: None, sites: Vec::new(), engine: Engine::new() })
    }

    pub(super) fn all_params(&self) -> ElboParameters<K, M, L> {
        let q = Outputs(self.q.iter().map(Distribution::of).collect());
        ElboParameters { model: self.params.clone(), q }
    }
}

impl Distribution {
    fn of(q: &Whitened) -> Self {
        let root: Vec<f64> = match q.mean_field {
            true => q.root.diagonal().column_vector().iter().copied().collect(),
            false => q.root.row_iter().flat_map(|row| row.iter().copied()).collect(),
        };
        Self { variational_mean: Param::real(q.mean.clone()), variational_chol: Param::real(root) }
    }

    /// The distribution, which must have the size and the form of `like`.
    pub(super) fn read(&self, like: &Whitened) -> Result<Whitened> {
        let (order, mean_field) = (like.mean.len(), like.mean_field);
        let (mean, root) = (self.variational_mean.values(), self.variational_chol.values());
        Error::check_size("variational_mean", "entries", order, mean.len())?;
        let rows = if mean_field { 1 } else { order };
        Error::check_size("variational_chol", "entries", rows * order, root.len())?;
        let root = MatRef::from_row_major_slice(root, rows, order);
        let root = if mean_field { MatRef::from_repeated_row(root.row(0), order) } else { root };
        Whitened::new(mean.to_vec(), root, mean_field)
    }
}

impl<K: Kernel, M: Mean, L: Response> Elbo<K, M, L> {
    /// Makes later evaluations estimate the bound from these distinct `rows`, whose sum is scaled
    /// up to all rows.
    pub fn select(&mut self, rows: &[usize]) -> Result<()> {
        check_indices("minibatch", rows, self.data.len())?;
        self.batch = Some(Data::pick(self.data.x.as_ref(), self.data.z.as_ref(), rows));
        Ok(())
    }

    /// Undoes [`Self::select`].
    pub fn select_all(&mut self) {
        self.batch = None;
    }

    /// The model at the current parameters, with its bound on all rows.
    pub fn into_model(mut self) -> Result<VariationalGp<K, M, L>> {
        self.params.validate()?;
        self.select_all();
        self.evaluate(None)?;
        Ok(VariationalGp { rows: self.data.len(), ..self.model })
    }

    fn evaluate(&mut self, mut gradient: Option<&mut [f64]>) -> Result<f64> {
        let Self { params, model, data, batch, sites, engine } = self;
        model.params.clone_from(&params.model);
        model.check()?;
        model.bind(&mut engine.workspace)?;
        for (q, given) in model.q.iter_mut().zip(params.q.iter()) {
            *q = given.read(q)?;
        }
        let Data { x, z } = batch.as_ref().unwrap_or(data);
        let scale = data.len() as f64 / x.nrows() as f64;
        let mut first = model.params.count();
        for (output, q) in model.q.iter().enumerate() {
            let problem = Problem { scale, ..model.problem(output, x.as_ref(), z) };
            let bound = engine.evaluate(&problem, q, sites, true)?;
            if let Some(gradient) = &mut gradient {
                engine.add_gradient(&problem, q, sites, model.params.slopes(output, gradient))?;
                engine.add_gradient_by_q(q, scale, &mut gradient[first..]);
                first += params.q[output].count();
            }
            model.bounds[output] = bound;
        }
        Error::check_computed("evidence lower bound", &model.bounds)
            .map(|()| model.log_likelihood())
    }
}

impl<K: Kernel, M: Mean, L: Response> Evidence for Elbo<K, M, L> {
    type Params = ElboParameters<K, M, L>;

    fn params(&self) -> &Self::Params {
        &self.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.params
    }

    fn observations(&self) -> usize {
        self.data.len()
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.params.count(), gradient.len())?;
        self.evaluate(Some(gradient))
    }
}
