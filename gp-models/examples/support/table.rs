//! Reads a CSV table of numbers, and splits it.

use super::Result;

/// Rows of inputs, each with the outcome from the table's last column.
#[derive(Clone, Default)]
pub struct Table {
    pub names: Vec<String>,
    pub x: Vec<Vec<f64>>,
    pub y: Vec<f64>,
}

impl Table {
    /// Parses a header and rows of numbers. The separator is a comma, a semicolon or a tab,
    /// whichever the header has most of. Blank rows, and columns with no name and no cell, are skipped.
    pub fn parse(text: &str) -> Result<Self> {
        let header =
            text.lines().find(|line| !line.trim().is_empty()).ok_or("the file is empty")?;
        let unquoted: String = header.split('"').step_by(2).collect();
        let separator = [b'\t', b';', b',']
            .into_iter()
            .max_by_key(|&byte| unquoted.matches(char::from(byte)).count());
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator.unwrap_or(b','))
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut records = reader.into_records().collect::<std::result::Result<Vec<_>, _>>()?;
        records.retain(|record| record.iter().any(|cell| !cell.is_empty()));
        let (header, rows) = records.split_first().ok_or("the file is empty")?;

        let width = records.iter().map(csv::StringRecord::len).max().unwrap_or(0);
        let cell = |record: &csv::StringRecord, column: usize| {
            record.get(column).unwrap_or_default().to_owned()
        };
        let columns: Vec<_> = (0..width)
            .filter(|&j| records.iter().any(|record| !cell(record, j).is_empty()))
            .collect();
        let names: Vec<_> = columns.iter().map(|&j| cell(header, j)).collect();
        if let Some(position) = names.iter().position(String::is_empty) {
            let named =
                rows.iter().find(|row| !cell(row, columns[position]).is_empty()).unwrap_or(header);
            return Err(format!(
                "column {} has no name, but line {} has {:?} there: the first line must name every column \
                 (remove a title above it, or a column of row numbers)",
                columns[position] + 1,
                line_of(text, named),
                cell(named, columns[position]),
            )
            .into());
        } else if names.len() < 2 {
            return Err(
                "the table needs an input column and an outcome column, separated by commas".into(),
            );
        } else if names.iter().all(|name| name.parse::<f64>().is_ok()) {
            return Err(
                "the first line holds numbers, but must be a header that names the columns".into(),
            );
        }

        let mut table = Self { names, ..Self::default() };
        for (index, row) in rows.iter().enumerate() {
            let number = |(&column, name): (&usize, &String)| {
                let found = cell(row, column);
                found.parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| {
                    let place = format!(
                        "row {} (line {}), column {} ({name:?})",
                        index + 1,
                        line_of(text, row),
                        column + 1
                    );
                    format!("{place}: {found:?} is not a finite number written like -1234.5")
                })
            };
            let mut values = columns
                .iter()
                .zip(&table.names)
                .map(number)
                .collect::<std::result::Result<Vec<_>, _>>()?;
            table.y.extend(values.pop());
            table.x.push(values);
        }
        Ok(table)
    }

    /// The training rows, and the test rows, which are those whose index `is_test`.
    pub fn split(&self, is_test: impl Fn(usize) -> bool) -> (Self, Self) {
        let part = |test: bool| {
            let rows = (0..self.y.len()).filter(|&i| is_test(i) == test);
            let (x, y) = rows.map(|i| (self.x[i].clone(), self.y[i])).unzip();
            Self { names: self.names.clone(), x, y }
        };
        (part(false), part(true))
    }
}

/// The line on which `record` starts, from 1. Its position lies before any line ends that the
/// reader skipped.
fn line_of(text: &str, record: &csv::StringRecord) -> usize {
    let start = record.position().map_or(0, |position| position.byte() as usize);
    let before = &text[..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
    1 + before.matches('\n').count().max(before.matches('\r').count())
}
