//! Reads the struct and its attributes, collecting every mistake at its own token.

use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Type};

/// The largest parameter count that has a `Width`.
const MAX_VALUES: usize = 16;

pub(crate) struct Component<'a> {
    pub(crate) input: &'a DeriveInput,
    pub(crate) fields: Vec<Field<'a>>,
    pub(crate) values: bool,
    pub(crate) operators: bool,
    pub(crate) transparent: bool,
    pub(crate) joint_prior: Option<syn::ExprPath>,
}

pub(crate) struct Field<'a> {
    pub(crate) ident: &'a Ident,
    pub(crate) ty: &'a Type,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    Named(LitStr),
    Flattened,
    Skipped,
}

impl<'a> Component<'a> {
    pub(crate) fn parse(input: &'a DeriveInput) -> syn::Result<Self> {
        let fields = match &input.data {
            Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
            Data::Struct(data) => {
                let message = "parameters are named after their fields: use named fields";
                return Err(Error::new_spanned(&data.fields, message));
            }
            _ => return Err(Error::new_spanned(&input.ident, "`Params` is derived on structs")),
        };
        let mut errors = Vec::new();
        let mut component = Self {
            input,
            fields: fields.iter().filter_map(|field| Field::parse(field, &mut errors)).collect(),
            values: false,
            operators: false,
            transparent: false,
            joint_prior: None,
        };
        component.read_attributes(&mut errors);
        component.check(&mut errors);
        let all = errors.into_iter().reduce(|mut all, next| {
            all.combine(next);
            all
        });
        all.map_or(Ok(component), Err)
    }

    pub(crate) fn registered(&self) -> impl Iterator<Item = &Field<'a>> {
        self.fields.iter().filter(|field| !matches!(field.role, Role::Skipped))
    }

    fn read_attributes(&mut self, errors: &mut Vec<Error>) {
        for attribute in &self.input.attrs {
            if attribute.path().is_ident("param") {
                let message = "on a struct, write `#[params(..)]`";
                errors.push(Error::new_spanned(attribute.path(), message));
            } else if attribute.path().is_ident("params") {
                let parsed = attribute.parse_nested_meta(|meta| {
                    match meta.path.require_ident()?.to_string().as_str() {
                        "values" => self.values = true,
                        "operators" => self.operators = true,
                        "transparent" => self.transparent = true,
                        "joint_prior" => self.joint_prior = Some(meta.value()?.parse()?),
                        _ => Err(meta.error(
                            "expected `values`, `operators`, `transparent` or `joint_prior`",
                        ))?,
                    }
                    Ok(())
                });
                errors.extend(parsed.err());
            }
        }
    }

    fn check(&self, errors: &mut Vec<Error>) {
        let mut seen = Vec::new();
        for (index, field) in self.registered().enumerate() {
            if let Role::Named(name) = &field.role {
                if seen.contains(&name.value()) {
                    let message = format!("two parameters are named `{}`", name.value());
                    errors.push(Error::new(name.span(), message));
                }
                seen.push(name.value());
            }
            if self.values && index == MAX_VALUES {
                let message = format!("`#[params(values)]` takes at most {MAX_VALUES} parameters");
                errors.push(Error::new_spanned(field.ident, message));
            }
        }
    }
}

impl<'a> Field<'a> {
    fn parse(field: &'a syn::Field, errors: &mut Vec<Error>) -> Option<Self> {
        let ident = field.ident.as_ref()?;
        let mut role = None;
        for attribute in &field.attrs {
            if attribute.path().is_ident("params") {
                let message = "on a field, write `#[param(..)]`";
                errors.push(Error::new_spanned(attribute.path(), message));
            } else if attribute.path().is_ident("param") {
                let parsed = attribute.parse_nested_meta(|meta| {
                    let next = match meta.path.require_ident()?.to_string().as_str() {
                        "skip" => Role::Skipped,
                        "flatten" => Role::Flattened,
                        "rename" => Role::Named(path_segment(meta.value()?.parse()?)?),
                        _ => Err(meta.error("expected `skip`, `flatten` or `rename`"))?,
                    };
                    match role.replace(next) {
                        Some(_) => Err(meta.error("choose one of `skip`, `flatten` and `rename`")),
                        None => Ok(()),
                    }
                });
                errors.extend(parsed.err());
            }
        }
        let own_name = || Role::Named(LitStr::new(&ident.unraw().to_string(), ident.span()));
        Some(Self { ident, ty: &field.ty, role: role.unwrap_or_else(own_name) })
    }
}

fn path_segment(name: LitStr) -> syn::Result<LitStr> {
    let text = name.value();
    if text.is_empty() || !text.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err(Error::new(name.span(), "a name is made of letters, digits and `_`"));
    }
    Ok(name)
}
