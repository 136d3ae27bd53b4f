//! Several outputs, batches, lists, transforms and saving, against BoTorch.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::faer::MatRef;
use gp_models::prelude::*;
use gp_models::transform::{InputTransform, InputTransforms, OutcomeTransforms, Phase};
use serde_json::json;

fn main() -> Result<()> {
    let comparison = &mut Comparison::from_arguments();
    for (n, outputs) in [(50, 3), (250, 4)] {
        multi_output_fit(comparison, n, outputs)?;
    }
    for (n, models) in [(30, 4), (150, 8)] {
        batch_and_list_fits(comparison, n, models)?;
    }
    for n in [50, 200] {
        warped_fit(comparison, n)?;
    }
    for (n, models, points) in [(50, 2, 16), (500, 4, 1024)] {
        list_operations(comparison, n, models, points)?;
    }
    for (rows, width) in [(64, 6), (20_000, 20)] {
        input_transforms(comparison, rows, width)?;
        outcome_transforms(comparison, rows)?;
    }
    for (n, width) in [(50, 6), (1000, 10)] {
        saving(comparison, n, width)?;
    }
    Ok(())
}

/// The usual outcome, plus another term for each output.
fn outcomes(data: &Data, outputs: usize) -> Vec<Vec<f64>> {
    let row =
        |(x, y): (&Vec<f64>, &f64)| (0..outputs).map(|j| y + (4.0 * x[j + 1]).cos()).collect();
    data.x.iter().zip(&data.y).map(row).collect()
}

fn quality(log_posterior: f64, rmse: f64) -> String {
    format!("log posterior {log_posterior:.2}, RMSE {rmse:.4}")
}

fn multi_output_fit(comparison: &mut Comparison, n: usize, outputs: usize) -> Result<()> {
    comparison.case(&format!("multi-output fit, {n} x 6, {outputs} outputs"), 10.0, |case| {
        let (train, test) = (Data::train(n, 6), Data::test(200, 6));
        let (y, test_y) = (outcomes(&train, outputs), outcomes(&test, outputs));
        let gp = case.ours(|| MultiOutputGp::fit(&train.x, &y))?;
        let all = Data { x: Vec::new(), y: test_y.concat() };
        case.note(quality(gp.log_posterior(), all.rmse(gp.predict(&test.x)?.mean())));
        let arguments = json!({"x": train.x, "y": y, "test_x": test.x, "test_y": test_y});
        case.python("BoTorch", "lists.multi_output_fit", &arguments)
    })
}

fn data_sets(n: usize, count: usize) -> (Vec<Data>, serde_json::Value) {
    let sets: Vec<_> = (0..count).map(|i| Data::seeded(n, 6, 2 + i as u64)).collect();
    let (xs, ys): (Vec<_>, Vec<_>) = sets.iter().map(|set| (&set.x, &set.y)).unzip();
    let arguments = json!({"xs": xs, "ys": ys});
    (sets, arguments)
}

fn observations(sets: &[Data]) -> gp_models::Result<Vec<Observations<'_>>> {
    sets.iter().map(|set| Observations::new(&set.x, &set.y)).collect()
}

fn batch_and_list_fits(comparison: &mut Comparison, n: usize, models: usize) -> Result<()> {
    let ((sets, mut arguments), test) = (data_sets(n, models), Data::test(200, 6));
    (arguments["test_x"], arguments["test_y"]) = (json!(test.x), json!(test.y));
    let describe = |members: &[Gp]| -> Result<String> {
        let mut squares = 0.0;
        for gp in members {
            squares += test.rmse(gp.predict(&test.x)?.mean()).powi(2);
        }
        Ok(quality(members.iter().map(Gp::log_posterior).sum(), (squares / models as f64).sqrt()))
    };
    comparison.case(&format!("batch fit, {models} of {n} x 6"), 10.0, |case| {
        let batch = case.ours(|| ModelBatch::fit(Gp::builder(), &observations(&sets)?))?;
        case.note(describe(batch.members())?);
        case.python("BoTorch", "lists.batch_fit", &arguments)
    })?;
    comparison.case(&format!("list fit, {models} of {n} x 6"), 10.0, |case| {
        let with_builder = |data| (Gp::builder(), data);
        let list =
            case.ours(|| ModelList::fit(observations(&sets)?.into_iter().map(with_builder)))?;
        case.note(describe(list.members())?);
        case.python("BoTorch", "lists.list_fit", &arguments)
    })
}

fn warped_fit(comparison: &mut Comparison, n: usize) -> Result<()> {
    comparison.case(&format!("warped fit, {n} x 6"), 10.0, |case| {
        // The usual function of the squares of the inputs, which a warp can straighten out.
        let [train, test] = [Data::train(n, 6), Data::test(200, 6)].map(|mut data| {
            data.x.iter_mut().flatten().for_each(|x| *x = x.sqrt());
            data
        });
        let prior = LogNormal::new(0.0, 0.75_f64.sqrt());
        let warp = Warp::new().bounds([(0.0, 1.0); 6]).with_prior(prior);
        let gp =
            case.ours(|| Gp::builder().input_transform(warp.clone()).fit(&train.x, &train.y))?;
        case.note(quality(gp.log_posterior(), test.rmse(gp.predict(&test.x)?.mean())));
        case.python("BoTorch", "lists.warped_fit", &train.with_test(&test))
    })
}

fn list_operations(
    comparison: &mut Comparison,
    n: usize,
    models: usize,
    points: usize,
) -> Result<()> {
    let ((sets, mut arguments), query) = (data_sets(n, models), Data::test(points, 6).x);
    arguments["query"] = json!(query);
    let list =
        ModelList::new(ModelBatch::build(Gp::builder(), &observations(&sets)?)?.into_members())?;
    let size = format!("{models} of {n} x 6");
    comparison.case(&format!("list prediction, {size}, {points} points"), 3.0, |case| {
        case.ours(|| list.predict(&query))?;
        case.python("BoTorch, jointly", "lists.predict_jointly", &arguments)?;
        case.python("BoTorch, as a batch", "lists.predict_as_batch", &arguments)
    })?;
    comparison.case(&format!("list covariance, {size}, 16 points"), 3.0, |case| {
        case.ours(|| list.posterior(&query[..16])?.covariance())?;
        case.python("BoTorch", "lists.covariance", &arguments)
    })?;
    comparison.case(&format!("list conditioning, then a prediction, {size}"), 3.0, |case| {
        let new_y = [vec![1.0; models]];
        case.ours(|| list.condition_on(&query[..1], &new_y)?.predict(&query[1..2]))?;
        case.python("BoTorch", "lists.condition", &arguments)
    })?;
    comparison.case(&format!("output subset, then a prediction, {n} x 6"), 3.0, |case| {
        let y = outcomes(&sets[0], models);
        let gp = Gp::builder().multi_output().build(&sets[0].x, &y)?;
        case.ours(|| gp.subset(&[1])?.predict(&query[..1]))?;
        case.python("BoTorch", "lists.subset", &json!({"x": sets[0].x, "y": y, "query": query}))
    })
}

fn input_transforms(comparison: &mut Comparison, rows: usize, width: usize) -> Result<()> {
    let (x, shifts) = (Data::train(rows, width).x, Data::test(8, width).x);
    let steps: [(&str, InputTransform); 5] = [
        ("normalize", Normalize::new().into()),
        ("log10", Log10::new().into()),
        ("warp", Warp::new().concentrations(vec![0.7; width], vec![1.6; width]).into()),
        ("round", Round::new().integers([0, 1]).one_hot([(2, 4)]).into()),
        ("perturb", Perturbation::new(&shifts)?.into()),
    ];
    let values = x.concat();
    let table = MatRef::from_row_major_slice(&values, rows, width);
    for (name, step) in steps {
        comparison.case(&format!("input transform {name}, {rows} x {width}"), 3.0, |case| {
            let (chain, mut out) = (InputTransforms::learn(vec![step], table)?, Vec::new());
            // Neither side keeps what a derivative would need.
            case.ours(|| chain.transform_into(&values, Phase::Prediction, &mut out).map(drop))?;
            let arguments = json!({"name": name, "x": x, "shifts": shifts});
            case.python("BoTorch", "lists.input_transform", &arguments)
        })?;
    }
    Ok(())
}

fn outcome_transforms(comparison: &mut Comparison, rows: usize) -> Result<()> {
    let name = format!("outcome transform log and standardize, learned and undone, {rows} x 2");
    comparison.case(&name, 3.0, |case| {
        let y = Data::train(rows, 2).x;
        let values = y.concat();
        let table = MatRef::from_row_major_slice(&values, rows, 2);
        let x = table.subcols(0, 0);
        case.ours(|| {
            let steps = vec![OutcomeTransform::log(), OutcomeTransform::standardize()];
            let chain = OutcomeTransforms::learn(steps, x, table)?;
            chain.undo(x, chain.apply(x, table, None)?.0.as_ref(), None)
        })?;
        case.python("BoTorch", "lists.outcome_transform", &json!({"y": y}))
    })
}

/// In memory on both sides, so that the disk is not what is timed.
fn saving(comparison: &mut Comparison, n: usize, width: usize) -> Result<()> {
    let data = Data::train(n, width);
    let (gp, point) = (Gp::builder().build(&data.x, &data.y)?, &data.x[..1]);
    let (text, arguments) = (gp.to_json()?, json!({"x": data.x, "y": data.y}));
    comparison.case(&format!("save with the data, {n} x {width}"), 3.0, |case| {
        case.ours(|| gp.to_json())?;
        case.python("BoTorch", "lists.save", &arguments)
    })?;
    comparison.case(&format!("load, then a prediction, {n} x {width}"), 3.0, |case| {
        case.ours(|| SingleTaskGp::from_json(&text)?.predict(point))?;
        case.python("BoTorch", "lists.load", &arguments)
    })?;
    comparison.case(&format!("load by name, then a prediction, {n} x {width}"), 3.0, |case| {
        let state = gp.named_state();
        case.ours(|| gp.with_state(&state)?.predict(point))?;
        case.python("BoTorch", "lists.load_by_name", &arguments)
    })
}
