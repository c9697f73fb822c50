//! A summary that lacks something says so, once, and with the true cause.

use wavemeter_tests::{Run, artifact, c_program};

/// `$APP` launches as often as each line of its input says.
fn script(text: &str) -> Run {
    let app = format!("{} serves", c_program("guest.c").display());
    Run::pocl("sh")
        .args(["-c", text])
        .env("APP", app)
        .env("W", artifact("wavemeter"))
}

#[test]
fn a_warning_is_printed_once_whether_the_program_ends_soon_or_late() {
    let flags = ["--plugin", "/no/such.so"];
    let soon = script("echo 1 | $APP; echo 1 | $APP")
        .profile(flags)
        .succeed();
    let late = script("$APP").profile(flags).spawn();
    late.wait_for("/no/such.so is left out");
    for out in [soon, late.finish()] {
        assert_eq!(out.stderr.matches("is left out").count(), 1, "{out}");
        out.report().assert_warns("is left out");
    }
}
