use faer::{Mat, MatRef};
use gp_core::rows::{Rows, check_indices};
use gp_core::{Error, Result};

use super::supervised::distinct_names;

/// Items, and groups of them that someone has ranked.
///
/// Rank 0 is best, and after a tie of `k` items the next rank is `k` higher.
///
/// ```
/// use gp_models::prelude::*;
///
/// // Items 2 and 0 tie for first place, ahead of item 1.
/// let data = RankingDataset::new(&[0.1, 0.5, 0.9], &[[2, 1, 0]], &[[0, 2, 0]])?;
/// assert_eq!(data.comparisons(), [[2, 1], [0, 1]]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RankingDataset {
    items: Mat<f64>,
    groups: Vec<Vec<usize>>,
    ranks: Vec<Vec<usize>>,
    feature_names: Vec<String>,
}

impl RankingDataset {
    /// Takes the `items` as rows, `groups` of two or more row numbers, and the rank of each entry
    /// of each group.
    pub fn new(
        items: impl Rows,
        groups: &[impl AsRef<[usize]>],
        ranks: &[impl AsRef<[usize]>],
    ) -> Result<Self> {
        let items = items.finite("items")?.view().to_owned();
        let groups: Vec<_> = groups.iter().map(|group| group.as_ref().to_vec()).collect();
        let ranks: Vec<_> = ranks.iter().map(|ranks| ranks.as_ref().to_vec()).collect();
        Error::check_size("ranks", "rows", groups.len(), ranks.len())?;
        for (row, (group, ranks)) in groups.iter().zip(&ranks).enumerate() {
            check_group(row, group, ranks, items.nrows())?;
        }
        let feature_names = (0..items.ncols()).map(|j| format!("x{j}")).collect();
        Ok(Self { items, groups, ranks, feature_names })
    }

    /// Names each column of the items.
    pub fn with_names(self, features: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let feature_names = distinct_names("feature_names", features, self.items.ncols())?;
        Ok(Self { feature_names, ..self })
    }

    /// The items, one a row.
    pub fn items(&self) -> MatRef<'_, f64> {
        self.items.as_ref()
    }

    /// The name of each column of the items.
    pub fn feature_names(&self) -> &[String] {
        &self.feature_names
    }

    /// The items of each group.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// The ranks within each group.
    pub fn ranks(&self) -> &[Vec<usize>] {
        &self.ranks
    }

    /// `[winner, loser]` for every two items of a group whose ranks differ.
    pub fn comparisons(&self) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for (group, ranks) in self.groups.iter().zip(&self.ranks) {
            for a in 0..group.len() {
                pairs.extend((a + 1..group.len()).filter(|&b| ranks[a] != ranks[b]).map(|b| {
                    if ranks[a] < ranks[b] { [group[a], group[b]] } else { [group[b], group[a]] }
                }));
            }
        }
        pairs
    }
}

fn check_group(row: usize, group: &[usize], ranks: &[usize], items: usize) -> Result<()> {
    if group.len() < 2 {
        return Err(Error::option("groups", format!("group {row} has fewer than two items")));
    }
    check_indices("groups", group, items).map_err(|error| match error {
        Error::InvalidOption { problem, .. } => {
            Error::option("groups", format!("in group {row}, item {problem}"))
        }
        other => other,
    })?;
    Error::check_size("ranks", "entries in a row", group.len(), ranks.len())?;
    ranks.iter().enumerate().try_for_each(|(column, &rank)| {
        let better = ranks.iter().filter(|&&other| other < rank).count();
        let requirement = format_args!("{better}, the number of items ranked ahead of it");
        match better == rank {
            true => Ok(()),
            false => Err(Error::domain("ranks", (row, column), rank as f64, requirement)),
        }
    })
}
