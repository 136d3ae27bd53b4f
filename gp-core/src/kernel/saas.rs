//! The sparse axis-aligned subspace prior in its MAP form.

use serde::{Deserialize, Serialize};

use super::{Columns, Inputs, Kernel, Matern52, Scale};
use crate::params::{Param, Params, Path};
use crate::prior::{HalfCauchy, Prior};
use crate::{Error, Real, Result};

const SHRINKAGE: HalfCauchy = HalfCauchy::new(1.0);
const LENGTHSCALE_BOUNDS: (f64, f64) = (0.01, 1e4);
const TAU_START: f64 = 0.1;

/// The prior of `tau`, from which fixed values are also drawn.
pub const TAU_PRIOR: HalfCauchy = HalfCauchy::new(0.1);

/// A kernel whose lengthscales `lⱼ` have the MAP form of the SAAS prior (Eriksson and Jankowiak,
/// 2021), which keeps them long, and their columns unimportant, unless the data insist:
///
/// `log p = Σⱼ log HalfCauchy(1) at tau / lⱼ²`, plus `log HalfCauchy(0.1) at tau` if it is learned.
///
/// It covers every parameter of `K` that is named `lengthscale`; none may have another prior. The
/// covariance and the parameters' names are those of `K`, followed by `tau` if it is learned.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators, joint_prior = Self::log_shrinkage)]
pub struct Saas<K: Params> {
    /// The kernel whose lengthscales are shrunk.
    #[param(flatten)]
    pub inner: K,
    #[param(rename = "tau")]
    learned_tau: Option<Param<HalfCauchy>>,
    #[param(skip)]
    fixed_tau: Option<f64>,
}

impl<K: Params> Saas<K> {
    /// Puts the prior on `inner`, with `tau` learned in `[0.001, 10]` from 0.1.
    ///
    /// Lengthscales start at 1 and stay in `[0.01, 10⁴]`, unless the caller has set them.
    pub fn new(inner: K) -> Self {
        let tau = Param::positive(TAU_START).bounded(1e-3, 10.0).with_prior(TAU_PRIOR);
        Self { inner: with_saas_lengthscales(inner), learned_tau: Some(tau), fixed_tau: None }
    }

    /// [`Self::new`] with a fixed, positive `tau`, which is then not a parameter.
    pub fn with_tau(inner: K, tau: f64) -> Self {
        Self { inner: with_saas_lengthscales(inner), learned_tau: None, fixed_tau: Some(tau) }
    }

    /// The global shrinkage, learned or fixed.
    pub fn tau(&self) -> f64 {
        self.learned_tau.as_ref().map(Param::value).or(self.fixed_tau).unwrap_or(f64::NAN)
    }

    fn log_shrinkage(&self, gradient: &mut [f64]) -> f64 {
        let (tau, mut total, mut by_tau, mut position) = (self.tau(), 0.0, 0.0, 0);
        self.inner.visit(&Path::ROOT, &mut |path, entry| {
            if is_lengthscale(path) {
                for (length, derivative) in entry.values.iter().zip(&mut gradient[position..]) {
                    let ratio = tau / (length * length);
                    let (density, slope) = SHRINKAGE.log_density_and_slope(ratio);
                    total += density;
                    *derivative -= 2.0 * slope * ratio / length;
                    by_tau += slope * ratio / tau;
                }
            }
            position += entry.values.len();
        });
        if self.learned_tau.is_some() {
            gradient[position] += by_tau;
        }
        total
    }

    fn check_prior(&self) -> Result<()> {
        let tau = self.tau();
        if !(tau > 0.0 && tau.is_finite()) {
            return Err(Error::option("tau", format!("{tau} is not a positive number")));
        }
        let (mut found, mut taken) = (false, None);
        self.inner.visit(&Path::ROOT, &mut |path, entry| {
            found |= is_lengthscale(path);
            if is_lengthscale(path) && entry.prior.is_proper() {
                taken.get_or_insert_with(|| path.to_string());
            }
        });
        let nested = self.inner.structure().split(['<', ' ']).any(|name| name == "Saas");
        match taken.or_else(|| nested.then(|| "lengthscale".to_owned())) {
            Some(name) => Err(Error::InvalidParameter {
                name,
                problem: "it has a prior already, so it cannot take the SAAS prior".into(),
            }),
            None if found => Ok(()),
            None => Err(Error::option("kernel", "the SAAS prior needs one with a lengthscale")),
        }
    }
}

fn is_lengthscale(path: &Path<'_>) -> bool {
    path.last_field() == Some("lengthscale")
}

fn with_saas_lengthscales<K: Params>(mut kernel: K) -> K {
    kernel.visit_mut(&Path::ROOT, &mut |path, entry| {
        if is_lengthscale(path) && !entry.settings.customised {
            entry.values.fill(1.0);
            entry.settings.set_bounds(LENGTHSCALE_BOUNDS.0, LENGTHSCALE_BOUNDS.1);
        }
    });
    kernel
}

impl<K: Kernel> Kernel for Saas<K> {
    type Bound<T: Real> = K::Bound<T>;
    const WIDTH: Option<usize> = K::WIDTH;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.check_prior()?;
        self.inner.check(columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        self.inner.bind(reference, bound);
    }
}

/// A scaled ARD Matérn 5/2 with the [`Saas`] prior: the kernel of the MAP-SAAS models, and a block
/// of the conditional kernels. Its parameters are `outputscale`, `inner.lengthscale` and, if it is
/// learned, `inner.tau`.
pub type SaasTerm = Scale<Saas<Matern52>>;

impl SaasTerm {
    /// The term on `width` columns, with `tau` learned.
    pub fn learned_tau(width: usize) -> Self {
        Scale::term(Saas::new(Matern52::ard(width)))
    }

    /// The term on `width` columns, with a fixed `tau`.
    pub fn fixed_tau(width: usize, tau: f64) -> Self {
        Scale::term(Saas::with_tau(Matern52::ard(width), tau))
    }
}

impl<K: Kernel> Scale<K> {
    /// Gives `inner` the output scale of a [`SaasTerm`]: in `[0.01, 10⁴]`, starting at 10.
    pub fn term(inner: K) -> Self {
        Self::new(inner).map_outputscale(|scale| scale.starting_at(10.0).bounded(0.01, 1e4))
    }
}
