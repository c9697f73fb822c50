//! rocpd's tables. Their names, columns, keys and checks are those of schema 3.0.0 in AMD's
//! rocprofiler-sdk (MIT), whose reader refuses a file that differs in any of them.

use std::fmt::Write;

/// Each table's columns between `guid` and `extdata`. A column is an integer unless `:TYPE`
/// follows its name, `:A|B` is text with one of those values, `=` gives a default, `!` forbids
/// null, `*` makes it unique too, and `>TABLE` refers to that table's `id`.
const TABLES: [(&str, &str); 19] = [
    ("string", "string:TEXT*"),
    (
        "info_node",
        "hash:BIGINT* machine_id:TEXT* system_name:TEXT hostname:TEXT release:TEXT version:TEXT \
         hardware_name:TEXT domain_name:TEXT",
    ),
    (
        "info_process",
        "nid!>info_node ppid pid! init:BIGINT fini:BIGINT start:BIGINT end:BIGINT command:TEXT \
         environment:JSONB={}!",
    ),
    (
        "info_thread",
        "nid!>info_node ppid pid!>info_process tid! name:TEXT start:BIGINT end:BIGINT",
    ),
    (
        "info_agent",
        "OWNER type:CPU|GPU absolute_index logical_index type_index uuid name:TEXT \
         model_name:TEXT vendor_name:TEXT product_name:TEXT user_name:TEXT",
    ),
    ("info_queue", "OWNER name:TEXT"),
    ("info_stream", "OWNER name:TEXT"),
    (
        "info_pmc",
        "OWNER agent_id>info_agent target_arch:CPU|GPU event_code:INT instance_id name:TEXT! \
         symbol:TEXT! description:TEXT long_description:TEXT= component:TEXT units:TEXT= \
         value_type:ABS|ACCUM|RELATIVE block:TEXT expression:TEXT is_constant is_derived",
    ),
    (
        "info_code_object",
        "OWNER agent_id>info_agent uri:TEXT load_base:BIGINT load_size:BIGINT load_delta:BIGINT \
         storage_type:FILE|MEMORY",
    ),
    (
        "info_kernel_symbol",
        "OWNER code_object_id!>info_code_object kernel_name:TEXT display_name:TEXT kernel_object \
         kernarg_segment_size kernarg_segment_alignment group_segment_size private_segment_size \
         sgpr_count arch_vgpr_count accum_vgpr_count",
    ),
    (
        "track",
        "nid!>info_node pid>info_process tid>info_thread name_id>string",
    ),
    (
        "event",
        "category_id>string stack_id parent_stack_id correlation_id call_stack:JSONB={}! \
         line_info:JSONB={}!",
    ),
    (
        "arg",
        "event_id!>event position! type:TEXT! name:TEXT! value:TEXT",
    ),
    (
        "pmc_event",
        "event_id>event pmc_id!>info_pmc value:REAL=0.0",
    ),
    (
        "region",
        "OWNER tid!>info_thread SPAN name_id!>string event_id>event",
    ),
    ("sample", "track_id!>track timestamp:BIGINT! event_id>event"),
    (
        "kernel_dispatch",
        "OWNER tid>info_thread agent_id!>info_agent kernel_id!>info_kernel_symbol dispatch_id! \
         queue_id!>info_queue stream_id!>info_stream SPAN private_segment_size group_segment_size \
         workgroup_size_x! workgroup_size_y! workgroup_size_z! grid_size_x! grid_size_y! \
         grid_size_z! region_name_id>string event_id>event",
    ),
    (
        "memory_copy",
        "OWNER tid>info_thread SPAN name_id!>string dst_agent_id>info_agent dst_address \
         src_agent_id>info_agent src_address size! queue_id>info_queue stream_id>info_stream \
         region_name_id>string event_id>event",
    ),
    (
        "memory_allocate",
        "OWNER tid>info_thread agent_id>info_agent type:ALLOC|FREE|REALLOC|RECLAIM \
         level:REAL|VIRTUAL|SCRATCH SPAN address size! queue_id>info_queue stream_id>info_stream \
         event_id>event",
    ),
];

const ID: &str = "id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT";

/// AMD's reader compares foreign keys in order, and in these tables that is not the columns'.
const KEYS_SWAPPED: [(&str, usize); 3] =
    [("pmc_event", 0), ("memory_copy", 6), ("memory_allocate", 4)];

/// What follows each table's name in the file of `guid`.
pub fn suffix(guid: &str) -> String {
    format!("_{}", guid.replace('-', "_"))
}

/// The statements that make the empty tables of `guid`.
pub fn tables(guid: &str) -> String {
    let metadata = (
        "metadata",
        format!("{ID}, tag TEXT NOT NULL, value TEXT NOT NULL"),
    );
    let tables = TABLES.map(|(name, columns)| (name, definition(name, columns, guid)));
    let all = [metadata].into_iter().chain(tables);
    let suffix = suffix(guid);
    all.map(|(name, definition)| format!("CREATE TABLE rocpd_{name}{suffix} ({definition});"))
        .collect()
}

/// The statements that make the views over the tables with these `suffixes`.
pub fn views(suffixes: &[String]) -> String {
    const MOST_TERMS: usize = 400; // SQLite allows 500 in one compound query.
    let mut sql = String::new();
    for name in ["metadata"].into_iter().chain(TABLES.map(|(name, _)| name)) {
        let select = |suffix: &String| format!("SELECT * FROM rocpd_{name}{suffix}");
        let union = |part: &[String]| Vec::from_iter(part.iter().map(select)).join(" UNION ALL ");
        let mut parts = suffixes.chunks(MOST_TERMS).map(union);
        let first = parts.next().unwrap_or_default();
        let rest = String::from_iter(parts.map(|it| format!(" UNION ALL SELECT * FROM ({it})")));
        _ = writeln!(sql, "CREATE VIEW rocpd_{name} AS {first}{rest};");
    }
    sql + include_str!("views.sql")
}

fn definition(table: &str, columns: &str, guid: &str) -> String {
    let columns = columns.replace("OWNER", "nid!>info_node pid!>info_process");
    let columns = columns.replace("SPAN", "start:BIGINT! end:BIGINT!");
    let extdata = match table {
        "string" | "info_node" => "",
        "pmc_event" => "extdata:JSONB={}",
        _ => "extdata:JSONB={}!",
    };
    let columns = format!("guid:TEXT={guid}! {columns} {extdata}");
    let (mut parts, mut keys) = (vec![ID.to_owned()], Vec::new());
    for column in columns.split_whitespace() {
        let (column, target) = column.split_once('>').unwrap_or((column, ""));
        let bare = column.trim_end_matches(['!', '*']);
        let (name, kind) = bare.split_once(':').unwrap_or((bare, "INTEGER"));
        let kind = match kind.split_once('=') {
            Some(("REAL", default)) => format!("REAL DEFAULT {default}"),
            Some((kind, default)) => format!("{kind} DEFAULT \"{default}\""),
            None if kind.contains('|') => {
                format!(
                    "TEXT CHECK (\"{name}\" IN ('{}'))",
                    kind.replace('|', "', '")
                )
            }
            None => kind.into(),
        };
        let rule = match &column[bare.len()..] {
            "!" => " NOT NULL",
            "*" => " NOT NULL UNIQUE",
            _ => "",
        };
        parts.push(format!("\"{name}\" {kind}{rule}"));
        if !target.is_empty() {
            let target = format!("rocpd_{target}{}", suffix(guid));
            keys.push(format!(
                "FOREIGN KEY ({name}) REFERENCES {target} (id) ON UPDATE CASCADE"
            ));
        }
    }
    if let Some((_, first)) = KEYS_SWAPPED.iter().find(|(name, _)| *name == table) {
        keys.swap(*first, first + 1);
    }
    [parts, keys].concat().join(", ")
}
