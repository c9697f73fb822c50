//! The file, and the rows that others refer to. Each is added when it is first needed.

use super::schema;
use crate::agent::{self, Position};
use crate::output::{Draft, cannot_write};
use crate::rocprof::{self, HOST_AGENT, Names};
use crate::titles;
use rusqlite::{Connection, ToSql};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::io;
use std::path::Path;
use wavemeter_analysis::Context;
use wavemeter_metrics::{Output, Resources};
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::{Labelled, QueueId, unix_ns};

/// The agent of a command whose device was not recorded.
const UNKNOWN_AGENT: i64 = -1;
/// Beyond this many, texts are looked up in the file, so that memory stays flat.
const REMEMBERED_TEXTS: usize = 10_000;

/// A table, and the columns that an insertion fills.
pub type Insertion = (&'static str, &'static str);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Known {
    Machine(String),
    Process(usize),
    Thread(usize, u32),
    Queue(usize, QueueId),
    Agent(i64),
    Kernel(usize),
    Counter(i64, String),
    Series(usize, i64),
}

pub struct Database {
    connection: Connection,
    draft: Draft,
    /// Each rank has a guid, and with it a set of tables: AMD's summaries tell ranks apart by that.
    suffixes: Vec<String>,
    sets: FxHashMap<Option<u32>, usize>,
    set: usize,
    statements: FxHashMap<Insertion, String>,
    /// By table, over all sets.
    last_ids: FxHashMap<&'static str, i64>,
    known: FxHashMap<(usize, Known), i64>,
    texts: FxHashMap<String, i64>,
    /// The `nid` and `pid` of the process that is being read.
    pub owner: [i64; 2],
}

/// A version 7 UUID: the time in milliseconds, and then random bits.
fn new_guid() -> String {
    let (ms, chance) = (unix_ns() / 1_000_000, fastrand::u128(..));
    let bits = |from: u32, count: u32| (chance >> from) & ((1 << count) - 1);
    let (middle, variant, last) = (bits(0, 12), 0x8000 | bits(12, 14), bits(26, 48));
    format!(
        "{:08x}-{:04x}-7{middle:03x}-{variant:04x}-{last:012x}",
        ms >> 16,
        ms & 0xffff
    )
}

impl Database {
    pub fn create(path: &Path) -> io::Result<Self> {
        let draft = Draft::new(path)?;
        let opened = Connection::open(&draft.hidden);
        let mut database = Self {
            connection: opened.map_err(|error| cannot_write(path, &io::Error::other(error)))?,
            draft,
            suffixes: Vec::new(),
            sets: FxHashMap::default(),
            set: 0,
            last_ids: FxHashMap::default(),
            statements: FxHashMap::default(),
            known: FxHashMap::default(),
            texts: FxHashMap::default(),
            owner: [0; 2],
        };
        database
            .connection
            .set_prepared_statement_cache_capacity(32);
        // The draft is thrown away on any failure, so it needs no journal.
        database.execute(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
        )?;
        database.add_set()?;
        Ok(database)
    }

    fn choose_set(&mut self, rank: Option<u32>) -> io::Result<()> {
        let next = self.sets.len();
        let set = *self.sets.entry(rank).or_insert(next);
        if set != std::mem::replace(&mut self.set, set) {
            self.statements.clear();
            self.texts.clear();
        }
        match set == self.suffixes.len() {
            true => self.add_set(),
            false => Ok(()),
        }
    }

    /// An id for something that each set has its own copy of.
    fn own_id(&self, number: i64) -> i64 {
        ((self.set as i64) << 32) + number
    }

    fn add_set(&mut self) -> io::Result<()> {
        let guid = new_guid();
        let suffix = schema::suffix(&guid);
        self.execute(&schema::tables(&guid))?;
        self.suffixes.push(suffix.clone());
        for (tag, value) in [
            ("schema_version", "3.0.0"),
            ("schema_version_major", "3"),
            ("schema_version_minor", "0"),
            ("schema_version_patch", "0"),
            ("uuid", &suffix),
            ("guid", &guid),
        ] {
            self.note(tag, value)?;
        }
        Ok(())
    }

    fn failed(&self, error: rusqlite::Error) -> io::Error {
        cannot_write(&self.draft.path, &io::Error::other(error))
    }

    fn execute(&self, sql: &str) -> io::Result<()> {
        (self.connection.execute_batch(sql)).map_err(|error| self.failed(error))
    }

    pub fn finish(self) -> io::Result<()> {
        self.execute(&(schema::views(&self.suffixes) + "COMMIT"))?;
        drop(self.connection);
        self.draft.publish()
    }

    /// Gives the row's id, which is a new one unless the first column is `id`. A row whose id is
    /// taken is left out.
    pub fn insert(&mut self, into: Insertion, values: &[&dyn ToSql]) -> io::Result<i64> {
        let (table, columns) = into;
        let new_id = (!columns.starts_with("id,")).then(|| {
            let last = self.last_ids.entry(table).or_default();
            *last += 1;
            *last
        });
        let sql = self.statements.entry(into).or_insert_with(|| {
            let marks = vec!["?"; values.len() + usize::from(new_id.is_some())].join(", ");
            let (suffix, id) = (&self.suffixes[self.set], new_id.map_or("", |_| "id, "));
            format!(
                "INSERT INTO rocpd_{table}{suffix} ({id}{columns}) VALUES ({marks}) \
                 ON CONFLICT DO NOTHING"
            )
        });
        let id = new_id.iter().map(|id| id as &dyn ToSql);
        let values = rusqlite::params_from_iter(id.chain(values.iter().copied()));
        let statement = self.connection.prepare_cached(sql);
        let inserted = statement.and_then(|mut statement| statement.execute(values));
        inserted.map_err(|error| self.failed(error))?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn note(&mut self, tag: &str, value: &str) -> io::Result<()> {
        (self.insert(("metadata", "tag, value"), &[&tag, &value])).map(drop)
    }

    pub fn text(&mut self, text: &str) -> io::Result<i64> {
        if let Some(id) = self.texts.get(text) {
            return Ok(*id);
        }
        self.insert(("string", "string"), &[&text])?;
        let suffix = &self.suffixes[self.set];
        let query = format!("SELECT id FROM rocpd_string{suffix} WHERE string = ?");
        let query = self.connection.prepare_cached(&query);
        let id = query.and_then(|mut query| query.query_row([text], |row| row.get(0)));
        let id = id.map_err(|error| self.failed(error))?;
        if self.texts.len() < REMEMBERED_TEXTS {
            self.texts.insert(text.into(), id);
        }
        Ok(id)
    }

    fn once(
        &mut self,
        key: Known,
        add: impl FnOnce(&mut Self) -> io::Result<i64>,
    ) -> io::Result<i64> {
        let key = (self.set, key);
        if let Some(id) = self.known.get(&key) {
            return Ok(*id);
        }
        let id = add(self)?;
        self.known.insert(key, id);
        Ok(id)
    }

    /// Later passes' counters join the first pass's process.
    pub fn begin(&mut self, context: Context) -> io::Result<()> {
        let (file, process) = (context.source.file, &context.source.file.process);
        self.choose_set(file.rank())?;
        let machine = &process.host;
        let nid = self.once(Known::Machine(machine.clone()), |it| {
            let hash = (FxBuildHasher.hash_one(machine) >> 1) as i64;
            let into = ("info_node", "hash, machine_id, hostname, system_name");
            it.insert(into, &[&hash, machine, machine, &"Linux"])
        })?;
        let pid = self.once(Known::Process(file.role), |it| {
            let start = context.source.time(process.started) as i64;
            let more = serde_json::json!({ "rank": file.rank() }).to_string();
            let into = (
                "info_process",
                "nid, ppid, pid, init, start, command, extdata",
            );
            let command = process.command.join(" ");
            it.insert(
                into,
                &[
                    &nid,
                    &process.parent,
                    &process.pid,
                    &start,
                    &start,
                    &command,
                    &more,
                ],
            )
        })?;
        self.owner = [nid, pid];
        Ok(())
    }

    pub fn end(&mut self, time: u64) -> io::Result<()> {
        let (suffix, time, id) = (&self.suffixes[self.set], time as i64, self.owner[1]);
        self.execute(&format!(
            "UPDATE rocpd_info_process{suffix} SET fini = max(start, {time}), end = max(start, {time})
             WHERE id = {id}"
        ))
    }

    pub fn thread(&mut self, context: Context, tid: u32) -> io::Result<i64> {
        let ([nid, pid], file) = (self.owner, context.source.file);
        self.once(Known::Thread(file.role, tid), |it| {
            let name = titles::label(context, Labelled::Thread(tid));
            let into = ("info_thread", "nid, ppid, pid, tid, name");
            it.insert(into, &[&nid, &file.process.parent, &pid, &tid, &name])
        })
    }

    /// It is the id of a stream too.
    pub fn queue(&mut self, context: Context, queue: QueueId) -> io::Result<i64> {
        let [nid, pid] = self.owner;
        self.once(Known::Queue(context.source.file.role, queue), |it| {
            let name = titles::queue(context, queue);
            let id = it.insert(("info_queue", "nid, pid, name"), &[&nid, &pid, &name])?;
            it.insert(
                ("info_stream", "id, nid, pid, name"),
                &[&id, &nid, &pid, &name],
            )
        })
    }

    /// It is the id of the agent's one code object too.
    pub fn agent(&mut self, context: Context, agent: Option<usize>) -> io::Result<i64> {
        let number = agent.map_or(UNKNOWN_AGENT, |it| it as i64);
        let ([nid, pid], id) = (self.owner, self.own_id(number));
        self.once(Known::Agent(id), |it| {
            let devices = &context.index.devices;
            let position = agent.and_then(|agent| agent.checked_sub(1));
            let is_cpu = |position: usize| devices[position].device.arch == CPU_ARCH;
            let cpu = position.map_or(agent == Some(HOST_AGENT), is_cpu);
            let alike = |at| (0..at).filter(|it| is_cpu(*it) == cpu).count() + usize::from(cpu);
            let type_index = position.map_or(0, alike) as i64;
            let device = position.map(|at| &devices[at].device);
            let product = match position {
                Some(position) => devices[position].title(),
                None if cpu => "Host memory".into(),
                None => "Unknown device".into(),
            };
            let arch = device
                .map(|it| &it.arch)
                .filter(|it| !cpu && !it.is_empty());
            let name = arch.unwrap_or(&product);
            let node = device.and_then(|it| it.node).map_or(number, i64::from);
            let position = Position {
                handle: id,
                node,
                logical: number,
                among_its_type: type_index,
                is_cpu: cpu,
            };
            let unknown = Default::default();
            let description =
                agent::description(device.unwrap_or(&unknown), name, &product, &position);
            it.insert(
                (
                    "info_agent",
                    "id, nid, pid, type, absolute_index, logical_index, type_index, name, \
                     vendor_name, product_name, user_name, extdata",
                ),
                &[
                    &id,
                    &nid,
                    &pid,
                    &if cpu { "CPU" } else { "GPU" },
                    &node,
                    &number,
                    &type_index,
                    name,
                    &device.map(|it| &it.vendor),
                    &product,
                    &product,
                    &description.to_string(),
                ],
            )?;
            it.insert(
                ("info_code_object", "id, nid, pid, agent_id"),
                &[&id, &nid, &pid, &id],
            )
        })
    }

    pub fn kernel(
        &mut self,
        context: Context,
        variant: usize,
        code: Option<Resources>,
        names: Names,
    ) -> io::Result<i64> {
        let ([nid, pid], id) = (self.owner, self.own_id(variant as i64 + 1));
        self.once(Known::Kernel(variant), |it| {
            let variant = &context.index.variants[variant];
            let subject = &context.index.subjects[variant.subject];
            let object = it.agent(context, rocprof::agent(variant.device))?;
            let of = |figure: fn(Resources) -> u32| code.map(figure);
            it.insert(
                (
                    "info_kernel_symbol",
                    "id, nid, pid, code_object_id, kernel_name, display_name, group_segment_size, \
                     private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count",
                ),
                &[
                    &id,
                    &nid,
                    &pid,
                    &object,
                    &Names::Mangled.of(subject),
                    &names.of(subject),
                    &of(|it| it.lds_bytes),
                    &of(|it| it.scratch_bytes),
                    &of(|it| it.sgprs),
                    &of(|it| it.vgprs),
                    &of(|it| it.accum_vgprs),
                ],
            )
        })
    }

    pub fn counter(&mut self, agent: i64, output: &Output) -> io::Result<i64> {
        let ([nid, pid], name) = (self.owner, &output.name);
        self.once(Known::Counter(agent, name.clone()), |it| {
            let target = if output.arch == CPU_ARCH {
                "CPU"
            } else {
                "GPU"
            };
            it.insert(
                (
                    "info_pmc",
                    "nid, pid, agent_id, target_arch, name, symbol, units, value_type, expression, \
                     is_constant, is_derived",
                ),
                &[
                    &nid,
                    &pid,
                    &agent,
                    &target,
                    name,
                    name,
                    &output.unit,
                    &"ABS",
                    &output.formula,
                    &false,
                    &output.is_metric(),
                ],
            )
        })
    }

    /// The track of a counter over time. AMD's views want it on a thread, so it is on the first.
    pub fn series(&mut self, context: Context, counter: i64, name: &str) -> io::Result<i64> {
        let ([nid, pid], file) = (self.owner, context.source.file);
        self.once(Known::Series(file.role, counter), |it| {
            let (tid, name) = (it.thread(context, file.process.pid)?, it.text(name)?);
            it.insert(
                ("track", "nid, pid, tid, name_id"),
                &[&nid, &pid, &tid, &name],
            )
        })
    }
}
