//! Imports between the library's folders run one way.

use std::path::{Path, PathBuf};

/// What each folder may name. `lib.rs` is in none of them, and may name all.
const ARROWS: [(&str, &[&str]); 6] = [
    ("attach", &["trace", "counting", "capture", "session", "os"]),
    ("trace", &["session", "os"]),
    ("counting", &["capture", "session", "os"]),
    ("capture", &["session", "os"]),
    ("session", &["os"]),
    ("os", &[]),
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// What `source`, `depth` modules below the crate's root, names directly under that root.
fn named(source: &str, depth: usize) -> Vec<&str> {
    let to_root = "super::".repeat(depth);
    let starts = source
        .match_indices("crate::")
        .chain(source.match_indices(&to_root));
    let mut names = Vec::new();
    for (at, start) in starts {
        let mut braces = 0;
        let mut begins_path = true;
        for piece in
            source[at + start.len()..].split_inclusive(|c: char| !c.is_alphanumeric() && c != '_')
        {
            let (word, end) =
                piece.split_at(piece.len() - piece.chars().last().map_or(0, char::len_utf8));
            if !word.is_empty() && std::mem::take(&mut begins_path) {
                names.push(word);
            }
            braces += i32::from(end == "{") - i32::from(end == "}");
            begins_path |= braces == 1 && end == ",";
            if braces == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn no_folder_imports_against_the_arrows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    for path in sources(&root)
        .iter()
        .filter(|path| !path.ends_with("src/lib.rs"))
    {
        let inside = path.strip_prefix(&root).unwrap();
        let arrows = ARROWS.iter().find(|(folder, _)| inside.starts_with(folder));
        let (own, allowed) = arrows.unwrap_or_else(|| panic!("{inside:?} is in no layer"));
        let depth = inside.components().count() - usize::from(inside.ends_with("mod.rs"));
        let source = std::fs::read_to_string(path).unwrap();
        // A test module lies one level deeper, and imports its file with `super::*`.
        let source = source.replace("use super::*;", "");
        let against = named(&source, depth)
            .into_iter()
            .filter(|name| name != own && !allowed.contains(name));
        wrong.extend(against.map(|name| format!("{} names {name}", inside.display())));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_way_to_name_a_folder_is_seen() {
    let source = "use crate::{os::{self, guard}, trace};\nuse super::near;\nsuper::super::attach::x(crate::counting::y());";
    assert_eq!(named(source, 2), ["os", "trace", "counting", "attach"]);
}
