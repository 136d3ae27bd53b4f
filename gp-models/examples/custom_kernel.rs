//! A kernel of your own, with no derivative written: `cargo run --release --example custom_kernel`.

use gp_models::prelude::*;

/// The generalised Cauchy kernel `(1 + r²)^(-tail)`, whose correlations decay slowly.
#[derive(Clone, Params)]
#[params(values)]
struct Cauchy {
    tail: Param<Gamma>,
}

impl Profile for Cauchy {
    #[inline(always)]
    fn at<S: Scalar>(r2: S, p: CauchyValues<S>) -> S {
        (r2 + 1.0).powf(-p.tail)
    }
}

fn cauchy(width: usize) -> Stationary<Cauchy> {
    Stationary::new(Cauchy { tail: Param::positive(1.0).with_prior(Gamma::new(2.0, 1.0)) }, width)
}

fn main() -> Result<(), gp_models::Error> {
    let truth = |x: &[f64; 2]| (0.3 * x[0]).sin() + 0.1 * x[1];
    let x: Vec<_> = (0..40).map(|i| [f64::from(i) / 2.0, f64::from(i * i % 7)]).collect();
    let y: Vec<_> = x.iter().map(truth).collect();

    let gp = Gp::builder().kernel(Scale::new(cauchy(2))).fit(&x, &y)?;
    println!("{gp}");

    let query = [7.25, 3.0];
    let at = gp.predictor().at(&query)?;
    println!(
        "at {query:?}: {:.3} ± {:.3}, truly {:.3}",
        at.mean,
        at.variance.sqrt(),
        truth(&query)
    );
    assert!((at.mean - truth(&query)).abs() < 0.05);
    Ok(())
}

/// Needs the feature `testing`.
#[test]
fn it_is_a_valid_kernel_with_the_right_gradients() {
    gp_models::testing::check_kernel(&cauchy(3), 3);
}
