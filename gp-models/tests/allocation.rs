//! Claims about memory, counted by the allocator. One test, since the counts are global.
#![allow(unsafe_code)]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use common::{data, points};
use gp_models::kronecker::Route;
use gp_models::prelude::*;
use gp_models::{Result, threads};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const MIB: usize = 1 << 20;

struct Usage {
    calls: usize,
    /// Bytes beyond those live before.
    peak: usize,
    kept: usize,
}

fn measure<O>(work: impl FnOnce() -> Result<O>) -> Result<(Usage, O)> {
    let (calls, live) = (CALLS.load(Relaxed), LIVE.load(Relaxed));
    PEAK.store(live, Relaxed);
    let output = work()?;
    let (peak, kept) = (PEAK.load(Relaxed) - live, LIVE.load(Relaxed).saturating_sub(live));
    Ok((Usage { calls: CALLS.load(Relaxed) - calls, peak, kept }, output))
}

fn composite(d: usize) -> impl Kernel {
    Scale::new(Matern52::ard(d) * Periodic::isotropic().on([0])) + Linear::ard(d)
}

fn a_path_never_allocates() -> Result<()> {
    let ((x, y), query) = (data(40, 3, 0), [0.2, 0.5, 0.7]);
    let (gp, options) = (Gp::builder().build(&x, &y)?, PathOptions::default().count(2));
    for options in [options, options.share_frequencies()] {
        let paths = gp.sample_paths(&options)?;
        let (mut predictor, mut by_mean, mut by_variance) = (paths.predictor(), query, query);
        assert_eq!(measure(|| predictor.at(&query))?.0.calls, 0);
        let (usage, _) =
            measure(|| predictor.with_gradients(&query, &mut by_mean, &mut by_variance))?;
        assert_eq!(usage.calls, 0);
    }
    Ok(())
}

fn lists_and_deterministic_models_never_allocate() -> Result<()> {
    let ((x, y), query) = (data(20, 2, 0), [0.2, 0.5]);
    let two: Vec<_> = y.iter().map(|&y| [y, y * y]).collect();
    let gp = Gp::builder().input_transform(Interactions::new()).multi_output().build(&x, &two)?;
    let list = ModelList::new((
        Deterministic::affine([[1.0, 2.0], [3.0, 4.0]])?,
        gp.sample_path(0)?,
        Deterministic::fixed_sample(gp.clone(), 0)?,
        BoxedModel::new(gp),
    ))?;
    let (mut predictor, mut by_mean, mut by_variance) = (list.predictor(), query, query);
    for output in (0..8).rev() {
        let (usage, _) = measure(|| {
            predictor.select_output(output)?;
            predictor.at(&query)?;
            predictor.with_gradients(&query, &mut by_mean, &mut by_variance)
        })?;
        assert_eq!(usage.calls, 0, "output {output}");
    }
    Ok(())
}

fn a_predictor_never_allocates() -> Result<()> {
    for (n, d) in [(17, 2), (300, 6), (60, 120)] {
        let ((x, y), queries) = (data(n, d, 0), points(3, d, 1));
        let gp = Gp::builder().kernel(composite(d)).build(&x, &y)?;
        let (mut predictor, mut by_mean, mut by_variance) =
            (gp.predictor(), vec![0.0; d], vec![0.0; d]);
        for query in &queries {
            assert_eq!(measure(|| predictor.at(query))?.0.calls, 0);
            assert_eq!(
                measure(|| predictor.with_gradients(query, &mut by_mean, &mut by_variance))?
                    .0
                    .calls,
                0
            );
        }
    }
    Ok(())
}

fn structured_predictors_never_allocate() -> Result<()> {
    fn check<B: Builder<Model: Differentiable>>(builder: B) -> Result<()> {
        // The last column serves as a task, a category, a fidelity or a parent.
        let (mut x, y) = data(40, 4, 0);
        x.iter_mut().for_each(|x| x[3] = x[3].round());
        let gp = builder.build(&x, &y)?;
        let (mut predictor, [mut by_mean, mut by_variance]) = (gp.predictor(), [[0.0; 4]; 2]);
        let (usage, ()) = measure(|| {
            for width in [gp.input_width(), 4] {
                let (by_mean, by_variance) = (&mut by_mean[..width], &mut by_variance[..width]);
                for x in &x[..6] {
                    predictor.at(&x[..width])?;
                    predictor.with_gradients(&x[..width], by_mean, by_variance)?;
                }
            }
            Ok(())
        })?;
        assert_eq!(usage.calls, 0, "{}", std::any::type_name::<B>());
        Ok(())
    }
    check(Mixed::new([3]).builder())?;
    check(MultiFidelity::new([3]).builder())?;
    check(Additive::new().second_order().builder())?;
    check(Lcea::new(Contexts::new([[0, 1], [2, 3]])).builder())?;
    check(Hierarchical::new([Rule::new(3, 0, [0]), Rule::new(3, 1, [1])]).builder())?;
    check(MultiTask::new(3).builder())?;
    check(RobustGp::builder())?;
    check(EnsembleMapSaas::new().builder())?;
    #[cfg(feature = "nuts")]
    {
        check(BayesianLinear::new().builder())?;
        check(BayesianMultiTask::new(3).builder())?;
    }
    Ok(())
}

fn the_other_engines_predictors_never_allocate() -> Result<()> {
    fn check(gp: &impl Differentiable) -> Result<()> {
        let (mut predictor, [mut by_mean, mut by_variance]) = (gp.predictor(), [[0.0; 3]; 2]);
        let (usage, _) = measure(|| {
            if gp.output_count() > 1 {
                predictor.select_output(1)?;
            }
            predictor.at(&[0.2, 0.5, 0.7])?;
            predictor.with_gradients(&[0.9, 0.1, 0.4], &mut by_mean, &mut by_variance)
        })?;
        assert_eq!(usage.calls, 0, "{}", std::any::type_name_of_val(gp));
        Ok(())
    }
    let (x, y) = data(70, 3, 0);
    let mut y: Vec<_> = y.iter().map(|&y| [y, y * y, -y, y.sin()]).collect();
    check(&PairwiseGp::builder().build(&x, &[[0, 1], [2, 1]])?)?;
    check(&VariationalGp::builder().build(&x, &y)?)?;
    check(&KroneckerMultiTask::new().builder().build(&x, &y)?)?;
    check(&HigherOrder::new([2, 2]).builder().build(&x, &y)?)?;
    y.iter_mut().step_by(2).for_each(|curve| curve[2..].fill(f64::NAN));
    for route in [Route::Complement, Route::Observed, Route::Iterative] {
        check(&LatentKronecker::new([0.0, 1.0, 2.0, 3.0]).route(route).builder().build(&x, &y)?)?;
    }
    Ok(())
}

fn a_repeated_objective_allocates_only_packing_buffers() -> Result<()> {
    for (n, d, packs) in [(50, 6, false), (300, 10, false), (600, 3, false), (100, 120, true)] {
        let (x, y) = data(n, d, 0);
        let mut objective = Gp::builder().kernel(composite(d)).objective(&x, &y)?;
        let (theta, mut gradient) = (objective.start(), objective.start());
        let usage = on_one_thread(|| {
            objective.value_and_gradient(&theta, &mut gradient)?;
            measure(|| objective.value_and_gradient(&theta, &mut gradient))
        })?
        .0;
        assert!(usage.kept == 0 && usage.peak < MIB, "{n} x {d}");
        assert!(packs || usage.calls == 0, "{n} x {d}: {} calls", usage.calls);
    }
    Ok(())
}

fn transforms_and_several_outputs_add_no_allocation() -> Result<()> {
    let ((x, y), mut gradients) = (data(40, 3, 0), [[0.0; 3]; 2]);
    let y: Vec<_> = y.iter().map(|&y| [y, y * y]).collect();
    let shift = Perturbation::from_fn(1, 1, |x, out| out[0] = 0.1 * x[0]).on([1]);
    let builder = Gp::builder().input_transform(shift).input_transform(Log10::new().on([0]));
    let builder = builder.input_transform(Warp::new()).multi_output();
    let gp = builder.clone().build(&x, &y)?;
    let (mut predictor, [by_mean, by_variance]) = (gp.predictor(), &mut gradients);
    let (usage, _) = measure(|| {
        predictor.select_output(1)?;
        predictor.with_gradients(&x[5], by_mean, by_variance)
    })?;
    assert_eq!(usage.calls, 0);

    let mut objective = builder.objective(&x, &y)?;
    let (theta, mut gradient) = (objective.start(), objective.start());
    objective.value_and_gradient(&theta, &mut gradient)?;
    assert_eq!(measure(|| objective.value_and_gradient(&theta, &mut gradient))?.0.calls, 0);
    Ok(())
}

/// Keeps the pool's own queues out of the count.
fn on_one_thread<O: Send>(work: impl FnOnce() -> O + Send) -> O {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work)
}

fn a_fit_holds_two_matrices_and_a_model_one() -> Result<()> {
    let (n, d) = (2000, 10);
    let (x, y) = data(n, d, 0);
    let builder = Gp::builder()
        .kernel(composite(d))
        .fit_options(Fit::default().optimizer(Adam { steps: 1, ..Adam::default() }));
    // The first large product gives each thread faer's packing buffer, which it keeps.
    builder.clone().fit(&x[..900], &y[..900])?;
    let (usage, _gp) = measure(|| builder.fit(&x, &y))?;
    let (square, linear) = (8 * n * n, 8 * n * (10 * d + 40));
    assert!(usage.peak <= square * 22 / 10 + linear + threads::available() * MIB, "{}", usage.peak);
    assert!(usage.kept <= square + linear, "{}", usage.kept);
    Ok(())
}

fn a_long_query_streams() -> Result<()> {
    let ((x, y), queries) = (data(100, 1, 0), points(200_000, 1, 1).concat());
    let gp = SingleTaskGp::fit(&x, &y)?;
    let (usage, _prediction) = measure(|| gp.predict(&queries))?;
    assert!(usage.peak - usage.kept < threads::available() * MIB);
    Ok(())
}

#[test]
fn memory() -> Result<()> {
    a_predictor_never_allocates()?;
    structured_predictors_never_allocate()?;
    the_other_engines_predictors_never_allocate()?;
    a_path_never_allocates()?;
    lists_and_deterministic_models_never_allocate()?;
    a_repeated_objective_allocates_only_packing_buffers()?;
    transforms_and_several_outputs_add_no_allocation()?;
    a_fit_holds_two_matrices_and_a_model_one()?;
    a_long_query_streams()
}
