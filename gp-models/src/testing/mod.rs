//! Test suites for kernels and models, built-in or your own. Each panics with the property that
//! failed.

mod contract;
mod doctored;
mod fantasy;
mod hard_inputs;

pub use contract::{
    check_conditioning, check_contract, check_gradients, check_model, check_saving,
};
pub use fantasy::check_fantasies;
pub use gp_core::testing::{Domain, check_kernel, check_kernel_on};
pub use hard_inputs::{HardInput, Layout, check_hard_inputs};
