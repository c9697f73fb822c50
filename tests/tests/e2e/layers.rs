//! Within the injected library and within the analysis, imports run one way.

use std::path::{Path, PathBuf};
use wavemeter_tests::repository;

/// From the top down. A module may name those of the lower layers, but none of its own layer.
const LIBRARY: &str = "attach > trace counting > capture > session > os";
const ANALYSIS: &str = "diff > stream > findings warnings > causes studies tally > report filter > host \
    > events > run > sites > labels sorter > aside parallel span stats text";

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

/// The module that `name`, directly under the crate's root, is or comes from.
fn home<'a>(name: &'a str, root: &'a str) -> &'a str {
    let exports = root.split("pub use ").skip(1);
    let mut exports = exports.filter_map(|it| it.split(';').next()?.split_once("::"));
    let is_named = |list: &str| {
        list.split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|it| it == name)
    };
    exports
        .find(|(_, list)| is_named(list))
        .map_or(name, |(module, _)| module)
}

/// The imports in `directory` that go against `layers`. Only `lib.rs` may name everything.
fn against(directory: &str, layers: &str) -> Vec<String> {
    let layer = |module: &str| {
        layers
            .split('>')
            .position(|it| it.split_whitespace().any(|it| it == module))
    };
    let directory = repository(directory);
    let root = std::fs::read_to_string(directory.join("lib.rs")).unwrap();
    let mut wrong = Vec::new();
    for path in sources(&directory)
        .iter()
        .filter(|path| !path.ends_with("src/lib.rs"))
    {
        let inside = path.strip_prefix(&directory).unwrap();
        let own = inside
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        assert!(layer(own).is_some(), "{inside:?} is in no layer");
        let depth = inside.components().count() - usize::from(inside.ends_with("mod.rs"));
        let source = std::fs::read_to_string(path).unwrap();
        // A test module lies one level deeper, and imports from its own file with `super`.
        let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let named = named(source, depth)
            .into_iter()
            .map(|name| home(name, &root));
        let upwards = named.filter(|module| *module != own && layer(module) <= layer(own));
        wrong.extend(upwards.map(|module| format!("{} names {module}", inside.display())));
    }
    wrong
}

#[test]
fn no_module_imports_against_the_arrows() {
    assert_eq!(against("library/host/src", LIBRARY), [""; 0]);
    assert_eq!(against("tool/analysis/src", ANALYSIS), [""; 0]);
}

#[test]
fn an_import_through_the_root_is_seen_too() {
    let swapped = ANALYSIS.replace("events > run", "run > events");
    let wrong = against("tool/analysis/src", &swapped);
    assert!(
        wrong.contains(&"events/source.rs names run".into()),
        "{wrong:#?}"
    );
}

#[test]
fn every_way_to_name_a_folder_is_seen() {
    let source = "use crate::{os::{self, guard}, trace};\nuse super::near;\nsuper::super::attach::x(crate::counting::y());";
    assert_eq!(named(source, 2), ["os", "trace", "counting", "attach"]);
}
