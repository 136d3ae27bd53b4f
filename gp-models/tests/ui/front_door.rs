use gp_models::prelude::*;

fn tour(x: &Vec<Vec<f64>>, y: &Vec<f64>, queries: &Vec<Vec<f64>>) -> Result<(), gp_models::Error> {
    // Raw data in, answers on the user's scale out.
    let gp = SingleTaskGp::fit(x, y)?;
    println!("{gp}"); // hyperparameters by name, and how the fit ended
    let _: f64 = gp.log_posterior(); // log marginal likelihood plus log priors
    let p = gp.predict(queries)?;
    let _: (&[f64], &[f64], &[f64]) = (p.mean(), p.variance(), p.noisy_variance());

    // The hot loop: `gp` is shared between threads, each with its own predictor; no allocation per call.
    let mut predictor = gp.predictor();
    let one = predictor.at(&queries[0])?;
    let _: (f64, f64) = (one.mean, one.variance);

    // New data in O(n²), with no refit.
    let gp = gp.condition_on(&queries[..1], &[0.5])?;
    gp.save("model.json")?;
    let _: SingleTaskGp = SingleTaskGp::load("model.json")?;

    // A kernel is a type.
    let d = x[0].len();
    let kernel: Scale<Sum<Matern52, Rbf>> = Scale::new(Matern52::ard(d) + Rbf::ard(d));
    let _ = Gp::builder().kernel(kernel).fit(x, y)?.predict(queries)?;

    // The fit's objective, for the caller's own optimiser or sampler.
    let mut objective = Gp::builder().kernel(Scale::new(Matern52::ard(d))).objective(x, y)?;
    let theta: Vec<f64> = objective.start();
    let mut gradient = vec![0.0; theta.len()];
    let _: f64 = objective.value_and_gradient(&theta, &mut gradient)?;
    Ok(())
}

fn main() -> Result<(), gp_models::Error> {
    let folder = std::env::temp_dir().join(format!("gp-models-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let x: Vec<_> = (0..20).map(|i| vec![f64::from(i), f64::from(i * i % 7)]).collect();
    let y = x.iter().map(|x| (0.3 * x[0]).sin() + 0.1 * x[1]).collect();
    tour(&x, &y, &vec![vec![2.5, 3.0], vec![30.0, 0.0]])?;
    std::fs::remove_dir_all(folder).unwrap();
    Ok(())
}
