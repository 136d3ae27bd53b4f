//! When and how work is split over the threads of the current rayon pool.
//!
//! Splits depend on the size of the job and of the pool alone, never on scheduling, so results
//! repeat bit for bit. Without the `parallel` feature everything runs on the calling thread.

use std::sync::Mutex;

#[cfg(feature = "parallel")]
use rayon::prelude::*;

/// Floating-point operations that pay for waking one more thread.
const WORK_PER_THREAD: f64 = 8e6;

/// How many threads a job of about `flops` operations should use.
pub fn for_work(flops: f64) -> usize {
    let wanted = (flops / WORK_PER_THREAD) as usize;
    if wanted < 2 { 1 } else { wanted.min(available()) }
}

/// The size of the current pool.
pub fn available() -> usize {
    #[cfg(feature = "parallel")]
    return rayon::current_num_threads();
    #[cfg(not(feature = "parallel"))]
    1
}

/// [`for_work`], as faer takes it.
pub fn par(flops: f64) -> faer::Par {
    match for_work(flops) {
        #[cfg(feature = "parallel")]
        threads @ 2.. => faer::Par::rayon(threads),
        _ => faer::Par::Seq,
    }
}

/// The column that leaves `part` shares in `whole` on its left, of the entries that these `columns`
/// of a lower triangle of this `order` hold.
pub(crate) fn split_triangle(
    order: usize,
    columns: std::ops::Range<usize>,
    part: usize,
    whole: usize,
) -> usize {
    let (share, area) =
        (part as f64 / whole as f64, |column: usize| ((order - column) as f64).powi(2));
    let remaining = ((1.0 - share) * area(columns.start) + share * area(columns.end)).sqrt();
    order.saturating_sub(remaining as usize).clamp(columns.start, columns.end)
}

/// Runs two jobs, side by side if a thread is free.
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let (mut a, mut b, mut first, mut second) = (Some(a), Some(b), None, None);
    run_both(&mut || first = a.take().map(|a| a()), &mut || second = b.take().map(|b| b()));
    first.zip(second).expect("both jobs ran")
}

/// Maps independent, sizeable jobs over the pool, keeping their order.
pub fn map<I: Send, O: Send>(
    items: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> O + Send + Sync,
) -> Vec<O> {
    map_sized(f64::INFINITY, items, job)
}

/// [`map`] for jobs that may be too small for threads: `flops` is the work of all together.
pub fn map_sized<I: Send, O: Send>(
    flops: f64,
    items: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> O + Send + Sync,
) -> Vec<O> {
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    run_each(flops, slots.len(), &|index| {
        let (item, result) = &mut *slots[index].lock().expect("a slot has one user");
        *result = item.take().map(&job);
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
}

// These two take their jobs as `dyn`, so that rayon is compiled once and not for every closure.

fn run_both(a: &mut (dyn FnMut() + Send), b: &mut (dyn FnMut() + Send)) {
    #[cfg(feature = "parallel")]
    rayon::join(a, b);
    #[cfg(not(feature = "parallel"))]
    let ((), ()) = (a(), b());
}

fn run_each(flops: f64, count: usize, job: &(dyn Fn(usize) + Sync)) {
    match count > 1 && for_work(flops) > 1 {
        #[cfg(feature = "parallel")]
        true => (0..count).into_par_iter().for_each(job),
        _ => (0..count).for_each(job),
    }
}
