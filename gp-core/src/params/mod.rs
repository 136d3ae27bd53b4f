//! Hyperparameters: their values, bounds and priors, and access to them by name.
//!
//! ```
//! use gp_core::kernel::{Matern52, Rbf, Scale};
//! use gp_core::params::Named;
//!
//! let mut kernel = Scale::new(Matern52::ard(3) + Rbf::isotropic());
//! kernel.set("inner.left.lengthscale[2]", &[0.5])?;
//! kernel.freeze("inner.right")?;
//! assert_eq!(kernel.get("inner.left.lengthscale")?[2], 0.5);
//! # Ok::<(), gp_core::Error>(())
//! ```

mod named;
mod param;
mod path;

pub use gp_derive::Params;
pub use named::Named;
pub use param::{Coordinate, Param, ParamVec, Settings, Storage};
pub use path::Path;

use crate::prior::Prior;
use crate::scalar::Width;

/// A component with hyperparameters. Derive it; [`Named`] has everything built on top.
///
/// The entries of all parameters, in field order, form the *flat order* that gradients use.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not declare its parameters",
    note = "add `#[derive(Params)]` to it; a number to fit is a `Param`, and any other field takes `#[param(skip)]`"
)]
pub trait Params {
    /// The number of entries, frozen ones included.
    fn count(&self) -> usize;
    /// Shows each parameter to `visitor`, with its name below `path`.
    fn visit(&self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, Entry<'_>));
    /// [`Self::visit`], to change them.
    fn visit_mut(&mut self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, EntryMut<'_>));
    /// The sum of the log priors. Adds its derivatives to `gradient`, which has `count` entries.
    fn add_log_prior(&self, gradient: &mut [f64]) -> f64;
    /// The components by name, as in `Scale<Sum<Matern52, Rbf>>`.
    fn structure(&self) -> String;
}

/// One parameter, as a visitor sees it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its natural values.
    pub values: &'a [f64],
    /// Whether its entries are named with an index.
    pub is_vector: bool,
    /// Its bounds and options.
    pub settings: &'a Settings,
    /// The prior on each entry.
    pub prior: &'a dyn Prior,
}

/// One parameter, as a visitor changes it.
pub struct EntryMut<'a> {
    /// Its natural values.
    pub values: &'a mut [f64],
    /// Its bounds and options.
    pub settings: &'a mut Settings,
}

/// Hands a component's parameters to a formula as any scalar. Written by `#[params(values)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hand its parameters to a formula",
    note = "add `#[derive(Params)]` and `#[params(values)]` to it"
)]
pub trait Lift {
    /// The number of parameters.
    type Count: Width;
    /// The struct that the formula receives.
    type Values<S: Copy>: Copy;
    /// The same with `f64` values.
    type Plain: Copy + Send + Sync;

    /// The current values.
    fn plain(&self) -> Self::Plain;
    /// Maps each parameter's position and value to a scalar.
    fn lift<S: Copy>(plain: &Self::Plain, lift: impl FnMut(usize, f64) -> S) -> Self::Values<S>;
}

/// A parameter with one entry, which is what `#[params(values)]` can count.
#[diagnostic::on_unimplemented(
    message = "`#[params(values)]` needs each parameter to be one `Param`, not `{Self}`",
    note = "mark a setting with `#[param(skip)]`"
)]
pub trait SingleParam {
    /// The value.
    fn single(&self) -> f64;
}

#[doc(hidden)]
pub fn compose_structure(name: &str, parts: &[String]) -> String {
    let parts: Vec<&str> = parts.iter().map(String::as_str).filter(|p| !p.is_empty()).collect();
    if name.is_empty() || parts.is_empty() {
        return [name, &parts.join(", ")].concat();
    }
    format!("{name}<{}>", parts.join(", "))
}

/// Items are named by their position.
impl<P: Params> Params for Vec<P> {
    fn count(&self) -> usize {
        self.iter().map(P::count).sum()
    }
    fn visit(&self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, Entry<'_>)) {
        for (index, item) in self.iter().enumerate() {
            item.visit(&path.item(index), visitor);
        }
    }
    fn visit_mut(&mut self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, EntryMut<'_>)) {
        for (index, item) in self.iter_mut().enumerate() {
            item.visit_mut(&path.item(index), visitor);
        }
    }
    fn add_log_prior(&self, mut gradient: &mut [f64]) -> f64 {
        self.iter().fold(0.0, |total, item| {
            let (own, rest) = std::mem::take(&mut gradient).split_at_mut(item.count());
            gradient = rest;
            total + item.add_log_prior(own)
        })
    }
    fn structure(&self) -> String {
        compose_structure("", &self.iter().map(P::structure).collect::<Vec<_>>())
    }
}

impl<P: Params> Params for Option<P> {
    fn count(&self) -> usize {
        self.as_ref().map_or(0, P::count)
    }
    fn visit(&self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, Entry<'_>)) {
        self.iter().for_each(|inner| inner.visit(path, visitor));
    }
    fn visit_mut(&mut self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, EntryMut<'_>)) {
        self.iter_mut().for_each(|inner| inner.visit_mut(path, visitor));
    }
    fn add_log_prior(&self, gradient: &mut [f64]) -> f64 {
        self.as_ref().map_or(0.0, |inner| inner.add_log_prior(gradient))
    }
    fn structure(&self) -> String {
        self.as_ref().map_or_else(String::new, P::structure)
    }
}

/// Writes the methods of [`Params`] for an enum or pointer that holds one component.
///
/// `self => pattern, ...` lists how to reach it; each pattern binds it to the given name.
#[macro_export]
macro_rules! delegate_params {
    ($this:ident => $shared:expr, $unique:expr; $inner:ident in $($pattern:pat),+) => {
        fn count(&self) -> usize {
            let $this = self;
            match $shared { $($pattern => $crate::params::Params::count($inner)),+ }
        }
        fn visit(
            &self,
            path: &$crate::params::Path<'_>,
            visitor: &mut impl FnMut(&$crate::params::Path<'_>, $crate::params::Entry<'_>),
        ) {
            let $this = self;
            match $shared { $($pattern => $crate::params::Params::visit($inner, path, visitor)),+ }
        }
        fn visit_mut(
            &mut self,
            path: &$crate::params::Path<'_>,
            visitor: &mut impl FnMut(&$crate::params::Path<'_>, $crate::params::EntryMut<'_>),
        ) {
            let $this = self;
            match $unique { $($pattern => $crate::params::Params::visit_mut($inner, path, visitor)),+ }
        }
        fn add_log_prior(&self, gradient: &mut [f64]) -> f64 {
            let $this = self;
            match $shared { $($pattern => $crate::params::Params::add_log_prior($inner, gradient)),+ }
        }
        fn structure(&self) -> String {
            let $this = self;
            match $shared { $($pattern => $crate::params::Params::structure($inner)),+ }
        }
    };
    ($inner:ident in $($pattern:pat),+) => {
        $crate::delegate_params!(this => this, this; $inner in $($pattern),+);
    };
}

impl<P: Params> Params for Box<P> {
    delegate_params!(this => &**this, &mut **this; inner in inner);
}
