//! A summary that lacks something says so, once, and with the true cause.

use wavemeter_tests::{Outcome, Run, artifact, c_program};

/// `$APP` launches as often as each line of its input says.
fn script(text: &str) -> Run {
    let app = format!("{} serves", c_program("guest.c").display());
    Run::pocl("sh")
        .args(["-c", text])
        .env("APP", app)
        .env("W", artifact("wavemeter"))
}

fn assert_only_cause(out: &Outcome, cause: &str) {
    assert_eq!(out.stderr.matches(cause).count(), 1, "{out}");
    assert!(!out.stderr.contains("used neither"), "{out}");
}

#[test]
fn a_child_that_outlives_the_program_is_named() {
    let launches = "mkfifo in said; $APP <>in >said 2>&1 & echo 3 >in; grep -q total said";
    for (text, cause) in [
        (launches, "is still running"),
        ("sleep 600 >/dev/null 2>&1 &", "sleep (process"),
    ] {
        assert_only_cause(&script(text).traced().succeed(), cause);
    }
}

#[test]
fn a_child_that_cannot_write_is_named_though_its_stderr_goes_elsewhere() {
    let out = script("echo 3 | WAVEMETER_OUTPUT=/proc/out $APP 2>/dev/null")
        .traced()
        .succeed();
    assert_only_cause(&out, "cannot create a file in /proc/out");
    out.report().assert_warns("not recorded");
}

#[test]
fn a_cleared_environment_is_named() {
    let text = "(echo 3; sleep 1) | env -i PATH=$PATH OCL_ICD_VENDORS=$OCL_ICD_VENDORS POCL_CACHE_DIR=$PWD $APP";
    assert_only_cause(
        &script(text).traced().succeed(),
        "with a cleared environment",
    );
}

#[test]
fn a_nested_run_is_named() {
    let out = script("echo 3 | $W run -d inner -- $APP 2>/dev/null")
        .traced()
        .succeed();
    assert_only_cause(&out, "a nested `wavemeter run` recorded in");
    assert_eq!(out.folder.report("inner").kernel("tick").calls, 3);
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
