//! One input transform: its arithmetic, its direction and the phases in which it acts.

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::{
    AppendFeatures, EncodeCategories, FilterFeatures, Interactions, LearnedImputation, Log10,
    Normalize, OneHotToNumeric, Perturbation, Round, Standardize, Warp,
};
use crate::params::Params;
use crate::{Error, Result, delegate_params};

/// What points are being transformed for; a step can be switched off for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Observations that a model is fitted or conditioned on.
    Training,
    /// Queries.
    #[default]
    Prediction,
    /// The points of fantasies.
    Fantasy,
}

impl Phase {
    pub(super) const ALL: [Self; 3] = [Self::Training, Self::Prediction, Self::Fantasy];
}

/// Rows one after another.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub(super) values: &'a [f64],
    pub(super) width: usize,
}

impl<'a> Batch<'a> {
    pub(super) fn rows(self) -> std::slice::ChunksExact<'a, f64> {
        self.values.chunks_exact(self.width.max(1))
    }

    pub(super) fn matrix(self) -> MatRef<'a, f64> {
        MatRef::from_row_major_slice(self.values, self.rows().len(), self.width)
    }
}

/// The derivatives that pass through one step.
pub(super) struct Adjoints<'a> {
    pub(super) by_output: &'a [f64],
    /// Arrives zeroed.
    pub(super) by_input: &'a mut [f64],
    /// To be added to; empty if they are not wanted.
    pub(super) by_params: &'a mut [f64],
}

/// The arithmetic of one kind of input transform.
pub(super) trait Step {
    /// Learns the statistics, and sizes any parameters. It may be called again on other data.
    fn learn(&mut self, _x: Batch<'_>) -> Result<()> {
        Ok(())
    }

    fn statistics(&self) -> &[(f64, f64)] {
        &[]
    }

    fn statistics_mut(&mut self) -> &mut [(f64, f64)] {
        &mut []
    }

    /// Checks the learned step against rows of `width` columns. The methods that take rows may
    /// assume that this passed, also on a step read from a file.
    fn check(&self, width: usize) -> Result<()>;

    /// What rows of a checked `width` become.
    fn output_width(&self, width: usize) -> usize {
        width
    }

    /// The width of the rows that become `width` wide, or 0 if none do.
    fn input_width(&self, width: usize) -> usize {
        width
    }

    /// The rows that each row becomes.
    fn copies(&self) -> usize {
        1
    }

    /// Whether any entry that is not finite makes it fail, so that no pass need look for one.
    fn refuses_non_finite(&self) -> bool {
        false
    }

    /// Writes the transformed rows, all finite. Only `notes` may grow, and they are kept for the pullback.
    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()>;

    fn pull_back(&self, x: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>);

    fn inverse(&self) -> Option<&dyn Inverse> {
        None
    }
}

/// [`Step::apply`] and [`Step::pull_back`] the other way.
pub(super) trait Inverse {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()>;

    fn pull_back_undone(&self, z: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>);
}

macro_rules! kinds {
    ($($name:ident in $phases:expr),* $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::large_enum_variant, reason = "a chain holds only a few")]
        enum Kind {
            $($name($name)),*
        }

        impl Params for Kind {
            delegate_params!(step in $(Self::$name(step)),*);
        }

        impl Kind {
            #[inline]
            fn step(&self) -> &dyn Step {
                match self { $(Self::$name(step) => step),* }
            }

            fn step_mut(&mut self) -> &mut dyn Step {
                match self { $(Self::$name(step) => step),* }
            }
        }

        $(impl From<$name> for InputTransform {
            fn from(step: $name) -> Self {
                Self { kind: Kind::$name(step), reversed: false, phases: $phases.to_vec() }
            }
        })*
    };
}
kinds! {
    Normalize in Phase::ALL,
    Standardize in Phase::ALL,
    Log10 in Phase::ALL,
    Warp in Phase::ALL,
    Round in Phase::ALL,
    OneHotToNumeric in Phase::ALL,
    EncodeCategories in Phase::ALL,
    FilterFeatures in Phase::ALL,
    Interactions in Phase::ALL,
    AppendFeatures in [Phase::Prediction],
    Perturbation in [Phase::Prediction],
    LearnedImputation in Phase::ALL,
}

/// One step of [`InputTransforms`](super::InputTransforms). Each kind of step converts into it.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct InputTransform {
    #[param(flatten)]
    kind: Kind,
    #[param(skip)]
    reversed: bool,
    #[param(skip)]
    phases: Vec<Phase>,
}

/// The options that every input step has. They come after its own.
pub trait InputStep: Into<InputTransform> {
    /// Swaps the map with its inverse. Only [`Normalize`], [`Standardize`], [`Log10`] and [`Warp`]
    /// can be reversed.
    fn reversed(self) -> InputTransform {
        let step = self.into();
        InputTransform { reversed: !step.reversed, ..step }
    }

    /// Acts in these phases and no others.
    fn phases(self, phases: impl Into<Vec<Phase>>) -> InputTransform {
        InputTransform { phases: phases.into(), ..self.into() }
    }
}

impl<S: Into<InputTransform>> InputStep for S {}

impl InputTransform {
    /// Whether it is switched on for `phase`.
    #[inline]
    pub fn acts_in(&self, phase: Phase) -> bool {
        self.phases.contains(&phase)
    }

    /// What it learned: the `(origin, unit)` in `(x - origin) / unit`. [`Normalize`] and
    /// [`Standardize`] have a pair for each input column, [`Warp`] for each chosen one, and the
    /// other steps none.
    pub fn statistics(&self) -> &[(f64, f64)] {
        self.step().statistics()
    }

    pub(super) fn statistics_mut(&mut self) -> &mut [(f64, f64)] {
        self.kind.step_mut().statistics_mut()
    }

    /// The arithmetic, whatever the direction.
    #[inline]
    pub(super) fn step(&self) -> &dyn Step {
        self.kind.step()
    }

    pub(super) fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.kind.step_mut().learn(x)
    }

    pub(super) fn check(&self, width: usize) -> Result<()> {
        use Kind::{Log10, Normalize, Standardize, Warp};
        if self.reversed && !matches!(self.kind, Normalize(_) | Standardize(_) | Log10(_) | Warp(_))
        {
            return Err(Error::option("reversed", format!("`{}` cannot be", self.structure())));
        }
        self.step().check(width)
    }

    /// Whether rows may come without their last column.
    pub(super) fn supplies_task(&self) -> bool {
        matches!(&self.kind, Kind::LearnedImputation(step) if step.has_target())
    }

    fn inverse(&self) -> Result<&dyn Inverse> {
        let problem = || format!("`{}` has no inverse", self.structure());
        self.step().inverse().ok_or_else(|| Error::option("input_transform", problem()))
    }

    /// Maps `x` forwards, or backwards if `undo`.
    #[inline]
    pub(super) fn map(
        &self,
        undo: bool,
        x: Batch<'_>,
        out: &mut [f64],
        notes: &mut Vec<f64>,
    ) -> Result<()> {
        match undo == self.reversed {
            true => self.step().apply(x, out, notes),
            false => self.inverse()?.undo(x, out, notes),
        }
    }

    #[inline]
    pub(super) fn pull_back(&self, x: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>) {
        if !self.reversed {
            self.step().pull_back(x, notes, adjoints);
        } else if let Some(inverse) = self.step().inverse() {
            inverse.pull_back_undone(x, notes, adjoints);
        }
    }
}
