//! The multi-task model.

use gp_models::Result;
use gp_models::faer::Mat;
use gp_models::fit::Evidence;
use gp_models::linalg::{Cholesky, product};
use gp_models::prelude::*;
use gp_models::testing::check_contract;

use crate::common::{assert_close, points};
use crate::{Table, entries, sampled_covariance, table};

#[test]
fn multi_task_models_keep_the_contract() -> Result<()> {
    let ((x, y), (new_x, new_y)) = (table(14, 3, 0), table(3, 3, 1));
    let new = Observations::new(&new_x, &new_y)?;
    check_contract(&KroneckerMultiTaskGp::fit(&x, &y)?, &new_x, &[0, 1], &new);
    let builder = KroneckerMultiTask::new().rank(1).likelihood_rank(2).eta(0.8).builder();
    let builder = builder.kernel(Scale::new(Matern32::ard(2)) + Linear::ard(2));
    let gp = builder.outcome_transform(OutcomeTransform::log()).standardize().build(&x, &y)?;
    check_contract(&gp, &new_x, &[0, 1], &new);
    Ok(())
}

#[test]
fn a_model_scores_its_data_as_its_evidence_does() -> Result<()> {
    let (x, y) = table(11, 4, 0);
    let mut evidence = KroneckerMultiTask::new().builder().evidence(&x, &y)?;
    let (by_factors, ..) = evidence.log_terms()?;
    assert_close(&[evidence.into_model()?.log_likelihood()], &[by_factors], 0.0, 1e-11);
    Ok(())
}

/// BoTorch's variance is wrong under unequal or correlated noise, and its covariance is diagonal.
#[test]
fn the_multi_task_posterior_is_that_of_a_dense_solve() -> Result<()> {
    let ((x, y), query) = (table(8, 3, 0), points(2, 2, 1));
    for likelihood_rank in [0, 1] {
        let builder = KroneckerMultiTask::new().likelihood_rank(likelihood_rank).builder();
        let gp = builder.raw_inputs().raw_outcomes().build(&x, &y)?.with_params(|params| {
            if likelihood_rank == 0 { params.set("task_noise", &[0.01, 0.3, 2.0]) } else { Ok(()) }
        })?;
        let (b, noise) = (gp.task_covariance(), gp.noise_covariance());
        let block = |p: &Table, q: &Table| gp.kernel().matrix(p, q).map(|k| k.kron(b));
        let identity = |n| Mat::<f64>::identity(n, n);
        let (root, _) = Cholesky::of((block(&x, &x)? + identity(8).kron(&noise)).as_ref())?;
        let mut whitened = block(&x, &query)?;
        root.solve_lower_matrix(whitened.as_mut());
        let latent = block(&query, &query)? - product(whitened.transpose(), whitened.as_ref());
        let noisy = &latent + identity(2).kron(&noise);
        for (options, want) in [(Query::latent(), latent), (Query::noisy(), noisy)] {
            let (posterior, want) = (gp.posterior_with(&query, &options)?, entries(want.as_ref()));
            assert_close(&entries(posterior.covariance()?.as_ref()), &want, 1e-11, 0.0);
            assert_close(&entries(sampled_covariance(&posterior)?.as_ref()), &want, 1e-11, 0.0);
            let diagonal: Vec<_> = want.iter().step_by(7).copied().collect();
            assert_close(&posterior.variance()?, &diagonal, 1e-11, 0.0);
        }
    }
    Ok(())
}
