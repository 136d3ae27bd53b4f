use faer::Mat;
use gp_core::linalg::check_memory;
use gp_core::random::{normal, seeded};
use gp_core::special::normal_quantile;
use gp_core::{Error, Result};
use sobol_burley::parts::{hash, owen_scramble_rev, sobol_rev};

/// The Sobol sequence has this many dimensions and stops refining after this many points.
const SOBOL_DIMENSIONS: usize = 256;
const SOBOL_POINTS: usize = 1 << 16;

/// A seeded source of standard normal base samples. A column does not depend on how many others
/// there are, so appending points to a query keeps the earlier points' samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    /// Independent draws from this seed.
    Normal(u64),
    /// An Owen-scrambled Sobol sequence from this seed, which integrates with less error. It gives
    /// up to 65,536 rows. Each further 256 columns repeat the sequence in a shuffled order.
    Sobol(u64),
}

impl Sampler {
    /// `count` rows of `width` standard normal numbers.
    pub fn base_samples(self, count: usize, width: usize) -> Result<Mat<f64>> {
        check_memory::<f64>("the base samples", count as u128 * width as u128, "ask for fewer")?;
        match self {
            Self::Normal(seed) => {
                let (mut rng, mut base) = (seeded(seed), Mat::zeros(count, width));
                (0..width).for_each(|j| base.col_as_slice_mut(j).fill_with(|| normal(&mut rng)));
                Ok(base)
            }
            Self::Sobol(seed) => {
                let mut base = Self::sobol_points(seed, count, width)?;
                for j in 0..width {
                    base.col_as_slice_mut(j).iter_mut().for_each(|u| *u = normal_quantile(*u));
                }
                Ok(base)
            }
        }
    }

    /// `count` scrambled Sobol points strictly inside the unit cube of `width` dimensions.
    pub fn sobol_points(seed: u64, count: usize, width: usize) -> Result<Mat<f64>> {
        if count > SOBOL_POINTS {
            return Err(Error::option(
                "count",
                format!("a Sobol sequence has {SOBOL_POINTS} points"),
            ));
        }
        check_memory::<f64>("the Sobol points", count as u128 * width as u128, "ask for fewer")?;
        let seed = hash(hash(seed as u32) ^ (seed >> 32) as u32);
        Ok(Mat::from_fn(count, width, |i, j| {
            let mut index = (i as u32).reverse_bits();
            if j >= SOBOL_DIMENSIONS {
                index = owen_scramble_rev(index, hash(!seed ^ (j / SOBOL_DIMENSIONS) as u32));
            }
            let point = sobol_rev(index, (j % SOBOL_DIMENSIONS) as u32);
            let bits = owen_scramble_rev(point, hash(seed ^ j as u32)).reverse_bits();
            (f64::from(bits) + 0.5) / 2_f64.powi(32)
        }))
    }
}
