//! What is kept of a build's options and log.

/// Longer options and log lines are cut.
const MAX_NOTE: usize = 400;

/// Logs often begin with warnings, whose text or quoted source may hold the word too.
pub fn first_error(log: &str) -> &str {
    let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
    let with = |word| lines().find(|line| line.to_lowercase().contains(word));
    let found = with("error:").or_else(|| with("error"));
    found.or_else(|| lines().next()).unwrap_or_default()
}

pub fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NOTE)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_error_is_found_behind_warnings() {
        let log = "\n<source>:1:9: warning: unused variable 'error'\n  int error;\n\
                   <source>:2:5: error: no x\n<source>:3:5: error: no y\n";
        assert_eq!(first_error(log), "<source>:2:5: error: no x");
        assert_eq!(
            first_error("Hm.\nptxas Error   : too big"),
            "ptxas Error   : too big"
        );
        assert_eq!(first_error("\n failed \n"), "failed");
        assert_eq!(cut(&"é".repeat(300)).chars().count(), 200);
    }
}
