//! What happens to the recording's files and disk does not harm the program.

use wavemeter_tests::{Ledger, Report, Run, artifact, c_program, tool};

#[test]
fn a_recording_leaves_the_program_room_on_a_small_disk() {
    // The launches would take more than the whole disk.
    let script = r#"mkdir small && mount -t tmpfs -o size=1M none small && cd small &&
        "$0" run --overhead 100 -- sh -c 'yes 100 | head -300 | "$0" serves >/dev/null &&
            head -c 300k /dev/zero >result' "$1" && "$0" report -f json"#;
    let out = Run::pocl(tool("unshare"))
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .args([artifact("wavemeter"), c_program("guest.c")])
        .succeed();
    let report = Report::parse(&out.stdout);
    assert_eq!(
        (report.ledger, report.kernel("tick").calls),
        (Ledger::complete(30_000), 30_000)
    );
    report.assert_warns("the disk was short of space");
}

#[test]
fn the_files_of_a_running_program_cannot_be_truncated_and_may_be_moved() {
    // Root must give up the right to write any file.
    let as_user = |program| match rustix::process::geteuid().is_root() {
        true => Run::pocl(tool("setpriv"))
            .args(["--bounding-set=-all", "--inh-caps=-all"])
            .arg(program),
        false => Run::pocl(program),
    };
    let server = as_user(artifact("wavemeter")).args(["run", "-d", "out", "--"]);
    let server = server.arg(c_program("guest.c")).arg("serves").spawn();
    server.wait_for("ready").send("1\n");
    server.wait_for("total 1\n");
    let script = "truncate -s 0 out/*/switch-0 out/*/*/*.wmr; mv out moved";
    let meddler = as_user("sh".into()).args(["-c", script]).env("LC_ALL", "C");
    let refusals = meddler.in_folder(server.folder()).succeed().stderr;
    assert_eq!(
        refusals.matches("Permission denied").count(),
        2,
        "{refusals}"
    );
    server.send("3000\n");
    let out = server.finish();
    out.assert_code(0).assert_stderr("ledger: 3");
    let report = out.folder.report("moved");
    assert_eq!(report.ledger, Ledger::complete(3001));
    assert_eq!(report.json["run"]["exit"]["code"], 0);
    let protected = Run::new("find").args(["moved", "!", "-perm", "-u+w"]);
    assert_eq!(protected.in_folder(&out.folder).succeed().stdout, "");
}
