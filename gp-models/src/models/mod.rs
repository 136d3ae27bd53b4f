//! Ready-made models. Each is an engine with a choice of components and defaults.

mod additive;
mod map_saas;
mod mixed;
mod multi_fidelity;
mod nubo;
mod single_task;

pub use additive::{Additive, AdditiveGp, Effect};
pub use map_saas::{
    AdditiveMapSaas, AdditiveMapSaasGp, EnsembleMapSaas, EnsembleMapSaasBuilder, EnsembleMapSaasGp,
    MapSaas, MapSaasGp,
};
pub use mixed::{Mixed, MixedGp, MixedKernel};
pub use multi_fidelity::{
    MultiFidelity, MultiFidelityGp, MultiFidelityKernel, SeparableFidelity, SeparableFidelityGp,
    SeparableFidelityKernel,
};
pub use nubo::{Nubo, NuboGp};
pub use single_task::SingleTaskGp;
