use gp_core::Result;
use gp_core::kernel::{Embedding, EmbeddingOptions, Rbf};
use gp_core::prior::LogNormal;

use super::{MultiTask, MultiTaskGp, TaskRecipe};

/// The model that [`MultiTask::lcem`] builds.
pub type LcemGp = MultiTaskGp<Rbf<LogNormal>, Embedding>;

/// The task covariance of [`MultiTask::lcem`], before it knows the number of tasks.
#[derive(Clone, Debug, Default)]
pub struct EmbeddedTasks(pub EmbeddingOptions);

impl TaskRecipe for EmbeddedTasks {
    type Covariance = Embedding;

    fn covariance_for(self, tasks: usize) -> Result<Embedding> {
        self.0.build(tasks)
    }
}

impl MultiTask<EmbeddedTasks> {
    /// The multi-task model with latent context embeddings (LCE-M), whose task covariance is an
    /// [`Embedding`]. Choose it for many tasks, or tasks with known features: its parameters grow
    /// with the number of tasks, not with its square.
    ///
    /// The rows of the `embedding` options are in the order of ascending task id.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<[f64; 2]> = (0..24).map(|i| [f64::from(i) / 23.0, f64::from(i % 3)]).collect();
    /// let y: Vec<f64> = x.iter().map(|[x, task]| (5.0 * x + 0.2 * task).sin()).collect();
    /// let gp: LcemGp = MultiTask::lcem(-1, EmbeddingOptions::default()).builder().fit(&x, &y)?;
    /// assert!(gp.task_covariance()?[(0, 1)] > 0.5);
    /// # Ok::<(), gp_models::Error>(())
    /// ```
    pub fn lcem(task_feature: isize, embedding: EmbeddingOptions) -> Self {
        MultiTask::new(task_feature).task_kernel(EmbeddedTasks(embedding))
    }
}
