//! Checks the library against reference cases, through its public API.
//!
//! A family builds what a case describes and answers by key. Every key of the case's `expect`
//! must be answered, within its tolerance.

mod any_kernel;
mod bayesian;
mod case;
mod compare;
mod conditional;
mod deterministic;
mod exact;
mod kernels;
mod keys;
mod kronecker;
mod lists;
mod multi_task;
mod pairwise;
mod priors;
mod robust;
mod structured;
mod task_kernels;
mod transforms;
mod variational;

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use case::{Answers, Case};
use serde_json::Value;

/// The answers of the case's family.
fn answer(case: &Case) -> Result<Answers> {
    match case.family.as_str() {
        family if priors::FAMILIES.contains(&family) => priors::answer(case),
        family if kernels::FAMILIES.contains(&family) => kernels::answer(case),
        "prior_lkj_covariance" => task_kernels::lkj(case),
        "kernel_index" | "kernel_positive_index" => task_kernels::index(case),
        "multi_task" => multi_task::multi_task(case),
        "lcem" => multi_task::lcem(case),
        "hierarchical_multi_task" => multi_task::hierarchical(case),
        "heterogeneous_multi_task" => multi_task::heterogeneous(case),
        "kernel_sac" | "kernel_lcea" | "kernel_hierarchical" | "kernel_multi_task_conditional" => {
            conditional::kernel(case)
        }
        "sac" | "lcea" | "hierarchical" => conditional::model(case),
        "hierarchy" => conditional::hierarchy(case),
        family if transforms::INPUT_FAMILIES.contains(&family) => transforms::inputs(case),
        family if transforms::OUTCOME_FAMILIES.contains(&family) => transforms::outcomes(case),

        "single_task" => exact::single_task(case),
        "model_list" => lists::answer(case),
        "kronecker_multi_task" => kronecker::multi_task(case),
        "higher_order" => kronecker::higher_order(case),
        "latent_kronecker" => kronecker::latent(case),
        "nubo" => exact::nubo(case),
        "deterministic" => deterministic::closed_form(case),
        "ensemble" => deterministic::ensemble(case),
        "derived_deterministic" => deterministic::derived(case),
        "matheron_path" => deterministic::paths(case),
        "fantasize" => deterministic::fantasize(case),
        family if structured::FAMILIES.contains(&family) => structured::answer(case),
        family if family.starts_with("bayesian_") => bayesian::answer(case),
        "pairwise" => pairwise::model(case),
        "pairwise_likelihood" => pairwise::likelihood(case),

        "sparse_outlier" => robust::sparse_outlier(case),
        "relevance_pursuit" => robust::relevance_pursuit(case),
        "variational" => variational::uncollapsed(case),
        "variational_collapsed" => variational::collapsed(case),
        "inducing_allocator" => variational::allocator(case),

        family => bail!("unknown family `{family}`"),
    }
}

/// Counts of cases.
#[derive(Debug, Default)]
pub struct Tally {
    /// Those in which every key was right.
    pub passed: usize,
    /// The others.
    pub failed: usize,
}

/// Checks one case; the error says what is wrong.
pub fn check_case(case: Value) -> Result<()> {
    let case = Case::new(case)?;
    let answers = catch_unwind(|| answer(&case)).map_err(|_| anyhow!("panicked"))??;
    compare::all_keys(&case, &answers)
}

/// Checks each `directory/<family>/<name>.json` whose family and name contain one of `filters`,
/// or all if there is none, and prints a line for each.
pub fn check_directory(directory: &Path, filters: &[&str]) -> Result<Tally> {
    let mut tally = Tally::default();
    for family in entries(directory)?.into_iter().filter(|path| path.is_dir()) {
        for path in
            entries(&family)?.into_iter().filter(|path| path.extension() == Some("json".as_ref()))
        {
            let name = path.strip_prefix(directory)?.with_extension("").display().to_string();
            if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
                continue;
            }
            match (|| check_case(serde_json::from_slice(&std::fs::read(&path)?)?))() {
                Ok(()) => {
                    tally.passed += 1;
                    println!("ok    {name}");
                }
                Err(error) => {
                    tally.failed += 1;
                    println!("FAIL  {name}: {error:#}");
                }
            }
        }
    }
    Ok(tally)
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        directory.read_dir().with_context(|| format!("cannot list {}", directory.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
