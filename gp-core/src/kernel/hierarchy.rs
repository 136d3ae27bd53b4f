//! Search spaces in which some columns matter only for certain values of others.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The `children` are active when the `parent` is active and equals `value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// The column that switches.
    pub parent: usize,
    /// On the user's scale; see [`Branch`] for the tolerance.
    pub value: f64,
    /// The columns that it switches on.
    pub children: Vec<usize>,
}

impl Rule {
    /// The rule that switches on `children` when column `parent` equals `value`.
    pub fn new(parent: usize, value: impl Into<f64>, children: impl Into<Vec<usize>>) -> Self {
        Self { parent, value: value.into(), children: children.into() }
    }
}

/// One step of a path: column `parent` equals `value`, within `1e-8 + 1e-5 |value|`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The column that is tested.
    pub parent: usize,
    /// What it must equal.
    pub value: f64,
}

impl Branch {
    /// Whether `x` counts as the value.
    #[inline]
    pub fn is_taken_by(&self, x: f64) -> bool {
        (x - self.value).abs() <= 1e-8 + 1e-5 * self.value.abs()
    }
}

/// Columns that are active together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// The columns, ascending.
    pub columns: Vec<usize>,
    /// The branches from the top down to them.
    pub path: Vec<Branch>,
}

/// Where [`Hierarchy::blocks`] puts the columns that are parents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Parents {
    /// In a block apart from their siblings.
    #[default]
    Separate,
    /// In one block with their siblings.
    Merged,
    /// In no block: they are only switches.
    Dropped,
}

/// A checked forest of [`Rule`]s over the columns of a row.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    rules: Vec<Rule>,
    /// The branch directly above each column.
    above: Vec<Option<Branch>>,
}

impl Hierarchy {
    /// Checks `rules` for rows of `width` columns: none is out of range, a child twice or its own
    /// ancestor, and different values of one parent can be told apart.
    pub fn new(width: usize, rules: impl Into<Vec<Rule>>) -> Result<Self> {
        let invalid = |problem: String| Err(Error::option("dependencies", problem));
        let (rules, mut above): (Vec<Rule>, _) = (rules.into(), vec![None; width]);
        for &Rule { parent, value, ref children } in &rules {
            let branch = Branch { parent, value };
            let confused = |other: &&Rule| {
                other.parent == parent && other.value != value && branch.is_taken_by(other.value)
            };
            if let Some(column) = children.iter().chain([&parent]).find(|&&j| j >= width) {
                return invalid(format!("column {column} is out of range for {width}"));
            } else if !value.is_finite() {
                return invalid(format!("column {parent} has a rule for {value}"));
            } else if let Some(Rule { value: other, .. }) = rules.iter().find(confused) {
                return invalid(format!("{value} and {other} in column {parent} count as equal"));
            }
            if let Some(child) = children.iter().find(|&&j| above[j].replace(branch).is_some()) {
                return invalid(format!("column {child} is a child twice"));
            }
        }
        let hierarchy = Self { rules, above };
        let on_cycle = |&j: &usize| hierarchy.upwards(j).take(width).any(|step| step.parent == j);
        match (0..width).find(on_cycle) {
            Some(column) => invalid(format!("column {column} is its own ancestor")),
            None => Ok(hierarchy),
        }
    }

    fn upwards(&self, column: usize) -> impl Iterator<Item = Branch> {
        let first = self.above.get(column).copied().flatten();
        std::iter::successors(first, |branch| self.above[branch.parent])
    }

    /// The number of columns in a row.
    pub fn width(&self) -> usize {
        self.above.len()
    }

    /// The columns that are nobody's child, and so always active, ascending.
    pub fn orphans(&self) -> Vec<usize> {
        (0..self.above.len()).filter(|&j| self.above[j].is_none()).collect()
    }

    /// The columns that have a rule, ascending.
    pub fn parents(&self) -> Vec<usize> {
        (0..self.above.len()).filter(|&j| self.rules.iter().any(|rule| rule.parent == j)).collect()
    }

    /// The branches from the top down to `column`; none for an orphan.
    pub fn path(&self, column: usize) -> Vec<Branch> {
        let mut path: Vec<_> = self.upwards(column).collect();
        path.reverse();
        path
    }

    /// The orphans and each rule's children as blocks, in lexicographic order.
    pub fn blocks(&self, parents: Parents) -> Vec<Block> {
        let switches = self.parents();
        let split = |mut group: Vec<usize>| {
            group.sort_unstable();
            let (own, others) = group.iter().partition(|column| switches.contains(column));
            match parents {
                Parents::Separate => [own, others],
                Parents::Merged => [group, Vec::new()],
                Parents::Dropped => [others, Vec::new()],
            }
        };
        let groups = self.rules.iter().map(|rule| rule.children.clone()).chain([self.orphans()]);
        let mut groups: Vec<_> = groups.flat_map(split).filter(|group| !group.is_empty()).collect();
        groups.sort();
        groups.into_iter().map(|columns| Block { path: self.path(columns[0]), columns }).collect()
    }
}
