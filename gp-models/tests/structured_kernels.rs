//! The categorical, fidelity, network and additive kernels, and the SAAS prior.

mod common;

use std::f64::consts::PI;

use common::{assert_close, assert_gradient, data, points};
use gp_models::kernel::{WithFidelities, profile};
use gp_models::prelude::*;
use gp_models::quadrature::gauss_legendre;
use gp_models::testing::{Domain, check_kernel, check_kernel_on};
use gp_models::{Error, Result};

#[track_caller]
fn assert_refused<K: Kernel>(kernel: K, row: &[f64], mention: &str) {
    let x = vec![row.to_vec()];
    let message = kernel.matrix(&x, &x).unwrap_err().to_string();
    assert!(message.contains(mention), "{message}");
}

#[test]
fn categorical() -> Result<()> {
    let codes = [2, 3, 7].map(|count| Domain::Levels((0..count).map(f64::from).collect()));
    check_kernel_on(&Categorical::ard(3), &codes);
    check_kernel_on(&Categorical::isotropic(), &codes);

    let k = Categorical::ard(2).matrix([[0.0, 1.0]], [[-0.0, 1.0], [1e-300, 1.0], [5.0, 9.0]])?;
    let one = (-0.5 / 2_f64.ln()).exp();
    assert_close(&[k[(0, 0)], k[(0, 1)], k[(0, 2)]], &[1.0, one, one * one], 0.0, 1e-14);
    assert_refused(Categorical::ard(2), &[0.0], "lengthscale");

    let single = Gp::builder().kernel(Categorical::ard(1)).precision::<f32>();
    let confusable = single.fit([0.0, 2e7, 2e7 + 1.0], [0.0, 1.0, 2.0]);
    assert!(matches!(confusable, Err(Error::Domain { row: 1, column: 0, .. })));
    Ok(())
}

#[test]
fn fidelity_kernels() {
    check_kernel(&Downsampling::default(), 1);
    check_kernel_on(&ExponentialDecay::default(), &[Domain::Interval(0.0, 5.0)]);
    check_kernel(&(Downsampling::default().on([1]) * ExponentialDecay::default().on([0])), 2);
    check_kernel(&WithFidelities::new(LinearTruncatedFidelity::new(3, [1]), [1]), 3);
    let two = LinearTruncatedFidelity::with_profile(4, [3, 0], profile::Matern32);
    check_kernel(&two.on([4, 0, 2, 1]), 5);
    let mut own =
        LinearTruncatedFidelity::with_kernels(3, [0], Linear::ard(2), Rbf::ard(1).on([1]));
    // With parts this smooth, only a whole power is positive semi-definite.
    own.set_bounds("power", 2.0, 2.0).unwrap();
    check_kernel_on(&own, &vec![Domain::Interval(-0.5, 1.5); 3]);
}

#[test]
fn fidelity_kernels_refuse_bad_columns() {
    assert_refused(Downsampling::default(), &[0.5, 0.5], "takes one, not 2");
    assert_refused(ExponentialDecay::default(), &[0.5, 0.5], "takes one, not 2");
    assert_refused(Downsampling::default().on([1]), &[0.5, 1.5], "column 1, but must be at most 1");
    assert_refused(ExponentialDecay::default(), &[-0.1], "at least 0");
    for fidelities in [&[][..], &[0, 0], &[4], &[0, 1, 2]] {
        assert_refused(LinearTruncatedFidelity::new(4, fidelities), &[0.5; 4], "fidelities");
    }
    assert_refused(LinearTruncatedFidelity::new(2, [0, 1]), &[0.5; 2], "at least one column");
    assert_refused(LinearTruncatedFidelity::new(2, [0]), &[0.5; 3], "width");
}

#[test]
fn each_decay_parameter_has_its_own_bounds() -> Result<()> {
    let mut kernel = ExponentialDecay::default();
    kernel.set_bounds("offset", 2.0, 3.0)?;
    kernel.set("power", &[0.1])?;
    assert_eq!((kernel.offset.value(), kernel.power.value()), (2.0, 0.1));
    Ok(())
}

#[test]
fn infinite_width_network() -> Result<()> {
    for (depth, width) in [(0, 2), (1, 1), (3, 3), (5, 40)] {
        check_kernel_on(&InfiniteWidthBnn::new(depth), &vec![Domain::Interval(-1.0, 1.0); width]);
    }
    // A point with itself has the variance `A ← w A / 2 + b`, with no margin taken off.
    let (x, w) = ([[0.3, -0.8]], 2_f64.ln());
    let variance = (0..3).fold(w * 0.365 + w, |a, _| w * a / 2.0 + w);
    assert_close(&[InfiniteWidthBnn::default().matrix(x, x)?[(0, 0)]], &[variance], 0.0, 1e-14);
    assert_refused(InfiniteWidthBnn::new(usize::MAX), &[0.5], "depth");
    Ok(())
}

#[test]
fn orthogonal_additive() {
    check_kernel(&OrthogonalAdditive::new(3), 3);
    check_kernel(&OrthogonalAdditive::new(1).second_order(), 1);
    check_kernel(&(OrthogonalAdditive::new(4).second_order().on([4, 1, 0, 2]) * Rbf::ard(5)), 5);
    let base = Scale::new(Matern32::ard(1).on([0])) + Linear::isotropic();
    let kernel = OrthogonalAdditive::with_base(3, base).second_order().quadrature(7);
    check_kernel(&kernel.clone().on([2, 0, 3]), 4);
    check_kernel(&kernel.shared_base(), 3);
}

#[test]
fn additive_gradients_hold_over_many_tiles_and_a_warp() -> Result<()> {
    let (x, y) = data(300, 3, 0);
    assert_gradient(&mut Additive::new().builder().objective(&x, &y)?);
    let warped = Additive::new().second_order().builder().input_transform(Warp::new());
    assert_gradient(&mut warped.objective(&x[..70], &y[..70])?);
    Ok(())
}

#[test]
fn additive_terms_average_to_zero_at_any_parameters() -> Result<()> {
    let (nodes, weights): (Vec<_>, Vec<_>) = gauss_legendre(32).into_iter().unzip();
    let mut kernel = OrthogonalAdditive::new(1);
    for lengthscale in [0.1, 2.0] {
        kernel.set("base.0.lengthscale", &[lengthscale])?;
        let k = kernel.matrix(&nodes, [0.37])?;
        let average: f64 = weights.iter().zip(k.col(0).iter()).map(|(w, k)| w * k).sum();
        assert_close(&[average], &[kernel.offset.value()], 1e-13, 0.0);
    }
    Ok(())
}

#[test]
fn additive_components_are_numbered() -> Result<()> {
    let kernel = OrthogonalAdditive::new(4).second_order();
    let components = kernel.components();
    assert_eq!((components.len(), kernel.component_count()), (11, 11));
    assert_eq!(components[..2], [Component::Bias, Component::Column(0)]);
    assert_eq!(components[7..9], [Component::Pair(0, 3), Component::Pair(1, 2)]);
    for (index, component) in components.into_iter().enumerate() {
        assert_eq!(kernel.component_index(component)?, index);
    }
    for (i, j) in [(1, 1), (2, 1), (1, 4)] {
        assert!(kernel.component_index(Component::Pair(i, j)).is_err());
    }
    assert!(kernel.component_index(Component::Column(4)).is_err());
    assert!(OrthogonalAdditive::new(4).component_index(Component::Pair(0, 1)).is_err());
    Ok(())
}

#[test]
fn a_prior_on_pairs_counts_each_pair_once() {
    let kernel = OrthogonalAdditive::new(3).second_order_with_prior(Gamma::new(1.0, 2.0));
    let each = 2_f64.ln() - 2.0 * (1.0_f64 / 9.0).ln_1p();
    assert_close(&[kernel.log_prior()], &[3.0 * each], 1e-14, 0.0);
}

#[test]
fn the_additive_kernel_refuses_bad_options() {
    assert_refused(OrthogonalAdditive::new(2), &[0.5, 1.1], "column 1, but must be in [0, 1]");
    assert_refused(OrthogonalAdditive::new(2), &[0.5; 3], "coeffs_1");
    assert_refused(OrthogonalAdditive::with_base(2, Rbf::ard(2)), &[0.5; 2], "lengthscale");
    for nodes in [0, usize::MAX] {
        assert_refused(OrthogonalAdditive::new(2).quadrature(nodes), &[0.5; 2], "quadrature");
    }
}

#[test]
fn the_saas_prior_covers_every_lengthscale_and_nothing_else() -> Result<()> {
    let kernel = Saas::with_tau(Scale::new(Rbf::ard(2)) * Periodic::isotropic(), 0.5);
    assert_close(&[kernel.log_prior()], &[3.0 * (2.0 / PI / 1.25).ln()], 1e-14, 0.0);
    assert!(kernel.get("tau").is_err());
    check_kernel(&SaasTerm::learned_tau(3), 3);

    let x = points(15, 2, 0);
    let learned = Saas::new(Scale::new(Rbf::ard(2)) + Matern32::isotropic());
    assert_gradient(&mut Gp::builder().kernel(learned).objective(&x, common::outcomes(&x, 0))?);
    Ok(())
}

#[test]
fn the_saas_prior_refuses_unsuitable_kernels() {
    assert_refused(Saas::new(Linear::ard(1)), &[0.5], "needs one with a lengthscale");
    assert_refused(Saas::new(Rbf::dimension_scaled(1)), &[0.5], "has a prior already");
    assert_refused(Saas::new(SaasTerm::fixed_tau(1, 0.1)), &[0.5], "has a prior already");
    for tau in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_refused(SaasTerm::fixed_tau(1, tau), &[0.5], "tau");
    }
}
