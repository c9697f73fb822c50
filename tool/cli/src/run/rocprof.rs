//! Rewrites what was meant for rocprof or rocprofv3 in our flags, before clap sees it. Their
//! switches take an optional value and some short names have two letters, which clap cannot parse
//! beside a program that needs no `--`.

use crate::Cli;
use crate::report::Job;
use anyhow::{Result, bail};
use clap::{Arg, Command, CommandFactory};
use std::ffi::OsString;
use wavemeter_export::Share;
use wavemeter_metrics::input::options::{self, Takes};
use wavemeter_metrics::input::{InputFile, Kind};
use wavemeter_metrics::{Selection, did_you_mean};

/// The arguments of `wavemeter`, without its own name.
#[derive(Default)]
pub struct Translation {
    pub arguments: Vec<OsString>,
    pub notices: Vec<String>,
}

/// Subcommands other than `run` and `env` stay as they are.
pub fn translate(arguments: &[OsString]) -> Result<Translation> {
    let mut translation = Translation::default();
    let mut rest = arguments;
    let mut wavemeter = Cli::command();
    wavemeter.build();
    if let [name, after @ ..] = arguments
        && (name == "run" || name == "env")
        && let Some(command) = wavemeter.find_subcommand(name)
    {
        translation.arguments.push(name.clone());
        rest = after;
        while let Some(word) = rest.first().and_then(|word| word.to_str())
            && word.starts_with('-')
            && !["-", "--"].contains(&word)
        {
            match translation.option(command, word, rest)? {
                Step::Took(words) => rest = &rest[words..],
                Step::Instead(other) => {
                    let arguments = vec![other.into()];
                    return Ok(Translation {
                        arguments,
                        ..Translation::default()
                    });
                }
            }
        }
    }
    translation.arguments.extend_from_slice(rest);
    Ok(translation)
}

enum Step {
    Took(usize),
    /// The option is a subcommand of ours.
    Instead(&'static str),
}

impl Translation {
    /// Takes the option `word`, which starts `words`, and its values.
    fn option(&mut self, command: &Command, word: &str, words: &[OsString]) -> Result<Step> {
        let (name, attached) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, None),
        };
        let ours = command.get_arguments().find(|arg| is_named(arg, name));
        let most = match (options::takes(name), ours) {
            _ if attached.is_some() => 0,
            // A last word is the program, even if it is called `true`.
            (Some(Takes::Switch), _) => match &words[1..] {
                [value, _, ..] => usize::from(value.to_str().and_then(options::truth).is_some()),
                _ => 0,
            },
            (Some(Takes::One), _) => 1,
            (Some(_), _) => usize::MAX,
            // A short flag may have its value attached with no `=`.
            (None, Some(_)) if !name.starts_with("--") && name.len() > 2 => 0,
            (None, Some(arg)) => arg.get_num_args().map_or(0, |range| range.max_values()),
            (None, None) => {
                let longs = command.get_arguments().filter_map(Arg::get_long);
                let known = longs.map(|long| format!("--{long}"));
                let advice = did_you_mean(name, known.chain(options::names().map(String::from)));
                bail!(
                    "unknown flag `{name}`.{advice} `wavemeter {} --help` shows all flags.",
                    command.get_name()
                );
            }
        };
        // A negative number is no flag, and its option's parser knows what is wrong with it.
        if let Some(next) = words.get(1).and_then(|next| next.to_str())
            && most > 0
            && matches!(next.as_bytes(), [b'-', b'0'..=b'9' | b'.', ..])
        {
            let joined = format!("{word}={next}");
            self.option(command, &joined, &[joined.clone().into()])?;
            return Ok(Step::Took(2));
        }
        let is_value = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
        let following = words[1..].iter().take(most).take_while(is_value).count();
        let taken = &words[..=following];
        if following > 1 && taken.len() == words.len() && command.get_name() == "run" {
            bail!("{name} takes all the words after it, so put `--` before the program");
        }
        let values = taken[1..].iter().map(|value| value.to_str());
        let values: Option<Vec<&str>> = attached.map(Some).into_iter().chain(values).collect();
        if options::takes(name) == Some(Takes::One) && taken.len() == 1 && attached.is_none() {
            bail!("{name} needs a value");
        }
        match values.and_then(|values| options::outcome(name, name, &values)) {
            None => self.arguments.extend_from_slice(taken),
            Some(outcome) => {
                let outcome = outcome?;
                if let Some(other) = outcome.command {
                    return Ok(Step::Instead(other));
                }
                let flags = outcome
                    .flags
                    .iter()
                    .filter_map(|flag| adapted(command, flag));
                self.arguments.extend(flags.map(OsString::from));
                let notice = outcome.notice.filter(|new| !self.notices.contains(new));
                self.notices.extend(notice);
            }
        }
        Ok(Step::Took(taken.len()))
    }
}

/// `env` writes no files, so it lacks the flags that shape them. Those that ask for a trace
/// still have every launch timed.
fn adapted<'a>(command: &Command, flag: &'a str) -> Option<&'a str> {
    let has_it = || {
        command
            .get_arguments()
            .any(|arg| is_named(arg, name_of(flag)))
    };
    if command.get_name() == "run" || has_it() {
        return Some(flag);
    }
    let wants_trace = flag.starts_with(options::FILES) || name_of(flag) == "--output-format";
    wants_trace.then_some("--wants-trace")
}

fn name_of(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn is_named(arg: &Arg, name: &str) -> bool {
    match name.strip_prefix("--") {
        Some(long) => {
            arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|a| a.contains(&long))
        }
        None => arg.get_short().is_some() && arg.get_short() == name.chars().nth(1),
    }
}

/// This process's subcommand again, with the flags that its input file stands for. The command
/// line wins over the file.
pub fn with_flags<A: clap::FromArgMatches>(from_file: &[String]) -> Result<A> {
    let typed: Vec<_> = std::env::args_os().skip(1).collect();
    let mut arguments = translate(&typed)?.arguments;
    let wavemeter = Cli::command();
    let command = wavemeter.find_subcommand(&arguments[0]);
    let typed = arguments.iter().take_while(|word| *word != "--");
    let typed = Vec::from_iter(typed.filter_map(|word| word.to_str().map(name_of)));
    let is_open =
        |flag: &&String| flag.starts_with(options::FILES) || !typed.contains(&name_of(flag));
    let added = from_file.iter().filter(is_open);
    let added = Vec::from_iter(added.filter_map(|flag| adapted(command?, flag)));
    arguments.splice(1..1, added.into_iter().map(OsString::from));
    let matches = wavemeter
        .no_binary_name(true)
        .try_get_matches_from(arguments);
    let matches = matches.map_err(|error| {
        let error = error.render().to_string();
        let cause = error.lines().next().unwrap_or_default();
        anyhow::anyhow!("in the input file: {}", cause.trim_start_matches("error: "))
    })?;
    let (_, matches) = matches.subcommand().expect("it was parsed once already");
    Ok(A::from_arg_matches(matches)?)
}

/// The executions that rocprofv3 would have made for `file`: one for each `pmc:` line or job.
pub fn executions(file: &InputFile, selection: &Selection) -> Vec<Job> {
    let jobs = file.jobs.iter();
    let (stem, requests): (_, Vec<_>) = match file.kind {
        Kind::Jobs => ("pass", jobs.map(|job| job.sets.concat()).collect()),
        _ => ("pmc", jobs.flat_map(|job| job.sets.clone()).collect()),
    };
    if let [lone] = &requests[..]
        && lone.is_empty()
    {
        return Vec::new();
    }
    // What --pmc adds to the file goes into every folder.
    let from_file = selection.answers(&requests.concat());
    let names = selection.outputs().map(|output| output.name.clone());
    let added = Vec::from_iter(names.filter(|name| !from_file.contains(name)));
    // The lines of a text file are one job, and share its filter.
    let filter = |number: usize| match file.kind {
        Kind::Jobs => file.jobs[number - 1].filter.clone(),
        _ => Default::default(),
    };
    let execution = |(number, set): (usize, &Vec<_>)| Job {
        folder: format!("{stem}_{number}"),
        counters: Share::new(
            [selection.answers(set), added.clone()].concat(),
            &filter(number),
        ),
    };
    (1..).zip(&requests).map(execution).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    fn translated(line: &str) -> Result<(String, usize)> {
        let words = Vec::from_iter(line.split(' ').map(OsString::from));
        let Translation { arguments, notices } = translate(&words)?;
        let line = arguments.join(" ".as_ref());
        Ok((line.to_string_lossy().into(), notices.len()))
    }

    #[test]
    fn options_are_rewritten_up_to_the_program_and_no_further() {
        for (theirs, ours, notices) in [
            (
                "run --timestamp on -i a ./app --stats",
                "run -i a ./app --stats",
                0,
            ),
            (
                "run --basenames on --hip-trace=false app",
                "run --truncate-kernels app",
                0,
            ),
            ("run -S true", "run true", 0),
            (
                "run --pmc A B -dout -fi 5 -fi 6 -- -T",
                "run --pmc A B -dout -- -T",
                1,
            ),
            (
                "run -f csv otf2 -- app",
                "run --output-format=csv -- app",
                1,
            ),
            (
                "run --plugin file --plugin a.so app",
                "run --output-format=csv --plugin a.so app",
                0,
            ),
            ("env -r -T", "env --api-trace --wants-trace", 0),
            ("run --delay -1 app", "run --delay=-1 app", 0),
            ("run -L", "list", 0),
            ("report -L", "report -L", 0),
        ] {
            assert_eq!(translated(theirs).unwrap(), (ours.into(), notices));
        }
        let error = translated("run --hip-trce app").unwrap_err().to_string();
        assert!(error.contains("Did you mean --hip-trace?"), "{error}");
        let error = translated("run --pmc A ./app").unwrap_err().to_string();
        assert!(error.contains("put `--` before the program"), "{error}");
    }

    #[test]
    fn every_option_parses_or_is_refused_with_the_nearest() {
        for option in options::names() {
            let value = match (option, options::takes(option)) {
                ("-P" | "--collection-period", _) => "0:1:1",
                ("--collection-period-unit", _) => "sec",
                ("--replay-mode", _) => "kernel",
                (_, Some(Takes::Switch)) => "on",
                _ => "1",
            };
            let line = match translated(&format!("run {option} {value} -P 0:1:1 -- app")) {
                Ok((line, _)) if line == "--version" => continue,
                Ok((line, _)) => line,
                Err(error) => {
                    assert!(error.to_string().contains("The nearest is"), "{error}");
                    continue;
                }
            };
            let parsed = Cli::try_parse_from(["wavemeter"].into_iter().chain(line.split(' ')));
            assert_eq!(
                parsed.err().map(|error| error.to_string()),
                None,
                "{option}"
            );
        }
    }
}
