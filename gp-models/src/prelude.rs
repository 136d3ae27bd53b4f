//! The names that most programs need.

pub use gp_core::fit::{Adam, Fit, Lbfgs, Objective, Scoring};
pub use gp_core::kernel::{
    Categorical, Component, Downsampling, ExponentialDecay, InfiniteWidthBnn,
    LinearTruncatedFidelity, OrthogonalAdditive, Saas, SaasTerm,
};
pub use gp_core::kernel::{
    Constant, Kernel, Linear, Matern12, Matern32, Matern52, PairFunction, Periodic, Point,
    Pointwise, Polynomial, Product, ProductOf, Profile, RationalQuadratic, Rbf, Scale, Select,
    Stationary, Sum, SumOf,
};
pub use gp_core::kernel::{Contexts, EmbeddingOptions, Parents, Rule};
pub use gp_core::likelihood::Noise;
pub use gp_core::mean::{ConstantMean, FunctionMean, LinearMean, MeanFunction, ZeroMean};
pub use gp_core::params::{Named, Param, Params};
pub use gp_core::prior::{
    Beta, Gamma, HalfCauchy, HalfNormal, LogNormal, Normal, SmoothedBox, Uniform,
};
pub use gp_core::rows::Flat;
pub use gp_core::scalar::Scalar;
pub use gp_core::transform::{
    AppendFeatures, EncodeCategories, FilterFeatures, InputStep, Interactions, LearnedImputation,
    Log10, Normalize, OneHotToNumeric, OutcomeTransform, Perturbation, Round, Standardize, Warp,
};

#[cfg(feature = "nuts")]
pub use crate::bayesian::Nuts;
pub use crate::bayesian::{Draws, Warping};
pub use crate::dataset::{MultiTaskDataset, RankingDataset, SupervisedDataset};
pub use crate::deterministic::Deterministic;
pub use crate::exact::Gp;
pub use crate::exact::MultiOutputGp;
pub use crate::fantasy::{Fantasize, FantasyPlan};
pub use crate::list::{BoxedModel, ModelBatch, ModelList, ModelMap, OneOf};
pub use crate::model::{
    Builder, Condition, Configure, Differentiable, Model, Observations, Persist, Predict,
    Predictor, Query,
};
pub use crate::model::{LoadOptions, NamedState, Subset, Transfer};
pub use crate::models::*;
pub use crate::pairwise::{Logit, Probit};
pub use crate::paths::{PathOptions, SamplePaths};
