//! Keeps passwords and tokens out of recordings and reports, which people share.
//!
//! A secret is known by its name (`--api-key=…`, `PASSWORD=…`, `Authorization: …`), by its place
//! in a URL, or by the prefix that its issuer gives it. Masking twice changes nothing more.

use std::borrow::Cow;
use std::hash::Hasher;
use std::ops::Range;

const MASK: &str = "***";
/// Shorter values are settings, as in `--pass 2` and `-DUSE_KEY=1`.
const SHORTEST_SECRET: usize = MASK.len() + 1;
/// The least length of a token that has no name.
const SHORTEST_TOKEN: usize = 20;

/// A name that ends in one of these holds a secret. `--max-tokens` and `--key-size` do not.
const ENDINGS: &str = "password passwd passphrase secret token key credential credentials \
                       auth authorization cookie signature";
/// These count only as a whole last word, so that `--bypass` does not.
const LAST_WORDS: &str = "pass pwd pw sig";
/// Of GitHub, GitLab, Hugging Face, OpenAI and its like, Slack, AWS, Google, and JSON web tokens.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- hf_ sk- xoxb- xoxp- AKIA ASIA \
                              AIza eyJ";

/// `text`, such as build options or a line of shell, with each secret replaced by `***`.
pub fn mask(text: &str) -> Cow<'_, str> {
    let found = find(text);
    match found.is_empty() {
        true => text.into(),
        false => replace(text, found, |_| ()).into(),
    }
}

/// Masks a command line, and gives a hash of its secrets, which is 0 if there were none.
///
/// The hash has 16 bits: enough to tell two commands apart, and too few to give a token away.
pub fn mask_command(words: &mut [String]) -> u32 {
    let mut hasher = None::<rustc_hash::FxHasher>;
    let mut previous = String::new();
    for word in words {
        let found = in_argument(&previous, word).map_or_else(|| find(word), |all| vec![all]);
        let note = |secret: &str| hasher.get_or_insert_default().write(secret.as_bytes());
        let masked = replace(word, found, note);
        previous = std::mem::replace(word, masked);
    }
    hasher.map_or(0, |hasher| 1 + (hasher.finish() % 0xffff) as u32)
}

/// A value that takes up the rest of its argument, whatever characters it has. What follows `-c`
/// is a script, in which a value ends sooner.
fn in_argument(previous: &str, word: &str) -> Option<Range<usize>> {
    let is_name = |name: &str| name.chars().all(is_name_char) && is_secret_name(name);
    let start = match word.split_once('=') {
        _ if previous.starts_with('-') && is_name(previous) && !word.starts_with('-') => 0,
        Some((name, _)) if is_name(name) && previous != "-c" => name.len() + 1,
        _ if is_user_flag(previous) => after_user(word)?,
        _ => return None,
    };
    (word.len() - start >= SHORTEST_SECRET).then_some(start..word.len())
}

fn replace(text: &str, found: Vec<Range<usize>>, mut note: impl FnMut(&str)) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for secret in found {
        masked.extend([&text[done..secret.start], MASK]);
        done = secret.end;
        note(&text[secret]);
    }
    masked + &text[done..]
}

/// Where the secrets of `text` lie, in order.
fn find(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(skipped) = text[at..].find(is_name_char) {
        let start = at + skipped;
        at = start + length_until(&text[start..], |c| !is_name_char(c));
        let name = &text[start..at];
        let secret = match secret_after(name, &text[at..]) {
            _ if is_token(name) => start..at,
            Some(value) if value.len() >= SHORTEST_SECRET => at + value.start..at + value.end,
            _ => continue,
        };
        at = secret.end;
        found.push(secret);
    }
    found
}

/// The part of `rest` that is a secret because `name` precedes it.
fn secret_after(name: &str, rest: &str) -> Option<Range<usize>> {
    let place = |tail: &str| rest.len() - tail.len();
    if let Some(url) = rest.strip_prefix("://") {
        let ends = |c: char| c == '/' || c.is_whitespace();
        let (user, _) = url[..length_until(url, ends)].rsplit_once('@')?;
        let nameless = (user.len() >= SHORTEST_TOKEN).then_some(0);
        let start = user.find(':').map(|colon| colon + 1).or(nameless)?;
        return Some(place(url) + start..place(url) + user.len());
    }
    if is_user_flag(name) {
        let login = value(rest, place(rest.strip_prefix([' ', '='])?.trim_start()));
        return Some(login.start + after_user(&rest[login.clone()])?..login.end);
    }
    if !is_secret_name(name) {
        return None;
    }
    // In JSON and YAML a quote closes the name.
    let unquoted = rest.trim_start_matches(['\\', '"', '\'']);
    let tail = match unquoted.split_at_checked(1)? {
        ("=", tail) => tail,
        (":", tail) if !tail.starts_with(':') => without_scheme(tail.trim_start()),
        (" ", tail) if name.starts_with('-') && !tail.starts_with('-') => tail.trim_start(),
        _ => return None,
    };
    Some(value(rest, place(tail)))
}

/// The value that begins at `start`: what is within its quotes, or else a word.
fn value(text: &str, start: usize) -> Range<usize> {
    let tail = &text[start..];
    let quote = ["\\\"", "\"", "'"]
        .into_iter()
        .find(|it| tail.starts_with(it));
    let Some(quote) = quote else {
        let ends = |c: char| c.is_whitespace() || "&;|\"'".contains(c);
        return start..start + length_until(tail, ends);
    };
    let inside = &tail[quote.len()..];
    let start = start + quote.len();
    start..start + inside.find(quote).unwrap_or(inside.len())
}

/// An HTTP header's value, after the word that says what kind of credential follows.
fn without_scheme(header: &str) -> &str {
    let is_scheme =
        |word: &str| matches!(&*word.to_ascii_lowercase(), "bearer" | "basic" | "token");
    let parts = header.split_once(' ').filter(|(word, _)| is_scheme(word));
    parts.map_or(header, |(_, credential)| credential)
}

fn length_until(text: &str, ends: impl Fn(char) -> bool) -> usize {
    text.find(ends).unwrap_or(text.len())
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_secret_name(name: &str) -> bool {
    // A compiler's definition has its name right behind the flag.
    let name = name.strip_prefix("-D").unwrap_or(name).to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || LAST_WORDS.split(' ').any(|word| word == last_word)
}

/// Tokens have capitals, unlike a file called `hf_model_with_a_long_name`.
fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && word.contains(|c: char| c.is_ascii_uppercase())
        && TOKEN_PREFIXES.split(' ').any(|it| word.starts_with(it))
}

fn is_user_flag(word: &str) -> bool {
    matches!(word, "-u" | "--user")
}

/// Where the password begins in curl's `user:password`. Docker's `1000:1000` has none.
fn after_user(login: &str) -> Option<usize> {
    let (user, password) = login.split_once(':')?;
    let is_password = password.parse::<u32>().is_err() && !password.starts_with("//");
    is_password.then_some(user.len() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn command(words: &[&str]) -> (Vec<String>, u32) {
        let mut words = Vec::from_iter(words.iter().map(|word| word.to_string()));
        let hash = mask_command(&mut words);
        (words, hash)
    }

    #[test]
    fn secrets_go_and_what_surrounds_them_stays() {
        // `#` stands for the secret.
        for text in [
            "app --api-key=# --n 5",
            "app --hf-token # --n 5",
            "PGPASSWORD=# psql; echo",
            "-O2 -DLICENCE_KEY=# -D PW=\"#\" -DN=4",
            "git clone https://bob:#@example.org/a@b",
            "https://#@example.org/",
            "'https://example.org/x?a=1&sig=#&b=2'",
            "curl -H 'Authorization: Bearer #' -u bob:# x",
            r##"--config {"accessToken": "#", "n": 1}"##,
            "--db.password='#' é",
        ] {
            let clear = text.replace('#', "Zq8.p@ss-0123456789abcdef");
            assert_eq!(mask(&clear), text.replace('#', MASK));
        }
        assert_eq!(mask("login hf_AbCdEfGhIjKlMnOpQrSt now"), "login *** now");
    }

    #[test]
    fn settings_stay() {
        let text = "llama --max-tokens 4096 --tokenizer=gpt2 --key-size 1024 --pass 2 --bypass=cache \
                    -DKEY_TYPE=uint -DUSE_KEY=1 --no-auth --fast hf_model_with_a_long_name \
                    -u 1000:1000 ssh://git@example.org:22/x https://example.org:8080/a@b key::value";
        assert_eq!(mask(text), text);
        let words = Vec::from_iter(text.split(' '));
        assert_eq!(command(&words).0, words);
        assert_eq!(command(&words).1, 0);
    }

    #[test]
    fn an_argument_is_masked_whole_and_its_hash_tells_commands_apart() {
        let with =
            |secret: &str| command(&["app", "--password", secret, &format!("--key={secret}")]);
        let (words, hash) = with("two words; and 'more'");
        assert_eq!(words, ["app", "--password", "***", "--key=***"]);
        assert_eq!(with("two words; and 'more'").1, hash);
        assert_ne!(with("another").1, hash);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_keeps_a_named_secret_out(
            noise in r#"(--key|-u|token|://|Bearer|[ =:@'"\\/é&a-c]){0,14}"#,
        ) {
            prop_assert!(mask(&noise).len() <= noise.len());
            let (words, _) = command(&[&noise, &noise, "--secret=SESAME"]);
            prop_assert_eq!(&words[2], "--secret=***");
        }
    }
}
