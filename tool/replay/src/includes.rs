//! Copies the headers that a source includes, so that it builds on a machine that lacks them.
//!
//! All copies lie in one directory, and each `#include` that found a file is rewritten to name its
//! copy. No line moves. Conditions are not evaluated, so some copies may be needless.

use crate::store::{MANIFEST, ORIGINAL, plain_name, without_bom};
use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The largest source or header.
const LARGEST: u64 = 64 << 20;

/// Where a compiler would look for headers.
#[derive(Default)]
pub struct Search {
    /// The headers that the program gave by name.
    pub named: HashMap<String, PathBuf>,
    directories: Vec<PathBuf>,
    macros: HashMap<String, String>,
}

/// Splits options at spaces that are not in quotes, and drops the quotes.
fn words(options: &str) -> Vec<String> {
    let mut quoted = false;
    let words = options.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    let words = words.filter(|word| !word.is_empty());
    words
        .map(|word| word.replace("\\\"", "").replace('"', ""))
        .collect()
}

impl Search {
    /// For a build with `options` in the working directory `base`.
    pub fn new(options: &str, base: &Path) -> Self {
        let mut search = Self::default();
        let mut words = words(options).into_iter();
        while let Some(word) = words.next() {
            let Some((flag @ ("-I" | "-D"), attached)) = word.split_at_checked(2) else {
                continue;
            };
            let value = match attached {
                "" => words.next().unwrap_or_default(),
                _ => attached.into(),
            };
            if flag == "-I" {
                search.directories.push(base.join(value));
            } else if let Some((name, value)) = value.split_once('=') {
                search.macros.insert(name.into(), value.into());
            }
        }
        search.directories.push(base.into());
        search
    }

    /// The file that `operand` names: `"a.h"`, `<a.h>`, or macros such as `STRING(ROOT/a.h)`.
    fn find(&self, operand: &str, beside: Option<&Path>) -> Option<(String, PathBuf)> {
        let literal = |open, close| Some(operand.strip_prefix(open)?.split_once(close)?.0);
        let names = match literal('"', '"').or(literal('<', '>')) {
            Some(name) => vec![name.to_owned()],
            None => {
                let expand = |part| self.macros.get(part).map_or(part, String::as_str);
                let code = operand.split("//").next()?.split("/*").next()?;
                let paths = code.split(|c: char| c.is_whitespace() || "(),".contains(c));
                Vec::from_iter(paths.map(|it| Vec::from_iter(it.split('/').map(expand)).join("/")))
            }
        };
        names.into_iter().find_map(|name| {
            let directories = beside
                .into_iter()
                .chain(self.directories.iter().map(AsRef::as_ref));
            let on_disk = directories.map(|directory| directory.join(&name));
            let mut paths = self.named.get(&name).cloned().into_iter().chain(on_disk);
            let path = paths.find(|path| path.is_file())?.canonicalize().ok()?;
            Some((name, path))
        })
    }
}

/// What follows `#` in a line of the preprocessor.
fn directive(line: &[u8]) -> Option<&[u8]> {
    Some(line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii())
}

/// The text to compile for the file `name`: diagnostics and samples then refer to its own lines.
pub fn numbered(name: &str, text: &[u8]) -> Vec<u8> {
    let mut numbered = format!("#line 1 \"{name}\"\n").into_bytes();
    for line in without_bom(text).split(|byte| *byte == b'\n') {
        let renumbers = directive(line).is_some_and(|directive| {
            let number = directive.strip_prefix(b"line").unwrap_or(directive);
            number.trim_ascii().first().is_some_and(u8::is_ascii_digit)
        });
        numbered.extend(if renumbers { b"" } else { line });
        numbered.push(b'\n');
    }
    numbered
}

/// Blanks the definitions of all kernels but `kept`. Directives but `#pragma` stay, and no line
/// moves. It reads no more of C than comments and braces, so the result may not build.
pub fn without_other_kernels(mut source: Vec<u8>, kept: &str) -> Vec<u8> {
    // The same text in ASCII, with comments and directives blanked.
    let mut code = String::from_iter(
        source
            .iter()
            .map(|&it| if it.is_ascii() { it as char } else { '?' }),
    );
    let regex = |text| Regex::new(text).expect("the expression is valid");
    let ignored = regex(r"(?m)//.*|/\*(?s:.*?)\*/|^[ \t]*#(?:.*\\\r?\n)*.*");
    code = ignored
        .replace_all(&code, |it: &Captures| {
            match it[0].trim_start().starts_with("#pragma") {
                true => it[0].to_owned(),
                false => " ".repeat(it[0].len()),
            }
        })
        .into();
    for found in
        regex(r"\b(?:__)?kernel\b[^;{}]*?\bvoid\s+(\w+)\s*\([^;{}]*\{").captures_iter(&code)
    {
        let (head, mut depth) = (found.get(0).map_or(0..0, |it| it.range()), 1);
        let body = code[head.end..].find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        });
        if let Some(body) = body.filter(|_| &found[1] != kept) {
            let is_code = |at: &usize| !code.as_bytes()[*at].is_ascii_whitespace();
            (head.start..=head.end + body)
                .filter(is_code)
                .for_each(|at| source[at] = b' ');
        }
    }
    source
}

pub fn read_source(path: &Path) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {}", path.display());
    let about = fs::metadata(path).with_context(cannot_read)?;
    ensure!(
        about.is_file() && about.len() <= LARGEST,
        "{} is not a source file of at most 64 MiB",
        path.display()
    );
    let text = fs::read(path).with_context(cannot_read)?;
    ensure!(
        !text.starts_with(b"\xff\xfe") && !text.starts_with(b"\xfe\xff"),
        "{} is in UTF-16, which OpenCL's compilers do not read; save it as UTF-8",
        path.display()
    );
    Ok(text)
}

/// A directory of sources that is being filled.
pub struct Gathered<'a> {
    directory: &'a Path,
    /// Each header's name here, with where it came from.
    pub headers: Vec<(String, PathBuf)>,
}

impl<'a> Gathered<'a> {
    pub fn new(directory: &'a Path) -> Self {
        let headers = Vec::new();
        Self { directory, headers }
    }

    /// Copies the source at `path` as `name`, with all that it includes.
    pub fn add(&mut self, name: &str, path: &Path, search: &Search) -> Result<()> {
        let mut copy = Vec::new();
        for line in without_bom(&read_source(path)?).split_inclusive(|byte| *byte == b'\n') {
            let operand = directive(line).and_then(|it| it.strip_prefix(b"include"));
            let operand = operand.map(|it| String::from_utf8_lossy(it.trim_ascii()));
            match operand.and_then(|it| search.find(&it, path.parent())) {
                Some((included, found)) => {
                    let header = self.header(&included, found, search)?;
                    copy.extend(format!("#include \"{header}\"").bytes());
                    // A comment that begins here may go on in the next line.
                    let comment = line.windows(2).position(|it| it == b"/*" || it == b"//");
                    let comment = comment.filter(|_| !included.contains("//"));
                    copy.extend(comment.map_or(b"\n".into(), |at| [b" ", &line[at..]].concat()));
                }
                None => copy.extend(line),
            }
        }
        Ok(fs::write(self.directory.join(name), copy)?)
    }

    fn header(&mut self, included: &str, path: PathBuf, search: &Search) -> Result<String> {
        if let Some((name, _)) = self.headers.iter().find(|(_, other)| *other == path) {
            return Ok(name.clone());
        }
        let mut name = plain_name(included.rsplit('/').next().unwrap_or(included));
        let is_ours = |name: &str| {
            let is_unit = name.starts_with("unit-") || name == "kernel.cl";
            is_unit || name.ends_with(".npy") || [MANIFEST, ORIGINAL].contains(&name)
        };
        if is_ours(&name) || self.headers.iter().any(|(other, _)| *other == name) {
            name = plain_name(&format!("{}-{name}.h", self.headers.len()));
        }
        self.headers.push((name.clone(), path.clone()));
        self.add(&name, &path, search)?;
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn headers_are_found_by_path_and_macro_and_keep_their_lines() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            path
        };
        write(
            "my lib/a.h",
            "#include \"a.h\"\n#include <sub/a.h> /* two\nlines */\n",
        );
        write("my lib/sub/a.h", "int inner;\n");
        write("far/b.h", "int b;\n");
        let source = "\u{feff} # include <a.h>\r\n#include M2S(ROOT/b.h)\n#include <no.h>\nint x;";
        let (source, out) = (write("main.cl", source), root.path().join("out"));
        fs::create_dir(&out).unwrap();
        let search = Search::new("-I \"my lib\" -D ROOT=far -w", root.path());
        Gathered::new(&out)
            .add("kernel.cl", &source, &search)
            .unwrap();
        let read = |name| fs::read_to_string(out.join(name)).unwrap();
        assert_eq!(
            read("kernel.cl"),
            "#include \"a.h\"\n#include \"b.h\"\n#include <no.h>\nint x;"
        );
        assert_eq!(
            read("a.h"),
            "#include \"a.h\"\n#include \"1-a.h.h\" /* two\nlines */\n"
        );
        assert_eq!([read("1-a.h.h"), read("b.h")], ["int inner;\n", "int b;\n"]);
    }

    #[test]
    fn other_kernels_are_blanked_in_place() {
        let ours = "// kernel void é() {\nkernel void ours(int x) { }\n";
        let other = "__kernel __attribute__((a(1)))\nvoid other() {\n#if A\n{ /* } */ }\n#endif\n #pragma unroll\n}";
        let source = without_other_kernels(format!("{ours}{other} int x;").into(), "ours");
        let source = String::from_utf8(source).unwrap();
        let rest = Vec::from_iter(source.strip_prefix(ours).unwrap().lines().map(str::trim));
        assert_eq!(rest, ["", "", "#if A", "/* } */", "#endif", "", "int x;"]);
    }

    #[test]
    fn a_source_s_own_line_directives_are_dropped() {
        let text = numbered("k.cl", b"#line 40 \"x.py\"\n# 7 \"y\"\n#define line 3");
        assert_eq!(text, b"#line 1 \"k.cl\"\n\n\n#define line 3\n");
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(23), ..Config::default() })]

        #[test]
        fn any_text_keeps_its_number_of_lines(text in "([#\"<>/*(), \r\né]|include|line|-I|-D|=|1)*") {
            let (root, lines) = (tempfile::tempdir().unwrap(), text.lines().count());
            let (source, copy) = (root.path().join("1"), root.path().join("copy"));
            fs::write(&source, &text).unwrap();
            fs::create_dir(&copy).unwrap();
            Gathered::new(&copy).add("k", &source, &Search::new(&text, root.path())).unwrap();
            assert_eq!(fs::read_to_string(copy.join("k")).unwrap().lines().count(), lines);
        }
    }
}
