//! Rewrites a command line of rocprof or rocprofv3 in our flags, before clap sees it. Their
//! switches take an optional value and some short names have two letters, which clap cannot parse
//! beside a program that needs no `--`.

use crate::Cli;
use anyhow::{Result, bail};
use clap::{Arg, Command, CommandFactory};
use std::ffi::OsString;
use wavemeter_metrics::did_you_mean;
use wavemeter_metrics::input::options::{self, Takes};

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
        let is_value = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
        let following = words[1..].iter().take(most).take_while(is_value).count();
        let taken = &words[..=following];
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
                (self.arguments).extend(outcome.flags.into_iter().map(OsString::from));
                let notice = outcome.notice.filter(|new| !self.notices.contains(new));
                self.notices.extend(notice);
            }
        }
        Ok(Step::Took(taken.len()))
    }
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
    let name = |flag: &str| flag.split('=').next().unwrap_or_default().to_owned();
    let typed = arguments.iter().take_while(|word| *word != "--");
    let typed: Vec<_> = typed.map(|word| name(&word.to_string_lossy())).collect();
    let added = from_file.iter().filter(|flag| !typed.contains(&name(flag)));
    arguments.splice(1..1, added.map(OsString::from));
    let matches = Cli::command()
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
