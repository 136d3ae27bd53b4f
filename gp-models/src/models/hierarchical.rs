use gp_core::Result;
use gp_core::kernel::{Conditional, Either, Hierarchy, Matern52, Parents, Rule, Saas, Scale};
use gp_core::prior::{LogNormal, NoPrior};

use super::{MultiTask, MultiTaskBuilder, MultiTaskGp};
use crate::exact::{Gp, GpBuilder};
use crate::model::KernelRecipe;

type Shrunk = Either<Saas<Matern52>, Matern52<LogNormal>>;

/// The kernel of one block of a [`Hierarchical`] model: an ARD Matérn 5/2 with the SAAS prior or
/// the dimension-scaled one, with an output scale or without.
pub type BranchTerm = Either<Scale<Shrunk>, Shrunk>;

/// The model that [`Hierarchical`] builds.
pub type HierarchicalGp = Gp<Conditional<BranchTerm>>;

/// The model that [`Hierarchical::multi_task`] builds.
pub type HierarchicalMultiTaskGp = MultiTaskGp<Conditional<BranchTerm>>;

/// The model of a tree-shaped search space, on a [`Conditional`] kernel. Choose it when some
/// parameters matter only for certain values of others, as momentum does for one optimiser.
///
/// Rule values are on the user's scale, and parents are not normalised by default. An inactive
/// column may hold any finite number, but it counts towards the column's learned range: keep
/// placeholders inside the real one, or give `bounds`.
///
/// ```
/// use gp_models::prelude::*;
///
/// // Column 0 chooses between the parameter in column 1 and that in column 2.
/// let rules = [Rule::new(0, 0, [1]), Rule::new(0, 1, [2])];
/// let x: Vec<_> = (0..20).map(|i| [i % 2, i, 19 - i].map(f64::from)).collect();
/// let y: Vec<_> = x.iter().map(|x| if x[0] == 0.0 { x[1].sqrt() } else { -0.1 * x[2] }).collect();
///
/// let gp: HierarchicalGp = Hierarchical::new(rules).builder().fit(&x, &y)?;
/// let p = gp.predict(&[[0.0, 9.0, 0.0], [0.0, 9.0, 19.0]])?;
/// assert!((p.mean()[0] - 3.0).abs() < 0.1 && (p.mean()[0] - p.mean()[1]).abs() < 1e-9);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Hierarchical {
    rules: Vec<Rule>,
    parents: Parents,
    saas_prior: bool,
    outputscale: bool,
}

impl Hierarchical {
    /// The model of the search space with these rules.
    pub fn new(rules: impl Into<Vec<Rule>>) -> Self {
        Self {
            rules: rules.into(),
            parents: Parents::default(),
            saas_prior: true,
            outputscale: true,
        }
    }

    /// Chooses which blocks the parents are in.
    pub fn parents(self, parents: Parents) -> Self {
        Self { parents, ..self }
    }

    /// With `false`, lengthscales have the dimension-scaled prior instead of the SAAS prior.
    pub fn saas_prior(self, saas_prior: bool) -> Self {
        Self { saas_prior, ..self }
    }

    /// With `false`, blocks have no output scale.
    pub fn outputscale(self, outputscale: bool) -> Self {
        Self { outputscale, ..self }
    }

    /// The builder with these options.
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }

    /// The builder of several tasks on this search space. The rules count columns after the task
    /// column is removed, and the tasks have no prior unless `tasks` sets one.
    pub fn multi_task(self, tasks: MultiTask) -> MultiTaskBuilder<Self> {
        tasks.or_task_prior(NoPrior).builder().kernel(self)
    }

    fn term(&self, width: usize) -> BranchTerm {
        let matern = match self.saas_prior {
            true => Either::Left(Saas::new(Matern52::ard(width))),
            false => Either::Right(
                Matern52::dimension_scaled(width).map_lengthscale(|l| l.starting_at(1.0).preset()),
            ),
        };
        if self.outputscale { Either::Left(Scale::term(matern)) } else { Either::Right(matern) }
    }
}

impl KernelRecipe for Hierarchical {
    type Kernel = Conditional<BranchTerm>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let hierarchy = Hierarchy::new(width, &self.rules[..])?;
        Ok(Conditional::new(&hierarchy, self.parents, |width| self.term(width)))
    }
}
