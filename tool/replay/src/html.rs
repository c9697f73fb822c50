//! A replay as one page that needs no network and runs no script.

use crate::model::{HotLine, Replay};
use crate::store::Stored;
use crate::{explain_stall, lines};
use anyhow::Result;
use std::collections::HashMap;
use std::fmt::Write;
use wavemeter_analysis::text;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;
const REPORT_STYLE: &str = include_str!("../../export/page/style.css");
const OWN_STYLE: &str = "
.source td { padding-block: 0; border: 0; vertical-align: top; }
.source td:last-child { width: 100%; text-align: left; white-space: pre; tab-size: 4; }
.source .left, .hot .left + .left { white-space: nowrap; }
.source tr { background: color-mix(in srgb, var(--build) calc(var(--share, 0) * 60%), transparent); scroll-margin-top: 30vh; }
.source tr:target { outline: 2px solid var(--accent); }
a { color: var(--accent); }
summary { cursor: pointer; font-weight: 600; }
";
const HOT_LINES: usize = 10;

/// Text that stays text, in an element or an attribute.
fn escape(text: &str) -> String {
    let text = text::escape(text, &['\t']).replace('&', "&amp;");
    text.replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The cells are markup. A title that starts with `<` is of a column of text.
fn table(out: &mut String, title: &str, columns: &[&str], rows: Vec<Vec<String>>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let class = |column: &str| {
        if column.starts_with('<') {
            " class=left"
        } else {
            ""
        }
    };
    write!(
        out,
        "<section><h2>{title}</h2><div class=scroll tabindex=0><table><thead><tr>"
    )?;
    for column in columns {
        write!(
            out,
            "<th{}>{}",
            class(column),
            column.trim_start_matches('<')
        )?;
    }
    out.push_str("<tbody>\n");
    for row in rows {
        out.push_str("<tr>");
        for (cell, column) in row.iter().zip(columns) {
            write!(out, "<td{}>{cell}", class(column))?;
        }
        out.push('\n');
    }
    Ok(writeln!(out, "</table></div></section>")?)
}

pub fn page(stored: &Stored, replay: &Replay) -> Result<String> {
    let (kernel, launch) = (escape(&replay.kernel), escape(&replay.describe_launch()));
    let mut out = format!(
        "{HEAD}\n<title>{kernel} - wavemeter replay</title>\n<style>\n{REPORT_STYLE}{OWN_STYLE}</style>\n\
         <nav><div><strong>wavemeter</strong><span class=soft>replay</span></div></nav>\n\
         <main><header><h1>{kernel}</h1><p class=soft>{launch}</p></header>\n<div class=tiles>"
    );
    let best = replay.best.as_ref().and_then(|best| best.speedup);
    let tiles = [
        ("Outputs", Some(replay.outputs.outputs.name().into())),
        ("Replay", replay.replay_ns.map(text::time)),
        ("In the program", replay.original_ns.map(text::time)),
        (
            "Bound",
            replay.bound.as_ref().map(|it| it.verdict.name().into()),
        ),
        ("Best variant", best.map(|it| format!("{:.2}x", it.speedup))),
    ];
    for (title, value) in tiles
        .into_iter()
        .filter_map(|(title, value)| Some((title, value?)))
    {
        write!(
            out,
            "<div class=tile><span class=soft>{title}</span><b>{value}</b></div>"
        )?;
    }
    out.push_str("</div>\n");
    let mismatch =
        (replay.outputs.cause.is_some()).then(|| format!("outputs {}", replay.outputs.describe()));
    for note in mismatch.iter().chain(&replay.notes) {
        writeln!(out, "<p class=warning>{}</p>", escape(note))?;
    }
    if !replay.advice.is_empty() {
        let bound = replay.describe_bound().map(|it| format!("Bound by {it}."));
        let advice = bound
            .iter()
            .chain(&replay.advice)
            .map(|it| format!("<p>{}</p>", escape(it)));
        writeln!(
            out,
            "<section><h2>What to change</h2>{}</section>",
            String::from_iter(advice)
        )?;
    }

    let code = |text: &str| format!("<code>{}</code>", escape(text));
    let hot = replay.lines.iter().take(HOT_LINES).map(
        |HotLine {
             file,
             line,
             text,
             share,
             stall,
             ..
         }| {
            let link = format!("<a href=\"#{0}:{line}\">{0}:{line}</a>", escape(file));
            vec![
                link,
                percent(*share),
                escape(explain_stall(stall)),
                code(text),
            ]
        },
    );
    table(
        &mut out,
        "Hot lines",
        &["<Line", "Share", "<Stall", "<Source"],
        hot.collect(),
    )?;
    let functions = replay
        .functions
        .iter()
        .filter(|_| replay.functions.len() > 1 || replay.lines.is_empty());
    let functions = functions.map(|it| vec![code(&it.name), percent(it.share)]);
    table(
        &mut out,
        "Functions",
        &["<Function", "Share"],
        functions.collect(),
    )?;
    let variants = replay.variants.iter().map(|trial| {
        let doubt = trial
            .doubt
            .as_ref()
            .map(|it| format!("; {it}"))
            .unwrap_or_default();
        vec![
            code(&replay.describe_trial(trial)),
            trial.time_ns.map(text::time).unwrap_or_default(),
            trial.speedup.map(|it| it.describe()).unwrap_or_default(),
            escape(&(trial.outputs.describe() + &doubt)),
        ]
    });
    table(
        &mut out,
        "Variants",
        &["<Variant", "Time", "Speed-up (95%)", "<Outputs"],
        variants.collect(),
    )?;
    sources(&mut out, stored, replay)?;
    let counters = replay.counters.iter().map(|(name, value)| {
        let digits = if value.abs() < 1000.0 { 2 } else { 0 };
        vec![code(name), format!("{value:.digits$}")]
    });
    table(
        &mut out,
        "Counters",
        &["<Counter", "For one launch"],
        counters.collect(),
    )?;
    Ok(out + "</main>\n")
}

fn sources(out: &mut String, stored: &Stored, replay: &Replay) -> Result<()> {
    let hot = HashMap::<_, _>::from_iter(replay.lines.iter().map(|it| ((&*it.file, it.line), it)));
    for (position, (file, texts)) in lines::source_texts(stored)?.into_iter().enumerate() {
        let is_open = position == 0 || replay.lines.iter().any(|it| it.file == file);
        let (name, open) = (escape(file), if is_open { " open" } else { "" });
        writeln!(
            out,
            "<section><details{open}><summary>{name}</summary><div class=scroll tabindex=0><table class=source>"
        )?;
        for (number, text) in (1..).zip(texts) {
            match hot.get(&(file, number)) {
                Some(line) => write!(
                    out,
                    "<tr id=\"{name}:{number}\" style=\"--share:{:.3}\"><td>{}<td class=left title=\"{}\">{}",
                    line.share,
                    percent(line.share),
                    escape(explain_stall(&line.stall)),
                    escape(&line.stall)
                )?,
                None => out.push_str("<tr><td><td>"),
            }
            writeln!(
                out,
                "<td class=soft>{number}<td><code>{}</code></tr>",
                escape(&text)
            )?;
        }
        writeln!(out, "</table></div></details></section>")?;
    }
    Ok(())
}
