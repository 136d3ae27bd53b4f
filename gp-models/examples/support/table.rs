//! Reads a CSV table of numbers, and splits it.

use csv::StringRecord;

use super::Result;

/// Rows of inputs, each with its outcome. The outcome's name comes last.
#[derive(Clone, Default)]
pub struct Table {
    pub names: Vec<String>,
    pub x: Vec<Vec<f64>>,
    pub y: Vec<f64>,
}

impl Table {
    /// Parses a header and rows of numbers, with the outcome in the last column.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_columns(text, &[])
    }

    /// [`Self::parse`] with the `wanted` columns: the outcome, then the inputs unless those are all
    /// the others.
    pub fn parse_columns(text: &str, wanted: &[String]) -> Result<Self> {
        let separator = separator_of(text);
        let records = records(text, separator)?;
        let (header, rows) = records.split_first().ok_or(match text.trim() {
            "" => "the file is empty",
            _ => "the table needs an input column and an outcome column, separated by commas",
        })?;
        let columns = choose_columns(text, &records, wanted)?;
        let cells = rows.iter().flat_map(|row| columns.iter().map(|&j| cell(row, j)));
        let decimal_mark = if separator != b',' && has_decimal_commas(cells) { "," } else { "." };

        let names = columns.iter().map(|&j| cell(header, j).to_owned()).collect();
        let mut table = Self { names, ..Self::default() };
        for (index, row) in rows.iter().enumerate() {
            let number = |&column: &usize| {
                let (name, found) = (cell(header, column), cell(row, column));
                let value = found.replace(decimal_mark, ".").parse().ok();
                value.filter(|value: &f64| value.is_finite()).ok_or_else(|| {
                    format!(
                        "row {} (line {}), column {} ({name:?}): {found:?} is not a finite number \
                         written like -1234{decimal_mark}5",
                        index + 1,
                        line_of(text, row),
                        column + 1
                    )
                })
            };
            let mut values =
                columns.iter().map(number).collect::<std::result::Result<Vec<_>, _>>()?;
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

/// A comma, a semicolon or a tab: whichever the first line with any has most of.
fn separator_of(text: &str) -> u8 {
    let commonest = |line: &str| {
        let unquoted: String = line.split('"').step_by(2).collect();
        let counts =
            [b'\t', b';', b','].map(|byte| (unquoted.matches(char::from(byte)).count(), byte));
        counts.into_iter().filter(|&(count, _)| count > 0).max_by_key(|&(count, _)| count)
    };
    text.split(['\r', '\n']).find_map(commonest).map_or(b',', |(_, byte)| byte)
}

/// The header and the rows, without blank rows or a title above them.
fn records(text: &str, separator: u8) -> Result<Vec<StringRecord>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let records = reader.into_records().collect::<std::result::Result<Vec<_>, _>>()?;
    let filled = |record: &StringRecord| record.iter().filter(|cell| !cell.is_empty()).count();
    let table = records.into_iter().skip_while(|record| filled(record) < 2);
    Ok(table.filter(|record| filled(record) > 0).collect())
}

/// The places of the inputs, then that of the outcome. Columns with no name and no cell are skipped.
fn choose_columns(text: &str, records: &[StringRecord], wanted: &[String]) -> Result<Vec<usize>> {
    let (header, width) = (&records[0], records.iter().map(StringRecord::len).max().unwrap_or(0));
    let first_filled = |j| records.iter().find(|record| !cell(record, j).is_empty());
    let mut columns: Vec<_> = (0..width).filter(|&j| first_filled(j).is_some()).collect();
    let unnamed = |&j: &usize| first_filled(j).filter(|_| cell(header, j).is_empty()).zip(Some(j));
    if header.iter().filter(|name| !name.is_empty()).all(is_number) {
        return Err(
            "the first line holds numbers, but must be a header that names the columns".into()
        );
    } else if let Some((row, j)) = columns.iter().find_map(unnamed) {
        return Err(format!(
            "column {} has no name, but line {} has {:?} there: the first line must name every \
             column (remove any lines above the header, or a column of row numbers)",
            j + 1,
            line_of(text, row),
            cell(row, j),
        )
        .into());
    }
    let place = |name: &String| {
        let names = || header.iter().collect::<Vec<_>>();
        let in_any_case = || header.iter().position(|own| own.eq_ignore_ascii_case(name));
        let found = header.iter().position(|own| own == name).or_else(in_any_case);
        found.ok_or_else(|| format!("no column is named {name:?}; there are {:?}", names()))
    };
    let places = wanted.iter().map(place).collect::<std::result::Result<Vec<_>, _>>()?;
    if let Some((&outcome, inputs)) = places.split_first() {
        if !inputs.is_empty() {
            columns = inputs.to_vec();
        }
        columns.retain(|&j| j != outcome);
        columns.push(outcome);
    }
    Ok(columns)
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Whether no cell has a point, and one has a comma that cannot separate thousands.
fn has_decimal_commas<'a>(mut cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    let is_decimal =
        |cell: &str| cell.rsplit_once(',').is_some_and(|(_, digits)| digits.len() != 3);
    cells.clone().all(|cell| !cell.contains('.')) && cells.any(is_decimal)
}

fn cell(record: &StringRecord, column: usize) -> &str {
    record.get(column).unwrap_or_default()
}

/// The line on which `record` starts, from 1. Its position lies before any line ends that the
/// reader skipped.
fn line_of(text: &str, record: &StringRecord) -> usize {
    let start = record.position().map_or(0, |position| position.byte() as usize);
    let before = &text[..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
    1 + before.matches('\n').count().max(before.matches('\r').count())
}
