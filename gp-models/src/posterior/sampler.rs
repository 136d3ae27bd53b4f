use std::sync::LazyLock;

use faer::Mat;
use gp_core::linalg::check_memory;
use gp_core::random::{normal, seeded};
use gp_core::special::{normal_pdf, normal_quantile};
use gp_core::{Error, Result, vectorize};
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
                    base.col_as_slice_mut(j).iter_mut().for_each(|u| *u = quick_quantile(*u));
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
        let (mut points, mut words) = (Mat::zeros(count, width), vec![0; count]);
        let mut indices: Vec<_> = (0..count as u32).map(u32::reverse_bits).collect();
        for j in 0..width {
            if j > 0 && j % SOBOL_DIMENSIONS == 0 {
                let shuffle = hash(!seed ^ (j / SOBOL_DIMENSIONS) as u32);
                for (i, index) in (0_u32..).zip(&mut indices) {
                    *index = owen_scramble_rev(i.reverse_bits(), shuffle);
                }
            }
            let (table, scramble) = (digit_table(j % SOBOL_DIMENSIONS), hash(seed ^ j as u32));
            for (word, index) in words.iter_mut().zip(&indices) {
                let digit = |place: usize| table[place][(index >> (16 + 4 * place)) as usize % 16];
                *word = digit(0) ^ digit(1) ^ digit(2) ^ digit(3);
            }
            let column = points.col_as_slice_mut(j);
            vectorize!(_simd => for (out, &word) in column.iter_mut().zip(&words) {
                let bits = owen_scramble_rev(word, scramble).reverse_bits();
                *out = (f64::from(bits) + 0.5) / 2_f64.powi(32);
            });
        }
        Ok(points)
    }
}

/// A Sobol coordinate is the exclusive or of one word for each set bit of its index, reversed.
/// This has it for each value of the four hexadecimal digits that count.
fn digit_table(dimension: usize) -> [[u32; 16]; 4] {
    let of = |place, digit: usize| sobol_rev((digit as u32) << (16 + 4 * place), dimension as u32);
    std::array::from_fn(|place| std::array::from_fn(|digit| of(place, digit)))
}

/// `Φ⁻¹(u)` within 1e-11, finer than a Sobol coordinate: away from the tails, by five terms of its
/// Taylor series about the middle of one of 1,024 cells.
fn quick_quantile(u: f64) -> f64 {
    const CELLS: u32 = 1024;
    fn middle(cell: u32) -> f64 {
        (f64::from(cell) + 0.5) / f64::from(CELLS)
    }
    static NODES: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
        let quantiles = (0..CELLS).map(|cell| normal_quantile(middle(cell)));
        quantiles.map(|z| (z, normal_pdf(z).recip())).collect()
    });
    if (u - 0.5).abs() > 0.47 {
        return normal_quantile(u);
    }
    let cell = (u * f64::from(CELLS)) as u32;
    let (z, slope) = NODES[cell as usize];
    let (t, square) = ((u - middle(cell)) * slope, z * z);
    let fifth = (7.0 + square * (46.0 + 24.0 * square)) * (1.0 / 120.0);
    let fourth = z * (7.0 + 6.0 * square) * (1.0 / 24.0);
    let third = (1.0 + 2.0 * square) * (1.0 / 6.0);
    z + t * (1.0 + t * (0.5 * z + t * (third + t * (fourth + t * fifth))))
}
