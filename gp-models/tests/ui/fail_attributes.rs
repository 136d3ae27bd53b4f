use gp_models::prelude::*;

#[derive(Params)]
#[params(valeus)]
struct Mistakes {
    #[param(skp)]
    first: Param,
    #[param(rename = "first")]
    second: Param,
    #[param(rename = "a.b")]
    third: Param,
    #[param(skip, flatten)]
    fourth: Param,
}

#[derive(Params)]
struct Unnamed(Param);

#[derive(Params)]
enum Choice {}

fn main() {}
