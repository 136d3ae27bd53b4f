//! Stationary kernels as distributions over frequencies (Bochner's theorem).

use std::f64::consts::TAU;

use rand::RngExt;

use super::{
    Constant, Either, Kernel, Periodic, Product, ProductOf, Profile, Scale, Select, Stationary,
    Sum, SumOf, profile,
};
use crate::params::Storage;
use crate::prior::Prior;
use crate::random::{Rng, normal, uniform};

/// A kernel of the form `k(x, x') = variance · E[cos(ω · (x - x'))]` for a random frequency `ω`.
/// Sample paths need it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no random Fourier features, so it gives no sample paths",
    note = "RBF, Matérn, rational quadratic and periodic kernels have them, as do their scales, sums and products",
    note = "for a profile of your own, implement `SpectralProfile`"
)]
pub trait Spectral: Kernel {
    /// `k(x, x)`.
    fn variance(&self) -> f64;

    /// Adds a draw of `ω` to `frequency`, which has an entry for each input column.
    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]);
}

/// A [`Profile`] that is a mixture of RBFs: `profile(r²) = E[exp(-t r² / 2)]` for a random `t`.
/// Every profile that is 1 at 0 and a kernel in all dimensions is one (Schoenberg 1938).
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no random Fourier features, so it gives no sample paths"
)]
pub trait SpectralProfile: Profile {
    /// A draw of `t`.
    fn draw_precision(&self, rng: &mut Rng) -> f64;
}

/// A draw from the gamma distribution with this `shape` and mean 1.
fn unit_gamma(shape: f64, rng: &mut Rng) -> f64 {
    rand_distr::Gamma::new(shape, shape.recip()).map_or(f64::NAN, |gamma| rng.sample(gamma))
}

impl SpectralProfile for profile::Rbf {
    fn draw_precision(&self, _: &mut Rng) -> f64 {
        1.0
    }
}

macro_rules! matern_precisions {
    ($($name:ident $smoothness:literal),*) => {$(
        impl SpectralProfile for profile::$name {
            fn draw_precision(&self, rng: &mut Rng) -> f64 {
                unit_gamma($smoothness, rng).max(f64::MIN_POSITIVE).recip()
            }
        }
    )*};
}
matern_precisions!(Matern12 0.5, Matern32 1.5, Matern52 2.5);

impl<P: Prior + Clone> SpectralProfile for profile::RationalQuadratic<P> {
    fn draw_precision(&self, rng: &mut Rng) -> f64 {
        unit_gamma(self.alpha.value(), rng)
    }
}

impl<F: SpectralProfile, P: Prior + Clone, V: Storage> Spectral for Stationary<F, P, V> {
    fn variance(&self) -> f64 {
        1.0
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        let spread = self.profile.draw_precision(rng).sqrt();
        for (entry, length) in frequency.iter_mut().zip(self.lengthscale.values().iter().cycle()) {
            *entry += spread * normal(rng) / length;
        }
    }
}

/// A column's factor is `exp((cos t - 1) / lengthscale)` at `t = 2π (x - x') / period`. That is
/// `E[cos(n t)]` where the harmonic `n` is the difference of two Poisson counts, each with mean
/// `1 / (2 lengthscale)`.
impl<P: Prior + Clone, Q: Prior + Clone> Spectral for Periodic<P, Q> {
    fn variance(&self) -> f64 {
        1.0
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        let columns = self.lengthscale.values().iter().zip(self.period_length.values());
        for (entry, (length, period)) in frequency.iter_mut().zip(columns.cycle()) {
            let harmonic: f64 = match rand_distr::Poisson::new(0.5 / length) {
                Ok(count) => rng.sample(count) - rng.sample(count),
                // The mean is too large to count to, and the difference as good as normal.
                Err(_) => (normal(rng) / length.sqrt()).round(),
            };
            *entry += TAU * harmonic / period;
        }
    }
}

impl<P: Prior + Clone> Spectral for Constant<P> {
    fn variance(&self) -> f64 {
        self.constant.value()
    }

    fn add_frequency(&self, _: &mut Rng, _: &mut [f64]) {}
}

impl<K: Spectral, P: Prior + Clone> Spectral for Scale<K, P> {
    fn variance(&self) -> f64 {
        self.outputscale.value() * self.inner.variance()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        self.inner.add_frequency(rng, frequency);
    }
}

impl<K: Spectral> Spectral for Select<K> {
    fn variance(&self) -> f64 {
        self.inner.variance()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        let mut own = vec![0.0; self.columns().len()];
        self.inner.add_frequency(rng, &mut own);
        self.columns().iter().zip(own).for_each(|(&column, entry)| frequency[column] += entry);
    }
}

impl<L: Spectral, R: Spectral> Spectral for Either<L, R> {
    fn variance(&self) -> f64 {
        match self {
            Self::Left(left) => left.variance(),
            Self::Right(right) => right.variance(),
        }
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        match self {
            Self::Left(left) => left.add_frequency(rng, frequency),
            Self::Right(right) => right.add_frequency(rng, frequency),
        }
    }
}

/// A sum's spectrum is a mixture of its terms', in proportion to their variances.
impl<L: Spectral, R: Spectral> Spectral for Sum<L, R> {
    fn variance(&self) -> f64 {
        self.left.variance() + self.right.variance()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        match uniform(rng) * self.variance() < self.left.variance() {
            true => self.left.add_frequency(rng, frequency),
            false => self.right.add_frequency(rng, frequency),
        }
    }
}

impl<K: Spectral> Spectral for SumOf<K> {
    fn variance(&self) -> f64 {
        self.parts.iter().map(K::variance).sum()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        let mut rest = uniform(rng) * self.variance();
        let chosen = self.parts.iter().find(|part| {
            rest -= part.variance();
            rest < 0.0
        });
        if let Some(part) = chosen.or(self.parts.last()) {
            part.add_frequency(rng, frequency);
        }
    }
}

/// A product's frequency is the sum of its factors'.
impl<L: Spectral, R: Spectral> Spectral for Product<L, R> {
    fn variance(&self) -> f64 {
        self.left.variance() * self.right.variance()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        self.left.add_frequency(rng, frequency);
        self.right.add_frequency(rng, frequency);
    }
}

impl<K: Spectral> Spectral for ProductOf<K> {
    fn variance(&self) -> f64 {
        self.parts.iter().map(K::variance).product()
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        self.parts.iter().for_each(|part| part.add_frequency(rng, frequency));
    }
}
