use gp_models::prelude::*;

fn main() {
    let _ = SingleTaskGp::fit([[1, 2]], [1.0]);
    let _ = Gp::builder().precision::<i32>();
    let _ = Gp::builder().likelihood(Bernoulli);
}
