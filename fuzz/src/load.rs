//! Any text loads as a model that predicts, or gives an error.
#![no_main]

use gp_models::faer::Mat;
use gp_models::prelude::*;

fn attempt<M: Model + Persist>(text: &str) {
    let Ok(model) = M::from_json(text) else { return };
    let x = Mat::from_fn(2, model.input_width().min(1000), |i, j| ((i + j) % 2) as f64);
    if let Ok(p) = model.predict(&x) {
        assert!(p.mean().iter().chain(p.variance()).all(|value| value.is_finite()));
    }
    let _ = model.posterior(&x);
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    attempt::<SingleTaskGp>(text);
    attempt::<MultiOutputGp>(text);
    attempt::<AdditiveGp>(text);
    attempt::<HierarchicalGp>(text);
    attempt::<MultiTaskGp>(text);
    attempt::<LcemGp>(text);
    attempt::<RobustGp>(text);
    attempt::<BayesianSaasGp>(text);
    attempt::<PairwiseGp>(text);
    attempt::<KroneckerMultiTaskGp>(text);
    attempt::<LatentKroneckerGp>(text);
    attempt::<VariationalGp>(text);
});
