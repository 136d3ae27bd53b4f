//! Fits the default model to a CSV table with a header, whose last column is the outcome:
//! `cargo run --release --example fit -- FILE.csv`.

mod support;

use gp_models::prelude::*;
use support::table::Table;
use support::{Result, Scores, progress_bar, report, with_progress};

/// Every tenth row is held out.
const FOLDS: usize = 10;

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let path =
        std::env::args_os().nth(1).ok_or("usage: cargo run --release --example fit -- FILE.csv")?;
    let in_file = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let text = std::fs::read_to_string(&path).map_err(|error| in_file(&error))?;
    let table = Table::parse(&text).map_err(|error| in_file(&error))?;
    let (train, test) = table.split(|i| i % FOLDS == FOLDS - 1);
    if train.y.is_empty() {
        return Err(in_file(&"the table has no rows below its header").into());
    }

    let (inputs, outcome) = table.names.split_at(table.names.len() - 1);
    println!("predicting {:?} from {inputs:?}", outcome[0]);
    let fit = with_progress(Fit::default(), progress_bar("fitting", None));
    let gp = Gp::builder().fit_options(fit).fit(&train.x, &train.y)?;
    println!("{gp}");
    match test.y.len() {
        0 => println!("no held-out scores: they need at least {FOLDS} rows"),
        rows => println!("{rows} held-out rows: {}", Scores::new(&gp.predict(&test.x)?, &test.y)),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn tables_as_people_save_them_read_alike() {
        for text in [
            "a,b\n1,2\n3.5,4\n",
            "\u{feff}a;b;\r\n1;2;\r\n;;\r\n\"3.5\"; 4;\r\n",
            "\na\tb\r1\t2\r3.5\t4",
        ] {
            let table = Table::parse(text).unwrap();
            assert_eq!(
                (table.names, table.x, table.y),
                (vec!["a".into(), "b".into()], vec![vec![1.0], vec![3.5]], vec![2.0, 4.0])
            );
        }
    }

    #[test]
    fn errors_name_the_place_and_the_text() {
        let error = |text| Table::parse(text).err().unwrap().to_string();
        assert!(
            error("a,b\r\n1,2\r\n\r\n3,n/a\r\n")
                .starts_with(r#"row 2 (line 4), column 2 ("b"): "n/a""#)
        );
        assert!(error("a,b\n1,NaN\n").contains(r#""NaN""#));
        assert!(error("a,b\n1,2,3\n").starts_with("column 3 has no name, but line 2"));
        assert!(error("1,2\n3,4\n").contains("header"));
    }
}
