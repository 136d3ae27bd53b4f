//! Writes the implementations for a checked struct.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, parse_quote};

use crate::parse::{Component, Field, Role};

pub(crate) fn all(component: &Component) -> TokenStream {
    let root = library_root();
    let mut tokens = params(component, &root);
    if component.values {
        tokens.extend(values(component, &root));
    }
    if component.operators {
        tokens.extend(operators(component, &root));
    }
    tokens
}

/// The library under whatever name the user's manifest gives it. Both crates declare
/// `extern crate self`, so the absolute name also works in their own code and examples.
fn library_root() -> TokenStream {
    let name = match (crate_name("gp-models"), crate_name("gp-models-core")) {
        (Ok(FoundCrate::Name(name)), _) => name,
        (Err(_), Ok(FoundCrate::Name(name))) if name != "gp_models_core" => name,
        (Err(_), Ok(_)) => "gp_core".to_owned(),
        _ => "gp_models".to_owned(),
    };
    let ident = format_ident!("{name}");
    quote!(::#ident)
}

/// The struct's generics, with `bound` on each chosen field type that mentions one of them.
fn bounded<'a>(
    component: &Component,
    fields: impl Iterator<Item = &'a Field<'a>>,
    bound: TokenStream,
) -> Generics {
    let mut generics = component.input.generics.clone();
    let names: Vec<_> = generics.type_params().map(|param| param.ident.to_string()).collect();
    for Field { ty, .. } in fields {
        let text = ty.to_token_stream().to_string();
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        if words.any(|word| names.iter().any(|name| name == word)) {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #bound));
        }
    }
    generics
}

fn params(component: &Component, root: &TokenStream) -> TokenStream {
    let name = &component.input.ident;
    let params = quote!(#root::params::Params);
    let generics = bounded(component, component.registered(), params.clone());
    let (declared, applied, constraints) = generics.split_for_impl();

    let idents: Vec<_> = component.registered().map(|field| field.ident).collect();
    // Naming the type makes a missing implementation point at it, once.
    let parts: Vec<_> = component
        .registered()
        .map(|Field { ty, .. }| quote_spanned!(ty.span()=> <#ty as #params>))
        .collect();
    let paths: Vec<_> = component
        .registered()
        .map(|field| match &field.role {
            Role::Named(name) => quote!(&path.field(#name)),
            _ => quote!(path),
        })
        .collect();
    let joint_prior = component.joint_prior.iter();
    let label = if component.transparent { String::new() } else { name.to_string() };

    quote! {
        #[automatically_derived]
        #[allow(unused_variables, unused_mut, unused_assignments)]
        impl #declared #params for #name #applied #constraints {
            fn count(&self) -> usize {
                0 #(+ #parts::count(&self.#idents))*
            }
            fn visit(
                &self,
                path: &#root::params::Path<'_>,
                visitor: &mut impl FnMut(&#root::params::Path<'_>, #root::params::Entry<'_>),
            ) {
                #(#parts::visit(&self.#idents, #paths, visitor);)*
            }
            fn visit_mut(
                &mut self,
                path: &#root::params::Path<'_>,
                visitor: &mut impl FnMut(&#root::params::Path<'_>, #root::params::EntryMut<'_>),
            ) {
                #(#parts::visit_mut(&mut self.#idents, #paths, visitor);)*
            }
            fn add_log_prior(&self, gradient: &mut [f64]) -> f64 {
                let (mut total, mut start) = (0.0, 0);
                #(total += #joint_prior(self, gradient);)*
                #(
                    let end = start + #parts::count(&self.#idents);
                    total += #parts::add_log_prior(&self.#idents, &mut gradient[start..end]);
                    start = end;
                )*
                total
            }
            fn structure(&self) -> ::std::string::String {
                #root::params::compose_structure(#label, &[#(#parts::structure(&self.#idents)),*])
            }
        }
    }
}

fn values(component: &Component, root: &TokenStream) -> TokenStream {
    let (name, visibility) = (&component.input.ident, &component.input.vis);
    let values = format_ident!("{name}Values");
    let summary = format!("The parameters of [`{name}`] as the scalar `S`, with its settings.");
    let single = quote!(#root::params::SingleParam);
    let generics = bounded(component, component.registered(), single.clone());
    let (declared, applied, constraints) = generics.split_for_impl();

    let idents: Vec<_> = component.registered().map(|field| field.ident).collect();
    let reads = component.registered().map(
        |Field { ident, ty, .. }| quote_spanned!(ty.span()=> <#ty as #single>::single(&self.#ident)),
    );
    let indices = 0..idents.len();
    let count = format_ident!("U{}", idents.len());
    let skipped = component.fields.iter().filter(|field| matches!(field.role, Role::Skipped));
    let (settings, setting_types): (Vec<_>, Vec<_>) =
        skipped.map(|field| (field.ident, field.ty)).unzip();

    quote! {
        #[doc = #summary]
        #[derive(Clone, Copy)]
        #[allow(missing_docs, dead_code)]
        #visibility struct #values<S> {
            #(pub #idents: S,)*
            #(pub #settings: #setting_types,)*
            scalar: ::core::marker::PhantomData<S>,
        }

        #[automatically_derived]
        #[allow(unused_variables, unused_mut)]
        impl #declared #root::params::Lift for #name #applied #constraints {
            type Count = #root::typenum::#count;
            type Values<S: Copy> = #values<S>;
            type Plain = #values<f64>;

            fn plain(&self) -> Self::Plain {
                #values {
                    #(#idents: #reads,)*
                    #(#settings: self.#settings,)*
                    scalar: ::core::marker::PhantomData,
                }
            }
            #[inline(always)]
            fn lift<S: Copy>(
                plain: &Self::Plain,
                mut lift: impl FnMut(usize, f64) -> S,
            ) -> #values<S> {
                #values {
                    #(#idents: lift(#indices, plain.#idents),)*
                    #(#settings: plain.#settings,)*
                    scalar: ::core::marker::PhantomData,
                }
            }
        }
    }
}

fn operators(component: &Component, root: &TokenStream) -> TokenStream {
    let name = &component.input.ident;
    let (_, applied, constraints) = component.input.generics.split_for_impl();
    let mut generics = component.input.generics.clone();
    generics.params.push(parse_quote!(OtherKernel: #root::kernel::Kernel));
    let (declared, ..) = generics.split_for_impl();
    let both =
        [(quote!(Add), quote!(add), quote!(Sum)), (quote!(Mul), quote!(mul), quote!(Product))];
    TokenStream::from_iter(both.map(|(operator, method, output)| {
        quote! {
            #[automatically_derived]
            impl #declared ::core::ops::#operator<OtherKernel> for #name #applied #constraints {
                type Output = #root::kernel::#output<Self, OtherKernel>;
                fn #method(self, right: OtherKernel) -> Self::Output {
                    #root::kernel::#output::new(self, right)
                }
            }
        }
    }))
}
