//! Fits the default model to a CSV table with a header:
//! `cargo run --release --example fit -- FILE.csv [OUTCOME [INPUT...]]`.
//!
//! Unless columns are named, the outcome is the last one and the inputs are all the others.

mod support;

use gp_models::prelude::*;
use support::table::Table;
use support::{Result, Scores, progress_bar, report, with_progress};

/// Every tenth row is held out.
const FOLDS: usize = 10;
const USAGE: &str = "usage: cargo run --release --example fit -- FILE.csv [OUTCOME [INPUT...]]";

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let mut arguments = std::env::args_os().skip(1);
    let path = arguments.next().ok_or(USAGE)?;
    let columns: Vec<_> = arguments.map(|name| name.to_string_lossy().into_owned()).collect();
    let in_file = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
    let text = std::fs::read_to_string(&path).map_err(|error| in_file(&error))?;
    let table = Table::parse_columns(&text, &columns).inspect_err(|_| eprintln!("{USAGE}"));
    let table = table.map_err(|error| in_file(&error))?;
    let (train, test) = table.split(|i| i % FOLDS == FOLDS - 1);
    if train.y.is_empty() {
        return Err(in_file(&"the table has no rows below its header").into());
    }

    let (inputs, outcome) = table.names.split_at(table.names.len() - 1);
    let choice = if columns.is_empty() { "the last column, " } else { "" };
    println!("predicting {choice}{:?}, from {inputs:?}", outcome[0]);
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
            "sep=;\na;b\n1;2\n3,5;4\n",
            "Trial 7\n\na,b\n1,2\n3.5,4\n",
        ] {
            let table = Table::parse(text).unwrap();
            assert_eq!(
                (table.names, table.x, table.y),
                (vec!["a".into(), "b".into()], vec![vec![1.0], vec![3.5]], vec![2.0, 4.0])
            );
        }
    }

    #[test]
    fn columns_are_chosen_by_name() {
        let read = |text, names: &[&str]| {
            Table::parse_columns(text, &names.iter().map(|&name| name.into()).collect::<Vec<_>>())
        };
        for table in [read("B,a\n2,1\n", &["b"]), read("b,note,a\n2,fine,1\n", &["b", "a"])] {
            let table = table.unwrap();
            assert_eq!((table.x, table.y), (vec![vec![1.0]], vec![2.0]));
        }
        assert!(read("b,a\n2,1\n", &["c"]).is_err());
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
        // A decimal mark, or thousands?
        assert!(error("a;b\n1,234;2\n").contains(r#""1,234""#));
    }
}
