//! Seeded randomness. There is no global generator.

use rand::{RngExt, SeedableRng};

/// The generator used everywhere; its stream is the same in every release.
pub type Rng = rand::rngs::ChaCha8Rng;

/// The generator for a seed.
pub fn seeded(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// A standard normal draw.
pub fn normal(rng: &mut Rng) -> f64 {
    rng.sample(rand_distr::StandardNormal)
}

/// A uniform draw from `[0, 1)`.
pub fn uniform(rng: &mut Rng) -> f64 {
    rng.random()
}
