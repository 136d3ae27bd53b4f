use gp_models::prelude::*;
use gp_models::typenum::U6;

fn main() {
    let _ = Gp::builder().kernel(Matern52::fixed::<U6>()).fit([[0.0; 5]], [0.0]);
}
