//! The exact engine's hot calls, for following one change: `cargo bench -p benches`.
#![allow(missing_docs, reason = "criterion's macros write undocumented functions")]

use std::hint::black_box;

use benches::Data;
use criterion::{Criterion, criterion_group, criterion_main};
use gp_models::prelude::*;

fn exact(criterion: &mut Criterion) {
    for (n, d) in [(50, 6), (200, 6), (200, 100), (1000, 10)] {
        let (data, test) = (Data::train(n, d), Data::test(4096, d));
        let builder = Gp::builder().kernel(Scale::new(Matern52::dimension_scaled(d)));
        let mut objective = builder.clone().objective(&data.x, &data.y).unwrap();
        let (theta, mut gradient) = (objective.start(), objective.start());
        let gp = builder.build(&data.x, &data.y).unwrap();
        let (mut predictor, mut by_mean, mut by_variance) =
            (gp.predictor(), vec![0.0; d], vec![0.0; d]);

        let mut group = criterion.benchmark_group(format!("{n}x{d}"));
        group.sample_size(10);
        group.bench_function("objective", |b| {
            b.iter(|| objective.value_and_gradient(black_box(&theta), &mut gradient).unwrap())
        });
        group.bench_function("fit", |b| b.iter(|| SingleTaskGp::fit(&data.x, &data.y).unwrap()));
        group.bench_function("point", |b| b.iter(|| predictor.at(black_box(&test.x[0])).unwrap()));
        group.bench_function("point_gradients", |b| {
            b.iter(|| {
                predictor
                    .with_gradients(black_box(&test.x[0]), &mut by_mean, &mut by_variance)
                    .unwrap()
            })
        });
        group.bench_function("4096_points", |b| b.iter(|| gp.predict(&test.x).unwrap()));
        group.bench_function("condition", |b| {
            b.iter(|| gp.condition_on(&test.x[..1], &test.y[..1]).unwrap())
        });
        group.finish();
    }
}

criterion_group!(benches, exact);
criterion_main!(benches);
