use gp_models::prelude::*;

#[derive(Clone, Params)]
#[params(values)]
struct Cauchy {
    tail: Param,
}

impl Profile for Cauchy {
    fn at<S: Scalar>(r2: S, p: CauchyValues<S>) -> S {
        let tail: f64 = p.tail;
        r2 * tail
    }
}

fn main() {}
