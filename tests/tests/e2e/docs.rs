//! Checks every fenced block of the README and the manual.
//!
//! A page's blocks are taken in order, in one directory that holds `./app`, a small OpenCL program.
//! An `sh` block must succeed on PoCL. A comment on the line above a block changes the check:
//!
//! | Comment | Check |
//! |---|---|
//! | `simulated`, `simulated: GPUS` | runs inside `wavemeter-sim` |
//! | `fails` | must exit with an error; combines as `simulated; fails` |
//! | `output` | the last command really printed these words; figures may differ |
//! | `file: NAME` | saved under that name for a later command |
//! | `from: PATH` | an excerpt of that tested file; a line of `...` skips ahead |
//! | `tested by: PATH NAME` | that test runs the page's own text, through [`run_block`] |
//! | `not run: REASON` | none, since it needs hardware or sources that CI lacks |
//!
//! `WAVEMETER_TEST_PAGE=docs/install.md` checks only that page.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};
use wavemeter_tests::{Folder, Outcome, Run, artifact, c_program, python, repository};

struct Block {
    line: usize,
    language: String,
    comment: String,
    body: String,
}

impl Block {
    /// The value of `key` in the comment, empty where it has none.
    fn mark(&self, key: &str) -> Option<&str> {
        self.comment.split(';').find_map(|mark| {
            let (name, value) = mark.split_once(':').unwrap_or((mark, ""));
            (name.trim() == key).then_some(value.trim())
        })
    }
}

fn blocks(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut lines = page.lines().zip(1..);
    let mut above = "";
    while let Some((text, line)) = lines.next() {
        let content = text.trim_start();
        if let Some(language) = content.strip_prefix("```") {
            let indent = &text[..text.len() - content.len()];
            let comment = above
                .strip_prefix("<!--")
                .and_then(|c| c.strip_suffix("-->"));
            let body = (lines.by_ref().map(|(text, _)| text))
                .take_while(|text| text.trim() != "```")
                .flat_map(|text| [text.strip_prefix(indent).unwrap_or(text), "\n"]);
            blocks.push(Block {
                line,
                language: language.trim().into(),
                comment: comment.unwrap_or_default().trim().into(),
                body: body.collect(),
            });
        }
        above = text.trim();
    }
    blocks
}

/// What a reader is assumed to have: a program, a built checkout, and an MPI launcher.
pub fn workplace() -> Folder {
    let folder = Folder::new();
    let storm = c_program("launch_storm.c");
    let script = format!("#!/bin/sh\nSTORM_NOVERIFY=1 exec {storm:?} 10 1\n");
    let mpirun = "#!/bin/sh\nexec mpirun.mpich -launcher fork -hosts localhost \"$@\"\n";
    fs::create_dir(folder.join("bin")).unwrap();
    for (name, text) in [("app", &*script), ("bin/mpirun", mpirun)] {
        let executable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(folder.write(name, text), executable).unwrap();
    }
    for name in ["cpp", "examples", "include", "tests"] {
        symlink(repository(name), folder.join(name)).unwrap();
    }
    fs::create_dir(folder.join("target")).unwrap();
    let built = artifact("wavemeter").with_file_name("");
    symlink(built, folder.join("target/release")).unwrap();
    folder
}

/// Has `bash` run `script` in `folder`, with our commands and the tests' Python on the path.
fn with_script(bash: Run, script: &str, folder: &Folder) -> Run {
    let ours = [artifact("wavemeter"), python()].map(|command| command.with_file_name(""));
    let inherited = env::var_os("PATH").unwrap();
    let first = [folder.join("bin")].into_iter().chain(ours);
    let path = env::join_paths(first.chain(env::split_paths(&inherited))).unwrap();
    let bash = bash.args(["-euo", "pipefail", "-c", script]);
    bash.env("PATH", path).in_folder(folder)
}

/// Runs the block that is marked `tested by` this test, which must succeed. Each pair in `smaller`
/// replaces a size in the block, for a measurement that takes too long as it is written.
pub fn run_block(test: &str, bash: Run, folder: &Folder, smaller: &[(&str, &str)]) -> Outcome {
    let names_it = |block: &Block| {
        let named = block.mark("tested by").and_then(|it| it.split_once(' '));
        named.is_some_and(|(_, name)| name == test)
    };
    let pages = all_pages().into_iter();
    let all = pages.flat_map(|page| blocks(&fs::read_to_string(page).unwrap()));
    let [block] = &Vec::from_iter(all.filter(names_it))[..] else {
        panic!("exactly one block of the manual must be tested by {test}");
    };
    let script = smaller
        .iter()
        .fold(block.body.clone(), |script, (size, to)| {
            assert!(script.contains(size), "{size:?} is not in:\n{script}");
            script.replace(size, to)
        });
    with_script(bash, &script, folder).succeed()
}

/// Whether `file` has a test called `name` that passes its own name to [`run_block`].
fn runs_its_block(file: &str, name: &str) -> bool {
    let Some((_, rest)) = file.split_once(&format!("\n#[test]\nfn {name}() {{\n")) else {
        return false;
    };
    let body = rest.lines().take_while(|line| *line != "}").map(str::trim);
    let code = String::from_iter(body.filter(|line| !line.starts_with("//")));
    code.contains(&format!("run_block({name:?},"))
}

fn run(block: &Block, folder: &Folder) -> Result<String, String> {
    let shell = match block.mark("simulated") {
        Some("") => Run::sim("gfx90a", "bash"),
        Some(gpus) => Run::sim(gpus, "bash"),
        None => Run::pocl("bash"),
    };
    let outcome = with_script(shell, &block.body, folder).finish();
    if outcome.status.success() == block.mark("fails").is_some() {
        return Err(outcome.to_string());
    }
    Ok(outcome.stdout + &outcome.stderr)
}

fn check_output(shown: &str, printed: &str) -> Result<(), String> {
    const UNITS: [&str; 11] = [
        "ns", "us", "µs", "ms", "s", "KiB", "MiB", "GiB", "kB", "MB", "GB",
    ];
    // The device's name differs from machine to machine.
    const BUSY: &str = "device busy:";
    let invented = shown
        .lines()
        .map(|line| if line.starts_with(BUSY) { BUSY } else { line })
        .flat_map(str::split_whitespace)
        .filter(|word| !word.contains(char::is_numeric))
        .flat_map(|word| word.split(|c: char| !c.is_alphabetic() && c != '_'))
        .find(|word| !UNITS.contains(word) && !printed.contains(word));
    match invented {
        Some(word) => Err(format!("{word:?} is not in the real output:\n{printed}")),
        None => Ok(()),
    }
}

fn check_excerpt(excerpt: &str, file: &str) -> Result<(), String> {
    fn lines(text: &str) -> Vec<&str> {
        let without_remark = |line| str::split(line, "  # ").next().unwrap();
        let without_prefix = |line| str::trim_start_matches(str::trim(line), "//!");
        let lines = text
            .lines()
            .map(without_prefix)
            .map(without_remark)
            .map(str::trim);
        lines.filter(|line| !line.is_empty()).collect()
    }
    let file = lines(file);
    let mut rest = &file[..];
    let excerpt = lines(excerpt);
    let parts = excerpt.split(|line| line.trim_matches(['/', '*', '#', ' ']) == "...");
    for part in parts.filter(|part| !part.is_empty()) {
        let found = rest.windows(part.len()).position(|window| window == part);
        let at = found.ok_or_else(|| format!("the file does not have {part:#?}"))?;
        rest = &rest[at + part.len()..];
    }
    Ok(())
}

fn source(path: &str) -> Result<String, String> {
    fs::read_to_string(repository(path)).map_err(|error| format!("{path}: {error}"))
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

/// Returns one message for each block that fails its check.
fn check_page(page: &str) -> Vec<String> {
    let blocks = blocks(page);
    let folder = workplace();
    let mut printed = String::new();
    let mut check = |block: &Block| {
        if let Some(reason) = block.mark("not run") {
            require(!reason.is_empty(), "say why this is not run")
        } else if let Some(test) = block.mark("tested by") {
            let (path, name) = test.split_once(' ').unwrap_or((test, ""));
            let is_run = runs_its_block(&source(path)?, name);
            require(
                is_run,
                "that file has no such test, or it does not call run_block",
            )
        } else if let Some(path) = block.mark("from") {
            check_excerpt(&block.body, &source(path)?)
        } else if let Some(name) = block.mark("file") {
            folder.write(name, &block.body);
            let mut later = blocks.iter().filter(|later| later.line > block.line);
            let used = later.any(|later| later.language == "sh" && later.body.contains(name));
            require(used, "no later command uses this file")
        } else if block.mark("output").is_some() {
            check_output(&block.body, &printed)
        } else if block.language == "sh" {
            run(block, &folder).map(|output| printed = output)
        } else {
            let is_figure = matches!(&*block.language, "text" | "mermaid");
            require(is_figure && block.comment.is_empty(), "nothing checks this")
        }
    };
    let failure = |block: &Block| Some(format!("{}: {}", block.line, check(block).err()?));
    blocks.iter().filter_map(failure).collect()
}

fn pages() -> Vec<PathBuf> {
    let chosen = env::var_os("WAVEMETER_TEST_PAGE");
    chosen.map_or_else(all_pages, |page| vec![repository(page)])
}

fn all_pages() -> Vec<PathBuf> {
    let manual = fs::read_dir(repository("docs")).unwrap();
    let mut pages: Vec<_> = manual.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    pages.push(repository("README.md"));
    pages
}

/// Held for writing while all pages run at once.
pub static CROWDED: std::sync::RwLock<()> = std::sync::RwLock::new(());

#[test]
fn every_command_and_example_works() {
    let check = |page: &Path| {
        let failures = check_page(&fs::read_to_string(page).unwrap()).into_iter();
        String::from_iter(failures.map(|failure| format!("{}:{failure}\n", page.display())))
    };
    // The guide shows findings, which depend on shares of time.
    let (alone, together): (Vec<_>, Vec<_>) =
        pages().into_iter().partition(|it| it.ends_with("guide.md"));
    let crowded = CROWDED.write();
    let mut failures: String = thread::scope(|scope| {
        let checks = Vec::from_iter(together.iter().map(|page| scope.spawn(|| check(page))));
        checks.into_iter().map(|c| c.join().unwrap()).collect()
    });
    drop(crowded);
    failures.extend(alone.iter().map(|page| check(page)));
    assert!(failures.is_empty(), "\n{failures}");
}

/// The fragments that link to the headings of `page`.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (name, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = match name {
                "" => page.clone(),
                _ if name.contains(':') => continue,
                _ => page.with_file_name(name),
            };
            let has_heading = || heading.is_empty() || anchors(&file).contains(&heading.into());
            assert!(
                file.exists() && has_heading(),
                "{} links to {link}",
                page.display()
            );
        }
    }
}

#[test]
fn a_wrong_block_is_noticed() {
    for page in [
        "```sh\nfalse\ntrue\n```",
        "<!-- fails -->\n```sh\ntrue\n```",
        "```sh\necho one\n```\n<!-- output -->\n```text\ntwo\n```",
        "<!-- from: Cargo.toml -->\n```toml\n[workspace]\n...\nabsent\n```",
        "<!-- file: unused.txt -->\n```text\n```",
        "<!-- tested by: Cargo.toml absent -->\n```sh\n```",
        "<!-- tested by: Cargo.toml workspace -->\n```sh\n```",
        "<!-- tested by: tests/tests/e2e/docs.rs a_wrong_block_is_noticed -->\n```sh\n```",
        "<!-- not run -->\n```sh\n```",
        "<!-- ouput -->\n```text\n```",
        "```c\nint unchecked;\n```",
    ] {
        assert_eq!(check_page(page).len(), 1, "{page}");
    }
}
