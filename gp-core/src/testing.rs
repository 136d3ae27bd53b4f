//! Property tests for any kernel, built-in or your own.
//!
//! ```
//! use gp_core::{kernel::Matern32, testing::check_kernel};
//!
//! check_kernel(&Matern32::ard(3), 3);
//! ```

use faer::{Mat, MatRef};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};
use proptest::{prop_assert, prop_assert_eq};

use crate::Real;
use crate::covariance::{CovarianceOf, PointsOf, Workspace};
use crate::kernel::{Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::{Cholesky, Scratch, cast};
use crate::params::{Named, Path};
use crate::random::{Rng, normal, seeded, uniform};

type Outcome<T = ()> = Result<T, TestCaseError>;

/// Checks `kernel` on random points of the unit cube of `width` columns, some of them coincident,
/// at random parameters near its own:
///
/// - the matrix is symmetric and positive semi-definite, and its diagonal is the kernel's;
/// - tiles agree with pair-by-pair evaluation, and `f32` with `f64`;
/// - gradients by the parameters and by the points agree with finite differences.
///
/// # Panics
/// If a property fails, saying which and where. The points are the same in every run.
pub fn check_kernel<K: Kernel>(kernel: &K, width: usize) {
    check_kernel_on(kernel, &vec![Domain::Interval(0.0, 1.0); width]);
}

/// The values that a column can take.
#[derive(Clone, Debug)]
pub enum Domain {
    /// Any number between these two.
    Interval(f64, f64),
    /// One of these, such as category codes or tasks. No derivative by it is checked.
    Levels(Vec<f64>),
}

/// [`check_kernel`] with a [`Domain`] for each column.
pub fn check_kernel_on<K: Kernel>(kernel: &K, domains: &[Domain]) {
    if let Err(error) = kernel.validate().and_then(|()| kernel.roles(domains.len())) {
        panic!("{} is not valid: {error}", kernel.structure());
    }
    let config = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 8,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(3..40_usize, 0..u64::MAX), |(n, seed)| {
        let rng = &mut seeded(seed);
        let (kernel, x) = (perturbed(kernel, rng), points(domains, n, rng));
        let matrix = check_values(&kernel, x.as_ref())?;
        check_gradients(&kernel, x.as_ref(), matrix.as_ref(), domains, rng)
    });
    if let Err(failure) = outcome {
        panic!("{}: {failure}", kernel.structure());
    }
}

fn perturbed<K: Kernel>(kernel: &K, rng: &mut Rng) -> K {
    let mut kernel = kernel.clone();
    kernel.visit_mut(&Path::ROOT, &mut |_, entry| {
        let (lower, upper) = entry.settings.bounds();
        for value in entry.values {
            let moved = *value * (0.2 * normal(rng)).exp();
            *value = if lower < moved && moved < upper { moved } else { *value };
        }
    });
    kernel
}

/// Random rows, of which the last repeats the first.
fn points(domains: &[Domain], n: usize, rng: &mut Rng) -> Mat<f64> {
    let x = Mat::from_fn(n - 1, domains.len(), |_, j| match &domains[j] {
        Domain::Interval(low, high) => low + (high - low) * (0.01 + 0.98 * uniform(rng)),
        Domain::Levels(levels) => levels[(uniform(rng) * levels.len() as f64) as usize],
    });
    Mat::from_fn(n, domains.len(), |i, j| x[(i % (n - 1), j)])
}

fn bound<K: Kernel, T: Real>(
    kernel: &K,
    x: MatRef<'_, f64>,
) -> Outcome<(CovarianceOf<K, T>, PointsOf<K, T>)> {
    let covariance = CovarianceOf::<K, T>::new(kernel, Inputs::new(x));
    let points = covariance.points(Inputs::new(x), "x")?;
    Ok((covariance, points))
}

fn matrix<K: Kernel, T: Real>(kernel: &K, x: MatRef<'_, f64>) -> Outcome<Mat<f64>> {
    let ((covariance, points), mut out) =
        (bound::<K, T>(kernel, x)?, Mat::zeros(x.nrows(), x.nrows()));
    covariance.fill(&points, &points, out.as_mut(), &mut Workspace::default());
    Ok(cast(out.as_ref()))
}

#[track_caller]
fn close(what: impl std::fmt::Display, got: f64, want: f64, tolerance: f64) -> Outcome {
    prop_assert!((got - want).abs() <= tolerance, "{what} is {got}, expected {want}");
    Ok(())
}

fn check_values<K: Kernel>(kernel: &K, x: MatRef<'_, f64>) -> Outcome<Mat<f64>> {
    let (n, full, single) = (x.nrows(), matrix::<K, f64>(kernel, x)?, matrix::<K, f32>(kernel, x)?);
    prop_assert!(full.is_all_finite(), "a covariance is not finite");
    let (size, scratch) = (full.norm_max(), &mut Scratch::default());
    let (covariance, all) = bound::<K, f64>(kernel, x)?;
    let mut diagonal = vec![0.0; n];
    covariance.fill_diagonal(&all, &mut diagonal, scratch);
    let alone = (0..n)
        .map(|i| covariance.points(Inputs::new(x.subrows(i, 1)), "x"))
        .collect::<Result<Vec<_>, _>>()?;
    for i in 0..n {
        close(format_args!("diagonal entry {i}"), diagonal[i], full[(i, i)], 1e-11 * size)?;
        for j in 0..n {
            let mut pair = [0.0];
            covariance.tiles.fill(
                Tile::grid(&alone[i].prepared, 0..1, &alone[j].prepared, 0..1),
                &mut pair,
                scratch,
            );
            close(format_args!("k({i}, {j}) alone"), pair[0], full[(i, j)], 1e-11 * size)?;
            close(
                format_args!("k({i}, {j}) transposed"),
                full[(j, i)],
                full[(i, j)],
                1e-11 * size,
            )?;
            close(format_args!("k({i}, {j}) in f32"), single[(i, j)], full[(i, j)], 1e-4 * size)?;
        }
    }
    let definite = Cholesky::default().factor(n, |mut a| {
        a.copy_from(&full);
        (0..n).for_each(|i| a[(i, i)] += 1e-10 * size + 1e-300);
    });
    prop_assert!(definite, "the matrix is not positive semi-definite");
    Ok(full)
}

/// `sum(weights ∘ K)` by each of the engine's routes, with its derivatives.
fn pull_backs<K: Kernel, T: Real>(
    kernel: &K,
    x: MatRef<'_, f64>,
    weights: MatRef<'_, f64>,
) -> Outcome<[(f64, Vec<f64>); 3]> {
    let ((covariance, points), workspace) = (bound::<K, T>(kernel, x)?, &mut Workspace::default());
    let (n, mut weights) = (x.nrows(), cast::<f64, T>(weights));
    let mut routes = [(); 3].map(|()| (0.0, vec![0.0; kernel.count() + n * x.ncols()]));
    for (route, (total, derivatives)) in routes.iter_mut().enumerate() {
        let (params, inputs) = derivatives.split_at_mut(kernel.count());
        if route == 0 {
            *total = covariance.pull_back_symmetric(
                &points,
                weights.as_ref(),
                Gradient::by_params(params),
                workspace,
            );
            covariance.pull_back_symmetric(
                &points,
                weights.as_ref(),
                Gradient::by_inputs(inputs, x.ncols()),
                workspace,
            );
            continue;
        }
        let mut gradient = Gradient::new(Some(params), Some(inputs), x.ncols());
        if route == 2 {
            let diagonal: Vec<T> = (0..n).map(|i| std::mem::take(&mut weights[(i, i)])).collect();
            *total = covariance.pull_back_diagonal(
                &points,
                &diagonal,
                gradient.part(0),
                workspace.scratch(),
            );
        }
        *total += covariance.pull_back(
            &points,
            &points,
            weights.as_ref(),
            gradient.inputs_scaled(2.0),
            workspace,
        );
    }
    Ok(routes)
}

fn check_gradients<K: Kernel>(
    kernel: &K,
    x: MatRef<'_, f64>,
    full: MatRef<'_, f64>,
    domains: &[Domain],
    rng: &mut Rng,
) -> Outcome {
    let (n, random) = (x.nrows(), Mat::from_fn(x.nrows(), x.nrows(), |_, _| normal(rng)));
    let weights = &random + random.transpose();
    let weigh = |k: MatRef<'_, f64>| {
        (0..n * n).map(|at| weights[(at % n, at / n)] * k[(at % n, at / n)]).sum::<f64>()
    };
    let size = n as f64 * full.norm_max();

    let [(total, exact), others @ ..] = pull_backs::<K, f64>(kernel, x, weights.as_ref())?;
    close("the pullback's sum", total, weigh(full), 1e-10 * size)?;
    let largest = exact.iter().fold(size, |largest, derivative| derivative.abs().max(largest));
    let single = pull_backs::<K, f32>(kernel, x, weights.as_ref())?;
    for ((sum, derivatives), tolerance) in
        others.iter().map(|route| (route, 1e-9)).chain(single.iter().map(|route| (route, 2e-3)))
    {
        close("the sum by another route", *sum, total, tolerance * size)?;
        for (index, (got, want)) in derivatives.iter().zip(&exact).enumerate() {
            close(
                format_args!("derivative {index} by another route or in f32"),
                *got,
                *want,
                tolerance * largest,
            )?;
        }
    }

    let ((covariance, points), mut values) = (bound::<K, f64>(kernel, x)?, vec![f64::NAN; n]);
    let column = Tile::grid(&points.prepared, 0..n, &points.prepared, 1..2);
    covariance.tiles.pull_back(
        column,
        weights.col_as_slice(1),
        Some(&mut values),
        Gradient::new(None, None, 0),
        &mut Scratch::default(),
    );
    (0..n).try_for_each(|i| {
        close("a value from the pullback", values[i], full[(i, 1)], 1e-11 * size)
    })?;

    let (flat, names) = (kernel.flat(), kernel.names());
    prop_assert_eq!(flat.len(), kernel.count());
    for (index, name) in names.iter().enumerate() {
        let step = 1e-5 * flat[index].abs().max(1e-2);
        let at = |offset: f64| {
            let (mut kernel, mut flat) = (kernel.clone(), flat.clone());
            flat[index] += offset;
            kernel.set_flat(&flat);
            matrix::<K, f64>(&kernel, x).map(|k| weigh(k.as_ref()))
        };
        close(
            format_args!("the derivative by {name}"),
            exact[index],
            (at(step)? - at(-step)?) / (2.0 * step),
            1e-6 * largest,
        )?;
    }
    // Row 0 has a twin, where a kernel with a kink has only its symmetric derivative.
    for (i, j) in [0, 1].into_iter().flat_map(|i| (0..x.ncols()).map(move |j| (i, j))) {
        let Domain::Interval(low, high) = domains[j] else { continue };
        let step = 1e-7 * (high - low);
        let at = |offset: f64| {
            let mut x = x.to_owned();
            x[(i, j)] += offset;
            matrix::<K, f64>(kernel, x.as_ref()).map(|k| weigh(k.as_ref()))
        };
        let (got, want) =
            (exact[flat.len() + i * x.ncols() + j], (at(step)? - at(-step)?) / (2.0 * step));
        close(format_args!("the derivative by x[{i}][{j}]"), got, want, 1e-5 * largest)?;
    }
    Ok(())
}
