//! rocprofv3's placeholders in output names: `%pid%`, `{rank}`, `%h`, `%env{NAME}%` and the rest.

use anyhow::{Result, bail};
use rustix::process::{getpgrp, getppid, getsid};
use std::path::Path;
use wavemeter_recording::{Process, Rank, host_name, unix_ns};

const SHORT: [(&str, &str); 5] = [
    ("%h", "hostname"),
    ("%p", "pid"),
    ("%j", "job"),
    ("%r", "rank"),
    ("%s", "size"),
];
const ENVIRONMENT: [(&str, &str); 3] = [("%env{", "}%"), ("$env{", "}"), ("%q{", "}")];
/// Keys whose value differs between the ranks of a job.
const PER_RANK: [&str; 3] = ["pid", "rank", "nid"];

/// Replaces the placeholders of `template`. `command` is the profiled program's command line.
pub fn expand(template: &str, command: &[String]) -> Result<String> {
    substitute(template, |key| value(key, command))
}

/// The same, with the ids and the command line of a recorded process.
pub fn expand_for(template: &str, process: &Process) -> Result<String> {
    let rank = process.rank.map(|rank| rank.rank);
    substitute(template, |key| match key {
        "hostname" => Some(process.host.clone()),
        "pid" => Some(process.pid.to_string()),
        "ppid" => Some(process.parent.to_string()),
        "rank" => Some(rank.unwrap_or(0).to_string()),
        "nid" => Some(rank.unwrap_or(process.pid).to_string()),
        _ => value(key, &process.command),
    })
}

/// Whether each rank of a job gets another name from `template`.
pub fn is_per_rank(template: &str, command: &[String]) -> bool {
    let mut per_rank = template.contains("RANK}") || template.contains("PROCID}");
    let probe = substitute(template, |key| {
        per_rank |= PER_RANK.contains(&key);
        value(key, command)
    });
    probe.is_ok() && per_rank
}

fn substitute(template: &str, mut value: impl FnMut(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = template;
    while let Some(first) = rest.chars().next() {
        let between = |(open, close)| rest.strip_prefix::<&str>(open)?.split_once::<&str>(close);
        let long = [("%", "%"), ("{", "}")].into_iter().find_map(between);
        let long = long.filter(|(key, _)| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        });
        let short = SHORT
            .into_iter()
            .find_map(|(form, key)| Some((key, rest.strip_prefix(form)?)));
        // `%hots%` is a slip of the pen, but `%h_%p` is two short forms.
        let short =
            short.filter(|(_, after)| long.is_none() || !after.starts_with(char::is_alphabetic));
        let mut known = |(key, after)| Some((value(key)?, after));
        let (text, after) = if let Some((name, after)) = ENVIRONMENT.into_iter().find_map(between) {
            let Ok(text) = std::env::var(name) else {
                bail!("the output name `{template}` needs the variable {name}, which is not set");
            };
            (text, after)
        } else if let Some(found) = long.and_then(&mut known).or_else(|| known(short?)) {
            found
        } else if let Some((key, _)) = long {
            bail!(
                "the output name `{template}` has the unknown placeholder `{key}`; some that exist \
                 are hostname, pid, rank, size, job, tag, launch_date and launch_time"
            );
        } else {
            (first.into(), &rest[first.len_utf8()..])
        };
        expanded.push_str(&text);
        rest = after;
    }
    Ok(expanded)
}

fn value(key: &str, command: &[String]) -> Option<String> {
    let rank = Rank::from_env();
    let pid = std::process::id();
    let tag = || {
        Some(
            Path::new(command.first()?)
                .file_name()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    let joined = |words: &[String]| words.join("_").replace(['/', ' '], "_");
    let arguments = command.get(1..).unwrap_or_default();
    let parent = getppid().map_or(0, |pid| pid.as_raw_nonzero().get());
    let time_format = || std::env::var("ROCPROF_TIME_FORMAT").unwrap_or("%F_%H.%M".into());
    Some(match key {
        "hostname" => host_name(),
        "pid" => pid.to_string(),
        "ppid" => parent.to_string(),
        "pgid" => getpgrp().as_raw_nonzero().to_string(),
        "psid" => getsid(None).ok()?.as_raw_nonzero().to_string(),
        "psize" => {
            let siblings =
                std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
            siblings
                .map_or(1, |list| list.split_whitespace().count())
                .to_string()
        }
        "job" => std::env::var("SLURM_JOB_ID").unwrap_or("0".into()),
        "rank" => rank.map_or(0, |rank| rank.rank).to_string(),
        "size" => rank.map_or(1, |rank| rank.size.max(1)).to_string(),
        "nid" => rank.map_or(pid, |rank| rank.rank).to_string(),
        "cwd" => std::env::current_dir().ok()?.display().to_string(),
        "launch_date" => local_time("%F"),
        "launch_time" => local_time(&time_format()),
        "tag" => tag()?,
        "argv" => joined(command),
        "args" => joined(arguments),
        "argt" => joined(&[&[tag()?], arguments].concat()),
        _ => {
            let position: usize = key.strip_prefix("arg")?.parse().ok()?;
            joined(command.get(position..=position)?)
        }
    })
}

/// The moment of the first call, which is before the program starts, as `strftime` formats it.
fn local_time(format: &str) -> String {
    static LAUNCH: std::sync::LazyLock<libc::time_t> =
        std::sync::LazyLock::new(|| (unix_ns() / 1_000_000_000) as libc::time_t);
    let format = std::ffi::CString::new(format).unwrap_or_default();
    let mut text = [0u8; 256];
    // SAFETY: all zeros is a valid `tm`, the format ends in NUL, and the buffer's size is its own.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&*LAUNCH, &mut parts);
        libc::strftime(
            text.as_mut_ptr().cast(),
            text.len(),
            format.as_ptr(),
            &parts,
        )
    };
    String::from_utf8_lossy(&text[..length]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(template: &str) -> String {
        let command = ["bin/app", "-n", "a/b"].map(String::from);
        expand(template, &command).unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn every_form_of_placeholder_is_replaced() {
        let (host, pid) = (host_name(), std::process::id());
        assert_eq!(
            expanded("%hostname%/{pid}_%h_%p%p"),
            format!("{host}/{pid}_{host}_{pid}{pid}")
        );
        assert_eq!(
            expanded("%tag%.%argt%.{arg2}.%args%"),
            "app.app_-n_a_b.a_b.-n_a_b"
        );
        let package = "%env{CARGO_PKG_NAME}%-$env{CARGO_PKG_NAME}-%q{CARGO_PKG_NAME}";
        assert_eq!(expanded(package), "wavemeter-wavemeter-wavemeter");
        assert_eq!(expanded("%launch_date%").len(), "2030-01-01".len());
        assert_eq!(expanded("100% {of it} é"), "100% {of it} é");
    }

    #[test]
    fn a_placeholder_with_no_value_is_an_error() {
        assert!(expanded("%hostnme%").contains("unknown placeholder `hostnme`"));
        assert!(expanded("%q{WAVEMETER_UNSET}").contains("WAVEMETER_UNSET, which is not set"));
    }

    #[test]
    fn names_that_differ_by_rank_are_recognized() {
        assert!(is_per_rank("out_%r", &[]) && is_per_rank("{pid}", &[]));
        assert!(!is_per_rank("%job%_%size%", &[]));
    }
}
