//! Where the data say that the indices of an axis lie along a line.
//!
//! On a line, latent points cannot pass each other without making two different slices of the
//! array equal, which the likelihood forbids. So each order of them has a local maximum of its own,
//! and a fit keeps the order that it starts with.

use faer::Mat;
use gp_core::linalg::Routines;

use super::tensor::view;

/// The indices keep their own order unless another makes a path shorter than this share of theirs.
/// Between near neighbours, noise alone is worth a few per cent.
const CLEARLY_SHORTER: f64 = 0.97;

/// A place in `[0, 1]` for each index of an axis of this `size`, which has `faster` entries of the
/// `table` below it: the distance along a short path through the indices' slices.
pub(super) fn places(table: &[f64], faster: usize, size: usize) -> Vec<f64> {
    let mut gram = Mat::zeros(size, size);
    for block in table.chunks(faster * size) {
        f64::add_gram(gram.as_mut(), view(block, faster).transpose(), 1.0);
    }
    let distances = Mat::from_fn(size, size, |i, j| {
        (gram[(i, i)] + gram[(j, j)] - 2.0 * gram[(i.max(j), i.min(j))]).max(0.0).sqrt()
    });
    let length = |path: &[usize]| path.windows(2).map(|at| distances[(at[0], at[1])]).sum::<f64>();
    let own: Vec<_> = (0..size).collect();
    if !length(&own).is_normal() {
        return own.iter().map(|&i| i as f64 / (size - 1).max(1) as f64).collect();
    }
    let found = untangled(join_nearest(&distances), &distances);
    let path = if length(&found) < CLEARLY_SHORTER * length(&own) { found } else { own };
    let (mut places, total) = (vec![0.0; size], length(&path).max(f64::MIN_POSITIVE));
    for at in path.windows(2) {
        places[at[1]] = places[at[0]] + distances[(at[0], at[1])] / total;
    }
    places
}

/// The path that results from joining the two nearest ends of different paths, again and again.
fn join_nearest(distances: &Mat<f64>) -> Vec<usize> {
    let size = distances.nrows();
    let mut pairs: Vec<_> = (0..size).flat_map(|j| (j + 1..size).map(move |i| (i, j))).collect();
    pairs.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    let mut paths: Vec<_> = (0..size).map(|i| vec![i]).collect();
    // The path that each index is an end of.
    let mut ends: Vec<_> = (0..size).map(Some).collect();
    for (i, j) in pairs {
        let Some((a, b)) = ends[i].zip(ends[j]).filter(|(a, b)| a != b) else { continue };
        let (mut tail, path) = (std::mem::take(&mut paths[b]), &mut paths[a]);
        if path[0] == i {
            path.reverse();
        }
        if tail[0] != j {
            tail.reverse();
        }
        path.extend(tail);
        (ends[i], ends[j]) = (None, None);
        (ends[path[0]], ends[path[path.len() - 1]]) = (Some(a), Some(a));
    }
    paths.concat()
}

/// Reverses stretches of the `path` while that shortens it (2-opt).
fn untangled(mut path: Vec<usize>, distances: &Mat<f64>) -> Vec<usize> {
    for _ in 0..path.len() {
        let before = path.clone();
        for (i, j) in (0..before.len()).flat_map(|j| (0..j).map(move |i| (i, j))) {
            let (left, right) = (path[..i].last(), path.get(j + 1));
            let link =
                |to: Option<&usize>, k: usize| to.map_or(0.0, |&to| distances[(to, path[k])]);
            if link(left, j) + link(right, i) < link(left, i) + link(right, j) {
                path[i..=j].reverse();
            }
        }
        if path == before {
            break;
        }
    }
    path
}
