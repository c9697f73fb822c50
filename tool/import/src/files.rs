//! Finds rocprofv3's files, and sorts them by the process that wrote them.

use crate::rows::Table;
use crate::{Error, csv};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// rocprofv3's deepest layout is `DIRECTORY/pmc_1/HOST/FILE`; one more level allows a directory a run.
const DEPTH: usize = 3;
const SNIFFED_BYTES: u64 = 64 << 10;
/// What follows the prefix in a file's name.
const KINDS: &str = "agent_info kernel_trace memory_copy_trace counter_collection hip_api_trace \
    marker_api_trace kernel_stats memory_copy_stats hip_api_stats marker_api_stats domain_stats results";

pub enum Format {
    Database,
    Json,
    Csv(csv::Header),
}

impl Format {
    /// The order of reading. Agents must be known before rows name them, and the tables that have
    /// a process id come before those that lack it.
    fn order(&self) -> (u8, Option<Table>) {
        match self {
            Self::Database => (0, None),
            Self::Json => (1, None),
            Self::Csv(header) => (2, Some(header.table)),
        }
    }
}

/// The files with one prefix in one directory.
pub struct Group {
    pub files: Vec<(PathBuf, Format)>,
    /// From a directory `pmc_N` or `pass_N`; otherwise 0.
    pub pass: u32,
    /// From the default layout, `HOST/PID_KIND.csv`.
    pub host: String,
    pub pid: Option<u32>,
}

/// The file's bytes, unpacked if it is gzipped.
pub fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        false => Box::new(file),
    })
}

/// The same as UTF-8, if a byte order mark says otherwise.
pub fn text(path: &Path) -> io::Result<impl Read + use<>> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok((decoder.utf8_passthru(true).strip_bom(true)).build(unpacked(path)?))
}

fn sniff(path: &Path) -> io::Result<Option<Format>> {
    let mut head = Vec::new();
    text(path)?.take(SNIFFED_BYTES).read_to_end(&mut head)?;
    let has = |word: &[u8]| head.windows(word.len()).any(|it| it == word);
    Ok(if head.starts_with(b"SQLite format 3\0") {
        Some(Format::Database)
    } else if head.trim_ascii_start().starts_with(b"{") {
        has(b"\"rocprofiler-sdk-tool\"").then_some(Format::Json)
    } else {
        csv::Header::find(&head).map(Format::Csv)
    })
}

/// A name's prefix and kind. A name that rocprofv3 did not give is all prefix.
fn split(path: &Path) -> (String, &'static str) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(".gz");
    let stem = stem.rsplit_once('.').map_or(stem, |(stem, _)| stem);
    let mut kinds = KINDS.split_whitespace();
    let found = kinds.find_map(|kind| Some((stem.strip_suffix(kind)?.into(), kind)));
    found.unwrap_or((stem.into(), ""))
}

fn candidates(directory: &Path, depth: usize, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = name.trim_end_matches(".gz").rsplit('.').next();
        if name.starts_with('.') || name == crate::REPORTS {
            continue;
        } else if path.is_dir() && depth > 0 {
            candidates(&path, depth - 1, found)?;
        } else if path.is_file() && matches!(extension, Some("csv" | "json" | "db")) {
            found.push(path);
        }
    }
    Ok(())
}

/// All groups in a directory, or the one that a file belongs to.
pub fn find(path: &Path) -> Result<Vec<Group>, Error> {
    let mut paths = Vec::new();
    if path.is_dir() {
        candidates(path, DEPTH, &mut paths).map_err(Error::at(path))?;
    } else {
        let format = sniff(path).map_err(Error::at(path))?;
        let (prefix, kind) = split(path);
        if !kind.is_empty() && !matches!(format, Some(Format::Database | Format::Json)) {
            let directory = path.parent().filter(|it| *it != Path::new(""));
            let directory = directory.unwrap_or(Path::new("."));
            candidates(directory, 0, &mut paths).map_err(Error::at(path))?;
            paths.retain(|it| {
                let (its_prefix, its_kind) = split(it);
                its_prefix == prefix && ![kind, "results", ""].contains(&its_kind)
            });
            for other in &mut paths {
                *other = path.with_file_name(other.file_name().unwrap_or_default());
            }
        }
        paths.push(path.into());
    }
    paths.sort();

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in paths {
        let (prefix, kind) = split(&file);
        match sniff(&file).map_err(Error::at(&file))? {
            Some(format) => {
                let key = (file.with_file_name(""), prefix);
                groups.entry(key).or_default().push((file, format));
            }
            // Leaving out a damaged trace would give totals that look whole.
            None if kind.ends_with("_trace") || kind == "counter_collection" => {
                return Err(Error::at(&file)(
                    "it lacks rocprofv3's header, with columns such as Kernel_Name and Start_Timestamp",
                ));
            }
            None => {}
        }
    }
    if groups.is_empty() && !path.is_dir() {
        return Err(Error::at(path)(
            "it is neither a wavemeter recording nor a trace in rocprofv3's CSV, JSON or rocpd format",
        ));
    }
    let group = |((directory, prefix), files): ((PathBuf, String), _)| {
        let below = directory.strip_prefix(path).unwrap_or(Path::new(""));
        Group::new(below, &prefix, files)
    };
    Ok(groups.into_iter().map(group).collect())
}

impl Group {
    fn new(below: &Path, prefix: &str, mut files: Vec<(PathBuf, Format)>) -> Self {
        // The formats of one process repeat each other, as a file and its gzipped copy do.
        files.sort_by_key(|(_, format)| format.order());
        let best = files[0].1.order().0;
        files.retain(|(_, format)| format.order().0 == best);
        files.dedup_by_key(|(path, _)| split(path).1);

        let pass_of = |name: &str| {
            let number = name.strip_prefix("pmc_").or(name.strip_prefix("pass_"))?;
            number.parse().ok()
        };
        let names = Vec::from_iter(below.iter().map(|name| name.to_string_lossy()));
        let pid = prefix.trim_end_matches('_').parse().ok();
        let host = names
            .last()
            .filter(|it| pid.is_some() && pass_of(it).is_none());
        Self {
            files,
            pass: names.iter().find_map(|name| pass_of(name)).unwrap_or(0),
            host: host.map(|name| name.to_string()).unwrap_or_default(),
            pid,
        }
    }
}
