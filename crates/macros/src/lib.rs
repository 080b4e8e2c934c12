//! Gives each operator its free function, so that it is declared only once.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Attribute, Expr, ExprLit, FnArg, ImplItem, ImplItemFn, ItemImpl, Lit, Pat, PatType, Visibility,
    parse_macro_input,
};

/// Beside each public method of a context, declares a function that calls it on the default context.
#[proc_macro_attribute]
pub fn operators(_: TokenStream, methods: TokenStream) -> TokenStream {
    let methods = parse_macro_input!(methods as ItemImpl);
    let functions = methods.items.iter().filter_map(|item| match item {
        ImplItem::Fn(method) if matches!(method.vis, Visibility::Public(_)) => Some(free_function(method)),
        _ => None,
    });
    quote!(#methods #(#functions)*).into()
}

fn free_function(ImplItemFn { attrs, sig, .. }: &ImplItemFn) -> impl ToTokens {
    let (name, mut signature) = (&sig.ident, sig.clone());
    signature.inputs = sig.inputs.iter().skip(1).cloned().collect();
    let mut arguments = Vec::new();
    for input in &mut signature.inputs {
        if let FnArg::Typed(PatType { pat, .. }) = input
            && let Pat::Ident(argument) = &mut **pat
        {
            argument.mutability = None;
            arguments.push(argument.ident.clone());
        }
    }
    let kept =
        attrs.iter().filter(|attribute| ["cfg", "expect"].iter().any(|name| attribute.path().is_ident(name)));
    let (prose, link) = (
        prose(attrs),
        format!(
            " This is [`Context::{name}`](crate::Context::{name}) on the default context, so it also fails if an \
         environment variable that [`Context::new`](crate::Context::new) reads is invalid."
        ),
    );
    quote! {
        #(#[doc = #prose])*
        #[doc = ""]
        #[doc = #link]
        #(#kept)*
        #[inline]
        pub #signature {
            crate::context::default_context()?.#name(#(#arguments),*)
        }
    }
}

/// The lines of a method's documentation, without the examples, which call the method.
fn prose(attributes: &[Attribute]) -> Vec<String> {
    let lines =
        attributes.iter().filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        });
    let mut is_code = false;
    let is_prose = |line: &String| {
        let is_fence = line.trim_start().starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence
    };
    lines.filter(is_prose).map(|line| line.replace("(Self::", "(crate::")).collect()
}
