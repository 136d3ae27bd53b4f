use faer::MatRef;
use gp_core::fit::Fit;
use gp_core::kernel::{Kernel, Role};
use gp_core::params::Named;
use gp_core::transform::{
    InputTransform, InputTransforms, Normalize, OutcomeTransform, OutcomeTransforms, Phase,
};
use gp_core::{Error, Result};

use super::KernelRecipe;
use crate::bayesian::Warping;

/// The options that every builder has; [`Configure`] sets them.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Whether to normalise first; `None` until the caller says.
    normalize: Option<bool>,
    bounds: Option<Vec<(f64, f64)>>,
    input_steps: Vec<InputTransform>,
    outcome_steps: Option<Vec<OutcomeTransform>>,
    pub(crate) fit: Fit,
    /// A last input step, which leaves the default normalisation on.
    pub(crate) warping: Option<Warping>,
}

/// The transforms and fit options of any builder.
///
/// By default continuous inputs are normalised to `[0, 1]` and outcomes standardised, since the
/// default priors assume both. Choosing a transform replaces the default on its side.
pub trait Configure: Sized {
    /// The options behind these methods.
    fn setup(&mut self) -> &mut Setup;

    /// Normalises the continuous columns before any other step. This is the default; saying so
    /// confirms that lengths set on the kernel are fractions of each column's range.
    fn normalize(mut self) -> Self {
        self.setup().normalize = Some(true);
        self
    }

    /// Normalises by the search space, one `(lower, upper)` a column, instead of by the data.
    fn bounds(mut self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        self.setup().bounds = Some(bounds.into());
        self
    }

    /// Does not normalise, so that lengths are in the data's own units.
    fn raw_inputs(mut self) -> Self {
        self.setup().normalize = Some(false);
        self
    }

    /// Appends a step to the input transforms.
    fn input_transform(mut self, step: impl Into<InputTransform>) -> Self {
        self.setup().input_steps.push(step.into());
        self
    }

    /// Appends a standardisation to the outcome transforms.
    fn standardize(self) -> Self {
        self.outcome_transform(OutcomeTransform::standardize())
    }

    /// Leaves outcomes as they are.
    fn raw_outcomes(mut self) -> Self {
        self.setup().outcome_steps = Some(Vec::new());
        self
    }

    /// Appends a step to the outcome transforms.
    fn outcome_transform(mut self, step: OutcomeTransform) -> Self {
        self.setup().outcome_steps.get_or_insert_default().push(step);
        self
    }

    /// Sets the optimiser, restarts, time budget and callback.
    fn fit_options(mut self, fit: Fit) -> Self {
        self.setup().fit = fit;
        self
    }
}

impl Configure for Setup {
    fn setup(&mut self) -> &mut Setup {
        self
    }
}

impl Setup {
    pub(crate) fn chose_inputs(&self) -> bool {
        self.normalize.is_some() || !self.input_steps.is_empty()
    }

    /// The outcome steps, if the caller chose any or chose none.
    pub(crate) fn outcome_steps(&self) -> Option<&[OutcomeTransform]> {
        self.outcome_steps.as_deref()
    }

    /// Makes and checks the kernel, and learns the input transforms that suit it from `x`.
    pub(crate) fn learn_inputs<R: KernelRecipe>(
        &self,
        recipe: R,
        x: MatRef<'_, f64>,
    ) -> Result<(R::Kernel, InputTransforms)> {
        let (width, all_continuous) = (self.output_width(x)?, vec![Role::Continuous; x.ncols()]);
        let groups = if width == x.ncols() { recipe.comparable_columns() } else { Vec::new() };
        let kernel = recipe.kernel_for(width)?;
        let roles = kernel.roles(width)?;
        if let Some(name) = kernel.customised_length().filter(|_| !self.chose_inputs()) {
            return Err(Error::AmbiguousUnits { name: format!("kernel.{name}") });
        }
        let given_roles = if width == x.ncols() { &roles } else { &all_continuous };
        let transforms = self.learn_grouped(given_roles, groups, x)?;
        if !self.input_steps.is_empty() {
            check_labels_kept(&transforms, &roles, x)?;
        }
        match &self.warping {
            Some(warping) => Ok((kernel, warping.after(transforms, &roles, x)?)),
            None => Ok((kernel, transforms)),
        }
    }

    /// The width of the transformed rows, which the kernel must know before it can give the roles.
    fn output_width(&self, x: MatRef<'_, f64>) -> Result<usize> {
        if self.input_steps.is_empty() {
            return Ok(x.ncols());
        }
        // A step may need its task column as it is, or else its other columns normalised.
        InputTransforms::learn(self.input_steps.clone(), x)
            .or_else(|_| self.learn_steps(&vec![Role::Continuous; x.ncols()], x))
            .map(|transforms| transforms.output_width())
    }

    /// Learns the input transforms for columns with these roles.
    pub(crate) fn learn_steps(
        &self,
        roles: &[Role],
        x: MatRef<'_, f64>,
    ) -> Result<InputTransforms> {
        self.learn_grouped(roles, Vec::new(), x)
    }

    fn learn_grouped(
        &self,
        roles: &[Role],
        groups: Vec<Vec<usize>>,
        x: MatRef<'_, f64>,
    ) -> Result<InputTransforms> {
        if self.normalize == Some(false) && self.bounds.is_some() {
            return Err(Error::option(
                "bounds",
                "they are for normalising, which `raw_inputs` turns off",
            ));
        }
        let mut steps = self.input_steps.clone();
        let continuous: Vec<_> =
            (0..roles.len()).filter(|&j| roles[j] == Role::Continuous).collect();
        if self.normalize.unwrap_or(steps.is_empty() || self.bounds.is_some())
            && !continuous.is_empty()
        {
            let mut step = Normalize::new().on(continuous).together(groups);
            if let Some(bounds) = &self.bounds {
                step = step.bounds(bounds.clone());
            }
            steps.insert(0, step.into());
        }
        InputTransforms::learn(steps, x)
    }

    /// Learns the chosen outcome transforms, or else a standardisation.
    pub(crate) fn learn_outcomes(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<OutcomeTransforms> {
        let steps =
            self.outcome_steps.clone().unwrap_or_else(|| vec![OutcomeTransform::standardize()]);
        OutcomeTransforms::learn(steps, x, y)
    }
}

/// Refuses transforms that change a task or category column, whose values are labels, or a parent
/// column among rows that change their width, whose raw form no longer matches.
fn check_labels_kept(
    transforms: &InputTransforms,
    roles: &[Role],
    x: MatRef<'_, f64>,
) -> Result<()> {
    /// Enough rows to catch a step that acts on queries alone, and may make many rows of each.
    const QUERIES: usize = 4;
    if !roles.iter().any(|role| matches!(role, Role::Task | Role::Category | Role::Parent)) {
        return Ok(());
    }
    let queries = if transforms.query_width() == x.ncols() { QUERIES.min(x.nrows()) } else { 0 };
    let reshapes = roles.len() != x.ncols() || roles.len() != transforms.query_width();
    for (phase, rows) in [(Phase::Training, x.nrows()), (Phase::Prediction, queries)] {
        if rows == 0 {
            continue;
        }
        let (z, copies) =
            (transforms.transform(x.subrows(0, rows), phase)?, transforms.copies(phase));
        let same = |j, source| (0..z.nrows()).all(|i| z[(i, j)] == x[(i / copies, source)]);
        let is_new = |j| !(0..x.ncols()).any(|source| same(j, source));
        for (j, role) in roles.iter().enumerate() {
            // Where the width changes, columns move, and a step may itself make category codes.
            let label = match (role, z.ncols() == x.ncols()) {
                (Role::Task, true) if !same(j, j) => "task",
                (Role::Task, false) if is_new(j) => "task",
                (Role::Parent, _) if reshapes && is_new(j) => "parent",
                (Role::Category, true) if !same(j, j) => "category",
                _ => continue,
            };
            let problem = format!("it changes the {label} column {j}; apply it to the others only");
            return Err(Error::option("input_transform", problem));
        }
    }
    Ok(())
}
