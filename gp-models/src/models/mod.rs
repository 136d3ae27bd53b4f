//! Ready-made models. Each is an engine with a choice of components and defaults.

mod additive;
mod bayesian;
mod bayesian_multi_task;
mod contextual;
mod hierarchical;
mod map_saas;
mod mixed;
mod multi_fidelity;
mod multi_task;
mod nubo;
mod single_task;

pub use additive::{Additive, AdditiveGp, Effect};
pub use bayesian::{
    BayesianGp, BayesianLinear, BayesianLinearGp, BayesianMatern, BayesianMaternKernel,
    BayesianSaas, BayesianSaasGp, BayesianSaasKernel, Lengthscales,
};
pub use bayesian_multi_task::{BayesianMultiTask, BayesianMultiTaskGp, LatentRank, NormalPerTask};
pub use contextual::{Lcea, LceaGp, Sac, SacGp};
pub use hierarchical::{BranchTerm, Hierarchical, HierarchicalGp, HierarchicalMultiTaskGp};
pub use map_saas::{
    AdditiveMapSaas, AdditiveMapSaasGp, EnsembleMapSaas, EnsembleMapSaasBuilder, EnsembleMapSaasGp,
    MapSaas, MapSaasGp,
};
pub use mixed::{Mixed, MixedGp, MixedKernel};
pub use multi_fidelity::{
    MultiFidelity, MultiFidelityGp, MultiFidelityKernel, SeparableFidelity, SeparableFidelityGp,
    SeparableFidelityKernel,
};
pub use multi_task::{EmbeddedTasks, FeatureSpace, Heterogeneous, HeterogeneousGp, LcemGp};
pub use multi_task::{MultiTask, MultiTaskBuilder, MultiTaskGp, PerTask, PositiveTasks};
pub use multi_task::{TaskMeanRecipe, TaskNoiseRecipe, TaskRecipe};
pub use nubo::{Nubo, NuboGp};
pub use single_task::SingleTaskGp;

pub use crate::kronecker::{HigherOrder, HigherOrderGp, KroneckerMultiTask, KroneckerMultiTaskGp};
pub use crate::kronecker::{LatentKronecker, LatentKroneckerGp};
pub use crate::pairwise::PairwiseGp;
pub use crate::robust::{Direction, OutlierNoise, RelevancePursuit, RobustGp};
pub use crate::variational::{Bernoulli, Minibatches, Poisson, StudentT, VariationalGp};
