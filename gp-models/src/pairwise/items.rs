//! Items and their comparisons: checking them, and merging duplicates.

use faer::{Mat, MatRef};
use gp_core::kernel::Inputs;
use gp_core::linalg::check_memory;
use gp_core::rows::Rows;
use gp_core::transform::{InputTransforms, Phase, Trace};
use gp_core::{Error, Result};

/// Reads `[winner, loser]` pairs from a table of numbers, such as two columns of a file.
pub fn comparisons_from(rows: impl Rows) -> Result<Vec<[usize; 2]>> {
    let table = rows.checked("comparisons", 2)?;
    let index = |at: (usize, usize)| match table.view()[at] {
        value if value as u32 as f64 == value => Ok(value as usize),
        value => Err(Error::domain("comparisons", at, value, "the index of an item")),
    };
    (0..table.view().nrows()).map(|row| Ok([index((row, 0))?, index((row, 1))?])).collect()
}

/// Checks that each comparison is of two different items out of `items`.
pub(super) fn check_comparisons(comparisons: &[[usize; 2]], items: usize) -> Result<()> {
    for (row, pair) in comparisons.iter().enumerate() {
        let (column, requirement) = match pair.iter().position(|&index| index >= items) {
            Some(column) => (column, format!("below {items}, the number of items")),
            None if pair[0] == pair[1] => (1, "another item than the winner".to_owned()),
            None => continue,
        };
        return Err(Error::domain("comparisons", (row, column), pair[column] as f64, requirement));
    }
    Ok(())
}

/// A model's items and comparisons, as given and with duplicates merged.
#[derive(Clone)]
pub(super) struct Items {
    pub(super) given: Mat<f64>,
    pub(super) comparisons: Vec<[usize; 2]>,
    /// The place of each given row among the kept ones.
    pub(super) places: Vec<usize>,
    /// The kept rows, on the user's scale.
    pub(super) kept: Mat<f64>,
    /// The same through the transforms.
    pub(super) trace: Trace,
}

impl Items {
    /// Merges each row into the nearest earlier kept row that, after the transforms, is within
    /// `absolute + relative · max(‖x‖∞, ‖x'‖∞)` of it in the maximum norm.
    pub(super) fn new(
        x: MatRef<'_, f64>,
        comparisons: &[[usize; 2]],
        input: &InputTransforms,
        tolerances: (f64, f64),
    ) -> Result<Self> {
        let x = x.checked("x", input.input_width())?.view().to_owned();
        check_comparisons(comparisons, x.nrows())?;
        let mut trace = Trace::default();
        input.apply(x.as_ref(), Phase::Training, &mut trace)?;
        Error::check_size("transformed x", "rows", x.nrows(), trace.output().nrows())?;
        let (kept, places) = merge(trace.output().transpose().to_owned(), tolerances)?;
        let mut items = Self {
            kept: Mat::from_fn(kept.len(), x.ncols(), |i, j| x[(kept[i], j)]),
            given: x,
            comparisons: comparisons.to_vec(),
            places,
            trace,
        };
        items.transform(input).map(|()| items)
    }

    pub(super) fn transform(&mut self, input: &InputTransforms) -> Result<()> {
        input.apply(self.kept.as_ref(), Phase::Training, &mut self.trace)
    }

    pub(super) fn len(&self) -> usize {
        self.kept.nrows()
    }

    pub(super) fn inputs(&self) -> Inputs<'_> {
        self.trace.inputs()
    }

    /// The comparisons between kept rows.
    pub(super) fn renumbered(&self) -> Vec<[usize; 2]> {
        self.comparisons.iter().map(|pair| pair.map(|row| self.places[row])).collect()
    }
}

/// Refuses at once a model of `n` items whose square buffers cannot be had.
fn check_fits(n: usize) -> Result<()> {
    check_memory::<f64>("a pairwise model", 6 * (n as u128).pow(2), "pass fewer items")
}

/// Which of the `points`, one a column, are kept, and the place of each among those.
fn merge(points: Mat<f64>, (absolute, relative): (f64, f64)) -> Result<(Vec<usize>, Vec<usize>)> {
    let point = |i: usize| points.col_as_slice(i);
    let size = |i: usize| point(i).iter().fold(0.0, |size, x| x.abs().max(size));
    let sizes: Vec<f64> = (0..points.ncols()).map(size).collect();
    let (mut kept, mut places) = (Vec::<usize>::new(), Vec::new());
    for row in 0..points.ncols() {
        let distance = |(place, &other): (usize, &usize)| {
            let reach = absolute + relative * sizes[row].max(sizes[other]);
            let mut gaps = point(row).iter().zip(point(other)).map(|(a, b)| (a - b).abs());
            Some((place, gaps.try_fold(0.0, |most, gap| (gap < reach).then(|| gap.max(most)))?))
        };
        let nearest =
            kept.iter().enumerate().filter_map(distance).min_by(|a, b| a.1.total_cmp(&b.1));
        places.push(nearest.map_or(kept.len(), |(place, _)| place));
        if nearest.is_none() {
            kept.push(row);
            if kept.len().is_multiple_of(4096) {
                check_fits(kept.len())?;
            }
        }
    }
    check_fits(kept.len()).map(|()| (kept, places))
}
