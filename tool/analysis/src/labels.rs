//! Short names for kernels. A label depends only on which names the run has, not on their times or
//! on the table that shows it, and it keeps the parts in which similar names differ.

use crate::text::{self, ELLIPSIS};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

/// What a name is shortened to, and what it may take where similar names must be told apart.
const SHORT: usize = 40;
const LONGEST: usize = 52;
/// Of a longer word, only this much around the difference is kept.
const WORD: usize = 24;
/// A function's own name keeps this much, whatever follows it.
const STEM: usize = 18;
const ANONYMOUS: &str = "(anonymous namespace)::";

/// `names` are distinct, each with whether it is a C++ name. `None` stands for the name itself.
pub fn labels(names: &[(&str, bool)]) -> Vec<Option<String>> {
    let mut labels = vec![None; names.len()];
    let mut families = FxHashMap::<_, Vec<usize>>::default();
    for (at, (name, is_cpp)) in names.iter().enumerate() {
        // rocprofv3's files have only the demangled name.
        let is_cpp = *is_cpp || has_parameters(name);
        if is_cpp || name.width() > SHORT {
            families
                .entry((stem(name, is_cpp), is_cpp))
                .or_default()
                .push(at);
        }
    }
    for ((stem, is_cpp), members) in families {
        let family = Vec::from_iter(members.iter().map(|at| names[*at].0));
        for (at, label) in members.iter().zip(label_family(&stem, &family, is_cpp)) {
            labels[*at] = Some(label).filter(|label| label != names[*at].0);
        }
    }
    separate_the_rest(names, &mut labels);
    labels
}

fn has_parameters(name: &str) -> bool {
    let bare = text::without_signature(name);
    name.ends_with(')') && bare.ends_with(|c: char| c == '>' || c == '_' || c.is_alphanumeric())
}

/// Of a name that Tensile or rocFFT generated, the words that say what it computes. The others are
/// settings of the generator.
fn gist(name: &str) -> Option<String> {
    let words = Vec::from_iter(name.split('_'));
    let is_telling = |at: usize| match (&words[..], words[at]) {
        // The operands' layouts, their types and the tile.
        (["Cijk", ..] | ["Custom", "Cijk", ..], word) => {
            at < 4 + usize::from(words[0] == "Custom") || word.starts_with("MT")
        }
        // The direction, the length, the precision, in place or not, and the scheme.
        (["fft", "rtc", ..], word) => {
            let is_length = word.starts_with("len") || words[at.saturating_sub(1)] == "len";
            let is_option = ["half", "sp", "dp", "ip", "op", "R2C", "C2R"].contains(&word);
            at < 3 || is_length || is_option || word.starts_with("sb")
        }
        _ => false,
    };
    let telling = Vec::from_iter((0..words.len()).filter(|at| is_telling(*at)));
    let runs = telling.chunk_by(|a, b| a + 1 == *b);
    let runs = Vec::from_iter(runs.map(|run| words[run[0]..=run[run.len() - 1]].join("_")));
    Some(runs.join(ELLIPSIS)).filter(|gist| (1..LONGEST - 5).contains(&gist.width()))
}

/// What the members of a family share: a function's own name, or the start of a plain one.
fn stem(name: &str, is_cpp: bool) -> String {
    if !is_cpp {
        return gist(name).unwrap_or_else(|| name.chars().take(12).collect());
    }
    let bare = text::without_signature(name).replace(ANONYMOUS, "");
    let function = bare.split('<').next().unwrap_or_default();
    function
        .rsplit([':', ' '])
        .next()
        .unwrap_or_default()
        .into()
}

fn label_family(stem: &str, family: &[&str], is_cpp: bool) -> Vec<String> {
    let each = |form: &dyn Fn(&str) -> String| Vec::from_iter(family.iter().map(|name| form(name)));
    let distinct = |labels: &[String]| FxHashSet::from_iter(labels).len() == labels.len();
    let whole = each(&|name| name.strip_prefix("void ").unwrap_or(name).into());
    let short = match is_cpp {
        true => each(&|name| text::shorten(text::without_signature(name), SHORT, ELLIPSIS)),
        false => each(&|name| match gist(name) {
            Some(gist) => gist + ELLIPSIS,
            None => text::cut(name, SHORT, ELLIPSIS),
        }),
    };
    if distinct(&short) {
        return short;
    }
    if distinct(&whole) && whole.iter().all(|name| name.width() <= SHORT) {
        return whole;
    }
    let unqualify = |it: &String| text::without_namespaces(&it.replace(ANONYMOUS, ""), 0);
    let unqualified = Vec::from_iter(whole.iter().map(unqualify));
    let texts = if distinct(&unqualified) {
        &unqualified
    } else {
        &whole
    };
    let forks = forks(texts);
    let labels = texts.iter().zip(forks);
    labels
        .map(|(text, forks)| label(stem, text, &forks, is_cpp))
        .collect()
}

/// For each text, the offsets at which it parts from other texts that were equal up to there.
fn forks(texts: &[String]) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..texts.len());
    order.sort_by_key(|at| &texts[*at]);
    let mut forks = vec![Vec::new(); texts.len()];
    let mut groups = vec![&order[..]];
    while let Some(group) = groups.pop() {
        let [first, .., last] = group else { continue };
        let (first, last) = (texts[*first].as_bytes(), texts[*last].as_bytes());
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        if first != last {
            group.iter().for_each(|at| forks[*at].push(shared));
            let byte = |at: &usize| texts[*at].as_bytes().get(shared);
            groups.extend(group.chunk_by(|a, b| byte(a) == byte(b)));
        }
    }
    forks
}

/// The stem, and the words of `text` at its `forks`: whole if they fit, else the part that differs.
fn label(stem: &str, text: &str, forks: &[usize], is_cpp: bool) -> String {
    let in_parameters = forks.first() >= Some(&text::without_signature(text).len());
    let (open, between, close) = match (is_cpp, in_parameters) {
        (false, _) => (ELLIPSIS, ELLIPSIS, ELLIPSIS),
        (true, true) => ("(", ", ", ", …)"),
        (true, false) => ("<", ", ", ", …>"),
    };
    let whole = words(text, forks, |fork| word_at(text, fork, is_cpp)).join(between);
    let parts = words(text, forks, |fork| part_at(text, fork, is_cpp)).join(between);
    // As OpenCL C spells them.
    let terse = parts.replace("unsigned ", "u");
    let fitting = [whole, parts].into_iter();
    let mut fitting = fitting.filter(|words| stem.width() + words.width() + 5 <= LONGEST);
    let words = fitting.next().unwrap_or(terse);
    let stem = text::cut(
        stem,
        LONGEST.saturating_sub(words.width() + 5).max(STEM),
        ELLIPSIS,
    );
    let words = text::cut(&words, LONGEST - stem.width() - 5, ELLIPSIS);
    [&stem, open, &words, close].concat()
}

fn words<'a>(text: &'a str, forks: &[usize], at: impl Fn(usize) -> Range<usize>) -> Vec<&'a str> {
    let mut words: Vec<Range<usize>> = Vec::new();
    for word in forks.iter().map(|fork| at(*fork)) {
        match words.last_mut().filter(|last| word.start <= last.end) {
            Some(last) => last.end = last.end.max(word.end),
            None => words.push(word),
        }
    }
    let words = words.into_iter().map(|word| text[word].trim());
    words.filter(|word| !word.is_empty()).collect()
}

/// Of a long word, the part between underscores: `sobol32` of `sobol32_engine`.
fn part_at(text: &str, offset: usize, is_cpp: bool) -> Range<usize> {
    let word = word_at(text, offset, is_cpp);
    let (at, bytes) = (offset.clamp(word.start, word.end), text.as_bytes());
    if word.len() <= WORD / 2 {
        return word;
    }
    let start = (word.start..at).rfind(|it| bytes[*it] == b'_');
    let end = (at + 1..word.end).find(|it| bytes[*it] == b'_');
    start.map_or(word.start, |before| before + 1)..end.unwrap_or(word.end)
}

fn word_at(text: &str, offset: usize, is_cpp: bool) -> Range<usize> {
    let at = text.floor_char_boundary(offset);
    let ends_word = |c| matches!(c, '<' | '>' | '(' | ')' | ',') || (!is_cpp && c == '_');
    let start = text[..at].rfind(ends_word).map_or(0, |before| before + 1);
    let end = text[at..]
        .find(ends_word)
        .map_or(text.len(), |after| at + after);
    if end - start <= WORD {
        return start..end;
    }
    // A long identifier is cut at an underscore, if it has one near.
    let earliest = text.ceil_char_boundary(start.max(at.saturating_sub(WORD / 2)));
    let start = text[earliest..at]
        .rfind('_')
        .map_or(earliest, |before| earliest + before + 1);
    start..text.floor_char_boundary(end.min(start + WORD))
}

/// Labels that still coincide get a checksum of the whole name.
fn separate_the_rest(names: &[(&str, bool)], labels: &mut [Option<String>]) {
    let mut uses = FxHashMap::<String, u32>::default();
    for label in labels.iter().flatten() {
        *uses.entry(label.clone()).or_default() += 1;
    }
    for ((name, _), _) in names
        .iter()
        .zip(&*labels)
        .filter(|(_, label)| label.is_none())
    {
        uses.get_mut(*name).into_iter().for_each(|uses| *uses += 1);
    }
    for ((name, _), label) in names.iter().zip(labels) {
        if let Some(label) = label.as_mut().filter(|label| uses[*label] > 1) {
            *label = text::with_checksum(label, name, LONGEST, ELLIPSIS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labelled(names: &[&str], is_cpp: bool) -> Vec<String> {
        let given = Vec::from_iter(names.iter().map(|name| (*name, is_cpp)));
        let labels = labels(&given).into_iter().zip(names);
        labels
            .map(|(label, name)| label.unwrap_or(name.to_string()))
            .collect()
    }

    #[test]
    fn overloads_keep_the_parameter_that_differs_in_any_order() {
        let rest = ", unsigned long long".repeat(4);
        let [float, double] = ["float", "double"].map(|it| format!("ns::init({it}*{rest})"));
        let expected = ["init(float*, …)", "init(double*, …)"];
        assert_eq!(labelled(&[&float, &double], true), expected);
        assert_eq!(
            labelled(&[&double, &float], true),
            [expected[1], expected[0]]
        );
    }

    #[test]
    fn deep_templates_keep_each_argument_that_differs() {
        let name = |(engine, value)| {
            format!(
                "void lib::detail::kernel_wrapper<&(void lib::generate<lib::default_config_provider\
                 <lib::settings>, lib::{engine}, {value}, lib::uniform<{value}> >(int))>(dim3)"
            )
        };
        let names = [
            ("xorwow", "float"),
            ("xorwow", "unsigned int"),
            ("philox", "float"),
        ]
        .map(name);
        assert_eq!(
            labelled(&names.each_ref().map(String::as_str), true),
            [
                "kernel_wrapper<xorwow, float, …>",
                "kernel_wrapper<xorwow, unsigned int, …>",
                "kernel_wrapper<philox, …>"
            ]
        );
    }

    #[test]
    fn long_arguments_keep_the_part_that_differs() {
        let name = |(engine, value)| {
            format!(
                "void a_trampoline_kernel<generate<threefry{engine}_20_device_engine<1>, {value}> >()"
            )
        };
        let names = [
            ("2x32", "unsigned short"),
            ("2x32", "double"),
            ("4x64", "double"),
        ]
        .map(name);
        let labels = labelled(&names.each_ref().map(String::as_str), true);
        assert_eq!(
            labels[0],
            "a_trampoline_kernel<threefry2x32, unsigned short, …>"
        );
    }

    #[test]
    fn a_crowded_label_keeps_the_name_of_its_function() {
        let name = |(first, second, engine)| {
            format!("void lib::generate_kernel<{first}, uniform<{second}> >(lib::{engine}_engine*)")
        };
        let names = [
            ("unsigned char", "unsigned int", "threefry4x32"),
            ("unsigned char", "unsigned int", "philox"),
            ("unsigned char", "float", "philox"),
            ("double", "float", "philox"),
        ]
        .map(name);
        let labels = labelled(&names.each_ref().map(String::as_str), true);
        assert_eq!(labels[0], "generate_kernel<uchar, uint, threefry4x32, …>");
    }

    #[test]
    fn generated_names_keep_what_they_compute() {
        let gemm = |rest| format!("Cijk_Ailk_Bljk_SB_BH_Bias_{rest}_ISA942_K1_WS64_WG32_8_1");
        let names = [
            gemm("MT64x32x256_MI16x16x1_GSU1"),
            gemm("MT128x64x16_MI16x16x1_GSU1"),
            gemm("MT128x64x16_MI16x16x1_GSU4"),
            "fft_rtc_fwd_len_512_factors_8_8_8_wgs_64_tpt_64_dp_op_CI_CI_sbcc_dirReg".into(),
            "void ns::scale<float>(float*)".into(),
            "step (warm)".into(),
        ];
        assert_eq!(
            labelled(&names.each_ref().map(String::as_str), false),
            [
                "Cijk_Ailk_Bljk_SB…MT64x32x256…",
                "Cijk_Ailk_Bljk_SB…MT128x64x16…GSU1…",
                "Cijk_Ailk_Bljk_SB…MT128x64x16…GSU4…",
                "fft_rtc_fwd_len_512…dp_op…sbcc…",
                "ns::scale<float>",
                "step (warm)",
            ]
        );
    }

    #[test]
    fn any_names_get_distinct_labels_that_fit() {
        let parts = ["a<", ">", "(", "核", "::", "x_", &"long".repeat(20)];
        let pick = |n: usize| {
            String::from_iter([n % 7, n / 7 % 7, n / 49 % 7, n / 343].map(|at| parts[at]))
        };
        let names = FxHashSet::from_iter((0..2401).map(pick));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        for is_cpp in [false, true] {
            let labels = labelled(&names, is_cpp);
            assert!(labels.iter().all(|label| label.width() <= LONGEST));
            assert_eq!(FxHashSet::from_iter(&labels).len(), names.len());
        }
    }
}
