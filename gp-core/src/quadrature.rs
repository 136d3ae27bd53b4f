//! Gauss rules, as `(node, weight)` pairs with ascending nodes and weights that sum to 1.

/// The rule of `n` nodes for `E g(z)` with standard normal `z`.
pub fn gauss_hermite(n: usize) -> Vec<(f64, f64)> {
    gauss(n, f64::sqrt, 2.0 * (n as f64).sqrt())
}

/// The rule of `n` nodes for the integral over `[0, 1]`.
pub fn gauss_legendre(n: usize) -> Vec<(f64, f64)> {
    let rule = gauss(n, |k| k / (4.0 * k * k - 1.0).sqrt(), 1.0);
    rule.into_iter().map(|(node, weight)| (0.5 * (node + 1.0), weight)).collect()
}

/// The rule of the orthonormal polynomials `b(k+1) p(k+1) = x p(k) - b(k) p(k-1)`, whose roots lie
/// within `radius`. Weights from the polynomials, not from eigenvectors, stay right in the tails.
fn gauss(n: usize, coupling: impl Fn(f64) -> f64, radius: f64) -> Vec<(f64, f64)> {
    let b: Vec<f64> = (0..=n).map(|k| if k == 0 { 0.0 } else { coupling(k as f64) }).collect();
    // Bisects for all roots in step, so that their chains of divisions overlap. The negative pivots
    // of the Jacobi matrix less `x` count the roots below `x`.
    let (mut nodes, mut pivots, mut below) = (vec![0.0; n], vec![0.0; n], vec![0; n]);
    for halvings in 1..60 {
        pivots.fill(1.0);
        below.fill(0_u64);
        for b in &b[..n] {
            for ((pivot, below), x) in pivots.iter_mut().zip(&mut below).zip(&nodes) {
                *pivot = -x - b * b / *pivot;
                *below += u64::from(pivot.is_sign_negative());
            }
        }
        let step = radius * 0.5_f64.powi(halvings);
        for (index, (node, &below)) in (0..).zip(nodes.iter_mut().zip(&below)) {
            *node += if below > index { -step } else { step };
        }
    }
    let rule = nodes.into_iter().map(|node| {
        let (mut previous, mut current, mut squares) = (0.0, 1.0, 0.0);
        for k in 0..n {
            squares += current * current;
            (previous, current) = (current, (node * current - b[k] * previous) / b[k + 1]);
        }
        (node, 1.0 / squares)
    });
    rule.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_integrate_closed_forms() {
        let integrate = |rule: Vec<(f64, f64)>, g: fn(f64) -> f64| {
            rule.iter().map(|(x, w)| w * g(*x)).sum::<f64>()
        };
        assert!(
            (integrate(gauss_hermite(100), |z| (5.0 * z).exp()) / 12.5_f64.exp() - 1.0).abs()
                < 1e-12
        );
        assert!((integrate(gauss_hermite(3), |z| z.powi(4)) - 3.0).abs() < 1e-13);
        assert!((integrate(gauss_legendre(5), |x| x.powi(9)) - 0.1).abs() < 1e-14);
    }
}
