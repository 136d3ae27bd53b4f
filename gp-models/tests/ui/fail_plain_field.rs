use gp_models::prelude::*;

#[derive(Params)]
struct Forgetful {
    tail: f64,
}

fn main() {}
