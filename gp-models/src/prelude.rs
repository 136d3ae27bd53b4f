//! The names that most programs need.

pub use gp_core::fit::{Adam, Fit, Lbfgs, Objective, Scoring};
pub use gp_core::kernel::{
    Categorical, Component, Constant, Contexts, Downsampling, EmbeddingOptions, ExponentialDecay,
    InfiniteWidthBnn, Kernel, Linear, LinearTruncatedFidelity, Matern12, Matern32, Matern52,
    OrthogonalAdditive, PairFunction, Parents, Periodic, Point, Pointwise, Polynomial, Product,
    ProductOf, Profile, RationalQuadratic, Rbf, Rule, Saas, SaasTerm, Scale, Select, Stationary,
    Sum, SumOf,
};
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
pub use crate::exact::{Gp, MultiOutputGp};
pub use crate::fantasy::{Fantasize, FantasyPlan};
pub use crate::list::{BoxedModel, ModelBatch, ModelList, ModelMap, OneOf};
pub use crate::model::{
    Builder, Condition, Configure, Differentiable, LoadOptions, Model, NamedState, Observations,
    Persist, Predict, Predictor, Query, Subset, Transfer,
};
pub use crate::models::*;
pub use crate::pairwise::{Logit, Probit};
pub use crate::paths::{PathOptions, SamplePaths};
