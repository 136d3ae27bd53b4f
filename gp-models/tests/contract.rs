//! The exact models against the contract that all models share.

mod common;

use common::data;
use gp_models::prelude::*;
use gp_models::testing::{HardInput, Layout, check_contract, check_hard_inputs};

#[test]
fn exact_models() -> gp_models::Result<()> {
    let ((x, y), (new_x, new_y)) = (data(30, 3, 0), data(6, 3, 1));
    let new = Observations::new(&new_x, &new_y)?;
    check_contract(&SingleTaskGp::fit(&x, &y)?, &new_x, &[0, 1, 2], &new);
    check_contract(&Nubo::builder().fit(&x, &y)?, &new_x, &[0, 1, 2], &new);
    let kernel = Scale::new(Matern32::ard(3)) + Linear::ard(3);
    check_contract(
        &Gp::builder().kernel(kernel).mean(LinearMean::new(3)).fit(&x, &y)?,
        &new_x,
        &[0, 1, 2],
        &new,
    );
    for step in [OutcomeTransform::log(), OutcomeTransform::power(0.5), OutcomeTransform::bilog()] {
        let gp = Gp::builder().outcome_transform(step).standardize().fit(&x, &y)?;
        check_contract(&gp, &new_x, &[0, 1, 2], &new);
    }
    let known = Gp::builder().fit_to(&Observations::new(&x, &y)?.with_variances(&[0.01; 30])?)?;
    check_contract(&known, &new_x, &[0, 1, 2], &new.with_variances(&[0.02; 6])?);
    Ok(())
}

#[test]
fn exact_models_on_hard_inputs() {
    let (all, layout) = (HardInput::all_but(&[]), Layout::default());
    check_hard_inputs(|data| Gp::builder().fit_to(data), layout, &all);
    let scoring = Gp::builder().fit_options(Fit::default().optimizer(Scoring::default()));
    check_hard_inputs(|data| scoring.clone().fit_to(data), layout, &all);
    let outputs = Layout { outputs: 2, ..layout };
    check_hard_inputs(|data| Gp::builder().multi_output().fit_to(data), outputs, &all);
    // NUBO rescales nothing, so its answers depend on the units.
    use HardInput::{ConstantOutcome, InputUnits, OneRow, OutcomeUnits};
    let unscaled = HardInput::all_but(&[InputUnits, OutcomeUnits, ConstantOutcome, OneRow]);
    check_hard_inputs(|data| Nubo::builder().fit_to(data), layout, &unscaled);
}
