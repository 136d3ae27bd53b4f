//! Any numbers, in any shape, give finite answers or an error.
#![no_main]

use std::ops::ControlFlow;

use arbitrary::Arbitrary;
use gp_models::Result;
use gp_models::posterior::Sampler;
use gp_models::prelude::*;

/// Mostly tame numbers, so that fits get somewhere, among any others.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Number {
    Level(bool),
    Small(i8),
    Scaled(i8, i8),
    Any(f64),
}

impl Number {
    fn value(self) -> f64 {
        match self {
            Self::Level(high) => f64::from(high),
            Self::Small(value) => f64::from(value) / 127.0,
            Self::Scaled(value, exponent) => f64::from(value) * 200_f64.powi(exponent.into()),
            Self::Any(value) => value,
        }
    }
}

#[derive(Arbitrary, Debug)]
enum Kind {
    Default,
    Composite,
    Single,
    Mixed,
    MultiTask,
    Additive,
    Robust,
    Kronecker,
    Variational,
}

#[derive(Arbitrary, Debug)]
struct Case {
    kind: Kind,
    transforms: [u8; 2],
    known_noise: bool,
    query: [Number; 2],
    /// Two inputs, the outcome and its variance.
    rows: Vec<[Number; 4]>,
}

fn configure<B: Configure>(builder: B, [inputs, outcomes]: [u8; 2]) -> B {
    let builder = match inputs % 4 {
        0 => builder.normalize(),
        1 => builder.raw_inputs(),
        2 => builder.input_transform(Warp::new()),
        _ => builder.input_transform(Standardize::new()),
    };
    let builder = match outcomes % 5 {
        0 => builder,
        1 => builder.raw_outcomes(),
        2 => builder.outcome_transform(OutcomeTransform::log()).standardize(),
        3 => builder.outcome_transform(OutcomeTransform::power(-0.5)),
        _ => builder.outcome_transform(OutcomeTransform::bilog()),
    };
    let fit =
        if inputs < 128 { Fit::default() } else { Fit::default().optimizer(Scoring::default()) };
    builder.fit_options(fit.on_progress(|progress| match progress.iterations {
        ..8 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    }))
}

fn exercise(
    builder: impl Builder<Model: Differentiable + Condition> + Configure,
    case: &Case,
) -> Result<()> {
    let rows: Vec<_> = case.rows.iter().take(24).map(|row| row.map(Number::value)).collect();
    let x: Vec<_> = rows.iter().map(|row| [row[0], row[1]]).collect();
    let (y, y_var): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row[2], row[3])).unzip();
    let mut data = Observations::new(&x, &y)?;
    if case.known_noise {
        data = data.with_variances(&y_var)?;
    }
    let model = configure(builder, case.transforms).fit_to(&data)?;
    let query = [case.query.map(Number::value), x[0]];
    for model in [model.conditioned(&data), Ok(model)].into_iter().flatten() {
        if let Ok(p) = model.predict(query) {
            assert!(p.mean().iter().all(|mean| mean.is_finite()));
            assert!(p.variance().iter().all(|variance| (0.0..f64::INFINITY).contains(variance)));
        }
        let (mut by_mean, mut by_variance) = ([0.0; 2], [0.0; 2]);
        if let Ok(at) = model.predictor().with_gradients(&query[0], &mut by_mean, &mut by_variance)
        {
            assert!(
                [by_mean, by_variance, [at.mean, at.variance]]
                    .as_flattened()
                    .iter()
                    .all(|value| value.is_finite())
            );
        }
        if let Ok(samples) =
            model.posterior(query).and_then(|posterior| posterior.sample(2, Sampler::Sobol(0)))
        {
            assert!(samples.is_all_finite());
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    let composite = Scale::new(Matern12::ard(2) * Periodic::isotropic()) + Linear::ard(2);
    let _ = match case.kind {
        Kind::Default => exercise(Gp::builder(), &case),
        Kind::Composite => exercise(Gp::builder().kernel(composite), &case),
        Kind::Single => exercise(Gp::builder().precision::<f32>(), &case),
        Kind::Mixed => exercise(Mixed::new([1]).builder(), &case),
        Kind::MultiTask => exercise(MultiTask::new(1).builder(), &case),
        Kind::Additive => exercise(Additive::new().second_order().builder(), &case),
        Kind::Robust => exercise(RobustGp::builder(), &case),
        Kind::Kronecker => exercise(KroneckerMultiTask::new().builder(), &case),
        Kind::Variational => exercise(VariationalGp::builder().inducing_count(4), &case),
    };
});
