//! rocpd, through the views that it has for users. Those outlast changes to its tables.

use crate::rows::{Cells, Columns, Table};
use crate::stage::Stage;
use crate::{Result, files};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use std::io::Read;
use std::path::Path;

/// Of a table's views, the first that exists is read.
const VIEWS: [(Table, &[&str]); 7] = [
    (Table::Agents, &["rocpd_info_agent"]),
    (Table::Processes, &["processes"]),
    (Table::Regions, &["regions"]),
    (Table::Regions, &["samples"]),
    (
        Table::Counters,
        &["counters_collection", "kernel_pmc_events"],
    ),
    (Table::Kernels, &["kernels"]),
    (Table::Copies, &["memory_copies"]),
];

pub fn read(path: &Path, stage: &mut Stage) -> Result {
    let mut first = [0];
    std::fs::File::open(path)?.read_exact(&mut first)?;
    if first == *b"S" {
        return read_plain(path, stage);
    }
    let mut plain = tempfile::NamedTempFile::new()?;
    std::io::copy(&mut files::unpacked(path)?, &mut plain)?;
    read_plain(plain.path(), stage)
}

fn read_plain(path: &Path, stage: &mut Stage) -> Result {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut names = connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?")?;
    if !names.exists(["rocpd_info_agent"])? || !names.exists(["kernels"])? {
        return Err("it is an SQLite database, but not in rocprofv3's rocpd schema".into());
    }
    for (table, views) in VIEWS {
        let Some(view) = views.iter().find(|view| names.exists([view]) == Ok(true)) else {
            continue;
        };
        let mut query = connection.prepare(&format!("SELECT * FROM {view}"))?;
        let columns = Columns::new(query.column_names().map(String::from).collect());
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let cell = |at| match row.get_ref(at) {
                Ok(ValueRef::Integer(number)) => number.to_string().into(),
                Ok(ValueRef::Real(number)) => number.to_string().into(),
                Ok(ValueRef::Text(text) | ValueRef::Blob(text)) => String::from_utf8_lossy(text),
                _ => "".into(),
            };
            let cells = Cells {
                columns: &columns,
                cell: &cell,
                decimal_comma: false,
            };
            (cells.add(table, stage)).map_err(|cause| format!("in the view {view}, {cause}"))?;
        }
    }
    Ok(())
}
