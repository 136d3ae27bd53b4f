//! Judging Markov chains, after Vehtari et al. (2021).

use std::fmt;

use gp_core::linalg::Routines;
use gp_core::special::normal_quantile;
use serde::{Deserialize, Serialize};

/// Above this R-hat, a printed report warns.
const WORRYING_R_HAT: f64 = 1.1;

/// How well the chains explored one quantity. Both figures come from the normal scores of the
/// draws' ranks, with each chain split in two, so they do not depend on the quantity's scale.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixing {
    /// The number of independent draws that would estimate its centre as well (bulk ESS).
    pub effective_draws: f64,
    /// The spread over all half chains relative to that within each. It nears 1 as they agree.
    pub r_hat: f64,
}

impl Mixing {
    /// Judges the draws of each chain, cut to the shortest. There is no verdict on chains of fewer
    /// than 8 draws, or on chains that never move.
    pub fn of(chains: &[impl AsRef<[f64]>]) -> Option<Self> {
        let len = chains.iter().map(|chain| chain.as_ref().len()).min()? / 2;
        let halves = chains.iter().flat_map(|chain| &chain.as_ref()[..2 * len]);
        let mut scores = normal_scores(&halves.copied().collect::<Vec<_>>());
        if len < 4 || scores.chunks(len).all(|half| half.iter().all(|&score| score == half[0])) {
            return None;
        }
        let (n, total) = (len as f64, scores.len() as f64);
        let centre = |half: &mut [f64]| {
            let mean = f64::total(half) / n;
            half.iter_mut().for_each(|score| *score -= mean);
            mean
        };
        let mut means: Vec<f64> = scores.chunks_mut(len).map(centre).collect();
        let grand = f64::total(&means) / means.len() as f64;
        means.iter_mut().for_each(|mean| *mean -= grand);
        let between = f64::dot(&means, &means) / (means.len() - 1) as f64;

        let autocovariance = |lag: usize| {
            scores.chunks(len).map(|half| f64::dot(half, &half[lag..])).sum::<f64>() / total
        };
        let (within, pooled) = (autocovariance(0) * n / (n - 1.0), autocovariance(0) + between);
        let correlation =
            |lag| if lag == 0 { 1.0 } else { 1.0 - (within - autocovariance(lag)) / pooled };
        // Geyer's initial monotone sequence of sums of pairs.
        let (mut time, mut ceiling) = (-1.0, f64::INFINITY);
        for pair in (0..len / 2).map(|k| correlation(2 * k) + correlation(2 * k + 1)) {
            if pair <= 0.0 {
                break;
            }
            ceiling = ceiling.min(pair);
            time += 2.0 * ceiling;
        }
        let effective_draws = total / time.max(total.log10().recip());
        Some(Self { effective_draws, r_hat: (pooled / within).sqrt() })
    }
}

/// The normal quantile of each value's rank; ties share their mean rank.
fn normal_scores(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut scores, mut below) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        let rank = below as f64 + 0.5 * (tied.len() + 1) as f64;
        let score = normal_quantile((rank - 0.375) / (values.len() as f64 + 0.25));
        tied.iter().for_each(|&index| scores[index] = score);
        below += tied.len();
    }
    scores
}

/// How sampling went. Counts are over all chains; the default stands for draws that were given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SamplingReport {
    /// The chains that ran.
    pub chains: usize,
    /// Draws after the warm-up, before thinning.
    pub samples: usize,
    /// Those whose trajectory diverged. More than a few mean that part of the posterior was missed.
    pub divergences: usize,
    /// Those whose trajectory reached the greatest depth, which costs efficiency but not accuracy.
    pub at_max_depth: usize,
    /// Gradients along all trajectories, the warm-up's included.
    pub evaluations: usize,
    /// Whether the callback or the time limit ended sampling early.
    pub stopped: bool,
    /// Each sampled entry by name, with the verdict on its draws before thinning.
    pub mixing: Vec<(String, Option<Mixing>)>,
}

impl SamplingReport {
    /// The fewest effective draws and the largest R-hat of any entry, if all could be judged.
    pub fn worst(&self) -> Option<Mixing> {
        let worse = |a: Option<Mixing>, b: Option<Mixing>| {
            let effective_draws = a?.effective_draws.min(b?.effective_draws);
            Some(Mixing { effective_draws, r_hat: a?.r_hat.max(b?.r_hat) })
        };
        self.mixing.iter().map(|(_, mixing)| *mixing).reduce(worse)?
    }
}

impl fmt::Display for SamplingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chains, samples, divergences, at_max_depth, evaluations, .. } = *self;
        if chains == 0 {
            return f.write_str("not sampled: the draws are as given");
        }
        write!(
            f,
            "NUTS took {samples} draws in {chains} chain{}: {divergences} divergent, \
             {at_max_depth} at the greatest depth, {evaluations} evaluations",
            if chains == 1 { "" } else { "s" }
        )?;
        if self.stopped {
            f.write_str("; it was stopped early")?;
        }
        match self.worst() {
            Some(Mixing { effective_draws, r_hat }) => {
                write!(
                    f,
                    "\nat least {effective_draws:.0} effective draws; R-hat up to {r_hat:.3}"
                )?;
                if r_hat > WORRYING_R_HAT {
                    f.write_str("\nwarning: the chains have not settled; take more samples")?;
                }
            }
            None => f.write_str("\nwarning: too few distinct draws to judge the chains")?,
        }
        if divergences > samples / 20 {
            f.write_str("\nwarning: many divergences; raise the warm-up or the target acceptance")?;
        }
        Ok(())
    }
}
