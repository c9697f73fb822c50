//! The files that a source includes. They are part of what a program was built from.

use rustc_hash::FxHashSet;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// No more is read for one build.
const MAX_FILES: usize = 256;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// What the `#include` lines of a source name, whatever conditions they are under.
#[derive(Clone, Default)]
pub struct Includes {
    names: Vec<PathBuf>,
    /// Whether one of them takes its name from a macro.
    is_computed: bool,
}

impl Includes {
    pub fn of(source: &[u8]) -> Self {
        let mut includes = Self::default();
        for line in source.split(|byte| *byte == b'\n') {
            let directive = line.trim_ascii_start().strip_prefix(b"#");
            let rest = directive.and_then(|rest| rest.trim_ascii_start().strip_prefix(b"include"));
            match rest.map(<[u8]>::trim_ascii_start) {
                Some([b'"' | b'<', rest @ ..]) => {
                    let name = rest.split(|byte| b"\">".contains(byte)).next();
                    (includes.names).extend(name.map(|name| OsStr::from_bytes(name).into()));
                }
                Some(_) => includes.is_computed = true,
                None => {}
            }
        }
        includes
    }

    /// A hash of the files as they are now, and whether that is all that a build would read. A name
    /// that is no file is one of the compiler's own headers, or one that the program passes.
    pub fn hash(&self, options: &str) -> (Option<u64>, bool) {
        let mut search = Search {
            directories: directories(options),
            seen: FxHashSet::default(),
            hasher: DefaultHasher::new(),
            is_whole: true,
        };
        search.follow(self, Path::new(""));
        let hash = (!search.seen.is_empty()).then(|| search.hasher.finish());
        (hash, search.is_whole)
    }
}

struct Search {
    directories: Vec<PathBuf>,
    seen: FxHashSet<PathBuf>,
    hasher: DefaultHasher,
    is_whole: bool,
}

impl Search {
    fn follow(&mut self, includes: &Includes, beside: &Path) {
        self.is_whole &= !includes.is_computed;
        for name in &includes.names {
            // Compilers differ in which they take first, so every file of that name counts.
            let places = self
                .directories
                .iter()
                .map(PathBuf::as_path)
                .chain([beside]);
            let paths = Vec::from_iter(places.flat_map(|place| place.join(name).canonicalize()));
            for path in paths {
                let size = path.metadata().ok().filter(|file| file.is_file());
                let Some(size) = size.filter(|_| !self.seen.contains(&path)) else {
                    continue;
                };
                let has_room = self.seen.len() < MAX_FILES && size.len() <= MAX_FILE_BYTES;
                let Some(text) = has_room.then(|| std::fs::read(&path).ok()).flatten() else {
                    self.is_whole = false;
                    continue;
                };
                text.hash(&mut self.hasher);
                self.seen.insert(path.clone());
                self.follow(&Includes::of(&text), path.parent().unwrap_or(beside));
            }
        }
    }
}

/// Those of `-I`, and the working directory.
fn directories(options: &str) -> Vec<PathBuf> {
    let mut is_quoted = false;
    let words = options.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    let mut words = words.filter(|word| !word.is_empty());
    let mut directories = vec![PathBuf::new()];
    while let Some(word) = words.next() {
        let named = match word.strip_prefix("-I") {
            Some("") => words.next(),
            attached => attached,
        };
        directories.extend(named.map(|path| path.trim_matches('"').into()));
    }
    directories
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_in_a_header_of_a_header_changes_the_hash() {
        let folder = tempfile::tempdir().unwrap();
        let place = folder.path().join("my headers");
        std::fs::create_dir(&place).unwrap();
        let write = |name, text: &str| std::fs::write(place.join(name), text).unwrap();
        write("outer.h", "#include \"inner.h\"\r\n#include \"outer.h\"\n");
        let includes =
            Includes::of(b" # include<outer.h>\n#include <opencl-c.h>\nkernel void f(){}");
        let options = format!("-DX=1 -I \"{}\" -w", place.display());
        let hashes = ["1", "2", "1"].map(|text| {
            write("inner.h", text);
            includes.hash(&options)
        });
        assert!(hashes[0] == hashes[2] && hashes[0] != hashes[1] && hashes[0].1);
        assert_eq!(includes.hash(""), (None, true));
        assert_eq!(Includes::of(b"#include NAME").hash(""), (None, false));
    }
}
