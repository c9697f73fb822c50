//! What the readers have in common, and the temporary database that holds it.

use crate::Result;
use crate::files::Group;
use rusqlite::{Connection, params};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use wavemeter_recording::{Device, Geometry};

/// Refers to a [`Symbol`] of one process. JSON may use one before it defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    Interned(usize),
    Kernel(u64),
    Counter(u64),
    /// A kind of record, and one of its operations.
    Operation(u32, u32),
    /// The text of the marker with this correlation id.
    Message(u64),
}

/// The name of a kernel, function, direction, counter or marker.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub name: String,
    /// A kernel's VGPRs, accumulation VGPRs and SGPRs.
    pub registers: Option<[u32; 3]>,
}

impl From<String> for Symbol {
    fn from(name: String) -> Self {
        let registers = None;
        Self { name, registers }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    /// 0 if unknown, as are the next three.
    pub thread: u32,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
    pub what: What,
}

#[derive(Serialize, Deserialize)]
pub enum What {
    Launch(KernelLaunch),
    Copy {
        direction: Key,
        agents: [u64; 2],
        stream: u64,
        bytes: Option<u64>,
    },
    Call(Key),
    /// The first key that has a symbol names it.
    Marker([Key; 2]),
}

#[derive(Serialize, Deserialize)]
pub struct KernelLaunch {
    pub kernel: Key,
    pub dispatch: Option<u64>,
    pub agent: u64,
    pub queue: u64,
    pub geometry: Geometry,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

/// One process that rocprofv3 traced.
#[derive(Clone, Default)]
pub struct Traced {
    pub source: PathBuf,
    pub pass: u32,
    pub host: String,
    pub pid: u32,
    pub command: Vec<String>,
    pub started: u64,
    /// The earliest start and the latest end of its rows.
    pub span: Option<(u64, u64)>,
    pub rows: u64,
    pub agents: FxHashMap<u64, Device>,
    pub symbols: FxHashMap<Key, Symbol>,
    /// The counters that have a value, and those that have one which is no count.
    pub counters: FxHashSet<Key>,
    pub fractional: FxHashSet<Key>,
    pub warnings: Vec<String>,
    interned: FxHashMap<Symbol, Key>,
}

impl Traced {
    pub fn intern(&mut self, symbol: Symbol) -> Key {
        let next = Key::Interned(self.interned.len());
        *self.interned.entry(symbol).or_insert_with_key(|symbol| {
            self.symbols.insert(next, symbol.clone());
            next
        })
    }

    pub fn name(&self, key: Key) -> Option<&str> {
        self.symbols.get(&key).map(|symbol| symbol.name.as_str())
    }
}

pub struct Stage {
    connection: Connection,
    pub processes: Vec<Traced>,
    /// What the processes of the current group start as.
    pub template: Traced,
    /// The current group's processes, by machine and pid, and its agents, by machine.
    known: FxHashMap<(String, u32), usize>,
    pub agents: FxHashMap<String, FxHashMap<u64, Device>>,
    first_of_group: usize,
}

impl Stage {
    pub fn new() -> Result<Self> {
        // With no name, SQLite makes a file in TMPDIR that disappears with the connection.
        let connection = Connection::open("")?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
             CREATE TABLE events (process, start, correlation, is_call, dispatch, is_launch, data);
             CREATE TABLE counted (process, dispatch, start, correlation, data, UNIQUE (process, dispatch));
             CREATE TABLE counts (process, dispatch, counter, value,
                 PRIMARY KEY (process, dispatch, counter)) WITHOUT ROWID",
        )?;
        Ok(Self {
            connection,
            processes: Vec::new(),
            template: Traced::default(),
            known: FxHashMap::default(),
            agents: FxHashMap::default(),
            first_of_group: 0,
        })
    }

    pub fn begin_group(&mut self, group: &Group) {
        self.template = Traced {
            source: group.files[group.files.len() - 1].0.clone(),
            pass: group.pass,
            host: group.host.clone(),
            pid: group.pid.unwrap_or(0),
            ..Traced::default()
        };
        self.known.clear();
        self.agents.clear();
        self.first_of_group = self.processes.len();
    }

    pub fn add_process(&mut self) -> usize {
        self.processes.push(self.template.clone());
        self.processes.len() - 1
    }

    /// A row without a pid belongs to the group's first process.
    pub fn process(&mut self, machine: String, pid: Option<u32>) -> usize {
        if pid.is_none() && self.first_of_group < self.processes.len() {
            return self.first_of_group;
        }
        let key = (machine, pid.unwrap_or(self.template.pid));
        self.known.get(&key).copied().unwrap_or_else(|| {
            let process = self.add_process();
            self.processes[process].pid = key.1;
            self.processes[process].agents = self.agents.get(&key.0).cloned().unwrap_or_default();
            self.known.insert(key, process);
            process
        })
    }

    fn note(&mut self, process: usize, row: &Row) -> Result<Vec<u8>> {
        let traced = &mut self.processes[process];
        traced.rows += 1;
        if 0 < row.start && row.start <= row.end {
            let (first, last) = traced.span.unwrap_or((row.start, row.end));
            traced.span = Some((first.min(row.start), last.max(row.end)));
        }
        Ok(postcard::to_stdvec(row)?)
    }

    pub fn add(&mut self, process: usize, row: &Row) -> Result {
        let data = self.note(process, row)?;
        let dispatch = match &row.what {
            What::Launch(launch) => Some(launch.dispatch.map(u64::cast_signed)),
            _ => None,
        };
        let sql = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.connection.prepare_cached(sql)?.execute(params![
            process as i64,
            row.start as i64,
            row.correlation as i64,
            matches!(row.what, What::Call(_)),
            dispatch.flatten(),
            dispatch.is_some(),
            data
        ])?;
        Ok(())
    }

    /// Adds to one counter of the launch in `row`, since each instance may have a value of its own.
    pub fn count(&mut self, process: usize, row: &Row, counter: Key, value: f64) -> Result {
        let What::Launch(launch) = &row.what else {
            return Ok(());
        };
        let data = self.note(process, row)?;
        let traced = &mut self.processes[process];
        traced.counters.insert(counter);
        if value < 0.0 || value.fract() != 0.0 {
            traced.fractional.insert(counter);
        }
        let (process, dispatch) = (
            process as i64,
            launch.dispatch.unwrap_or(row.correlation) as i64,
        );
        let [start, correlation] = [row.start, row.correlation].map(u64::cast_signed);
        let sql = "INSERT OR IGNORE INTO counted VALUES (?, ?, ?, ?, ?)";
        (self.connection.prepare_cached(sql)?).execute(params![
            process,
            dispatch,
            start,
            correlation,
            data
        ])?;
        let sql = "INSERT INTO counts VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET value = value + excluded.value";
        let counter = postcard::to_stdvec(&counter)?;
        (self.connection.prepare_cached(sql)?)
            .execute(params![process, dispatch, counter, value])?;
        Ok(())
    }

    /// A counted launch that no trace has becomes an event too. Before ROCm 6.3, traces had no
    /// dispatch ids, so there the correlation id pairs them.
    pub fn close(&mut self) -> Result {
        Ok(self.connection.execute_batch(
            "CREATE INDEX counted_by_call ON counted (process, correlation);
             UPDATE events SET dispatch = (SELECT dispatch FROM counted
                 WHERE process = events.process AND correlation = events.correlation)
             WHERE is_launch AND dispatch IS NULL;
             CREATE INDEX by_dispatch ON events (process, dispatch);
             INSERT INTO events SELECT process, start, correlation, 0, dispatch, 1, data FROM counted
             WHERE NOT EXISTS
                 (SELECT 1 FROM events WHERE process = counted.process AND dispatch = counted.dispatch);
             CREATE INDEX calls ON events (process, correlation) WHERE is_call",
        )?)
    }

    /// Shows each row with the call that enqueued it and its counters, in the order of the calls.
    pub fn replay(
        &self,
        process: usize,
        mut visit: impl FnMut(Row, Option<Row>, Vec<(Key, f64)>),
    ) -> Result {
        let mut events = self.connection.prepare(
            "SELECT it.data, call.data, it.dispatch FROM events it LEFT JOIN events call
             ON call.rowid = (SELECT rowid FROM events INDEXED BY calls
                 WHERE is_call AND process = it.process AND correlation = it.correlation
                 AND it.correlation != 0 AND NOT it.is_call AND (start <= it.start OR it.start = 0))
             WHERE it.process = ? ORDER BY coalesce(call.start, it.start), it.is_call, it.start, it.rowid",
        )?;
        let mut counts = (self.connection)
            .prepare("SELECT counter, value FROM counts WHERE process = ? AND dispatch = ?")?;
        let has_counters = !self.processes[process].counters.is_empty();
        let mut events = events.query([process as i64])?;
        while let Some(event) = events.next()? {
            let mut values = Vec::new();
            if let Some(dispatch) = event.get::<_, Option<i64>>(2)?.filter(|_| has_counters) {
                let mut counts = counts.query([process as i64, dispatch])?;
                while let Some(count) = counts.next()? {
                    let counter = postcard::from_bytes(count.get_ref(0)?.as_blob()?)?;
                    // SQLite stores NaN as null.
                    values.push((counter, count.get::<_, Option<f64>>(1)?.unwrap_or(f64::NAN)));
                }
            }
            let call = event.get_ref(1)?.as_blob_or_null()?;
            let row = postcard::from_bytes(event.get_ref(0)?.as_blob()?)?;
            visit(row, call.map(postcard::from_bytes).transpose()?, values);
        }
        Ok(())
    }
}
