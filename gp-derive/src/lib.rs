//! The `Params` derive of gp-models. Use it through that crate.

mod generate;
mod parse;

/// Registers a struct's parameters under their field names.
///
/// Every field is a `Param` or another type that implements `Params`, unless it is skipped.
///
/// | on a field | effect |
/// |---|---|
/// | `#[param(skip)]` | a plain setting, not a parameter |
/// | `#[param(rename = "name")]` | another name in paths |
/// | `#[param(flatten)]` | the field's parameters get no prefix |
///
/// | on the struct | effect |
/// |---|---|
/// | `#[params(values)]` | also writes `<Name>Values<S>`, in which a profile, a pointwise kernel or a mean function receives its parameters, and their count as a type |
/// | `#[params(operators)]` | `+` and `*` with other kernels |
/// | `#[params(transparent)]` | leaves this wrapper out of the printed structure |
/// | `#[params(joint_prior = path)]` | adds `path(&self, gradient: &mut [f64]) -> f64`, a log density over several parameters, which adds its derivatives to `gradient` |
#[proc_macro_derive(Params, attributes(param, params))]
pub fn derive_params(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    match parse::Component::parse(&input) {
        Ok(component) => generate::all(&component),
        Err(error) => error.into_compile_error(),
    }
    .into()
}
