//! rocprofv3's CSV files, as it wrote them or as a spreadsheet saved them.

use crate::rows::{Cells, Columns, Field, Table};
use crate::stage::Stage;
use crate::{Result, files};
use csv::{ByteRecord, Reader, ReaderBuilder};
use std::io::Read;
use std::path::Path;

/// A title or a comment may stand above the header.
const MOST_ROWS_ABOVE: usize = 20;

pub struct Header {
    pub table: Table,
    columns: Columns,
    delimiter: u8,
    rows_above: usize,
}

fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    (builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter))
    .from_reader(text)
}

fn texts(record: &ByteRecord) -> Vec<String> {
    record
        .iter()
        .map(|cell| String::from_utf8_lossy(cell).into())
        .collect()
}

impl Header {
    /// Looks for one in the start of a file.
    pub fn find(head: &[u8]) -> Option<Self> {
        b",;\t".iter().find_map(|&delimiter| {
            let records = reader(head, delimiter).into_byte_records().flatten();
            (records.take(MOST_ROWS_ABOVE).enumerate()).find_map(|(rows_above, record)| {
                let columns = Columns::new(texts(&record));
                Some(Self {
                    table: columns.table()?,
                    columns,
                    delimiter,
                    rows_above,
                })
            })
        })
    }

    /// rocprofv3 does not escape the quotes in a marker's text, so its commas split it.
    fn rejoin(&self, record: &mut ByteRecord) {
        let extra = record.len().saturating_sub(self.columns.names.len());
        let name = self.columns.place(Field::Name);
        let is_split = extra > 0 && record.iter().next_back().is_some_and(|it| !it.is_empty());
        if let Some(at) = name.filter(|_| is_split && self.table == Table::Regions) {
            let mut cells = Vec::from_iter(record.iter().map(<[u8]>::to_vec));
            let text = cells[at..=at + extra].join(&self.delimiter);
            cells.splice(at..=at + extra, [text]);
            *record = cells.into();
        }
    }
}

pub fn read(path: &Path, header: &Header, stage: &mut Stage) -> Result {
    let (columns, width) = (&header.columns, header.columns.names.len());
    let mut records = reader(files::text(path)?, header.delimiter).into_byte_records();
    let titles = records.nth(header.rows_above).transpose()?;
    let mut records = records.peekable();
    while let Some(record) = records.next() {
        let mut record = record?;
        let row = record.position().map_or(0, |it| it.record()) + 1;
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        // Files that were joined with `cat` repeat the header.
        if record.iter().all(is_blank) || Some(&record) == titles.as_ref() {
            continue;
        }
        header.rejoin(&mut record);
        if record.len() < width && records.peek().is_none() {
            let process = stage.process(String::new(), None);
            let warning = format!("{} is cut off in row {row}", path.display());
            stage.processes[process].warnings.push(warning);
            break;
        }
        if record.len() < width || !record.iter().skip(width).all(is_blank) {
            let cells = record.len();
            return Err(
                format!("row {row} has {cells} columns, and the header has {width}").into(),
            );
        }
        let cells = Cells {
            columns,
            cell: &|at| String::from_utf8_lossy(&record[at]),
            decimal_comma: header.delimiter == b';',
        };
        (cells.add(header.table, stage)).map_err(|cause| format!("in row {row}, {cause}"))?;
    }
    Ok(())
}
