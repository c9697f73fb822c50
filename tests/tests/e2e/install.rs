//! The ways to install, each used from outside the checkout.

use crate::docs::run_block;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use wavemeter_tests::{
    Folder, Run, artifact, library, python, repository, scratch, stacks, wavemeter,
};

/// Counts waves on AMD's runtime with `command`, and returns the library that it preloads.
fn do_the_main_job(command: &Path, home: &Folder) -> PathBuf {
    let at_home = |run: Run| {
        let run = run.env("XDG_CACHE_HOME", home.join("cache"));
        run.in_folder(home).succeed()
    };
    // The simulator keeps its own cache, so only what it starts gets the new one.
    let job = Run::sim("gfx90a", "env")
        .arg(format!("XDG_CACHE_HOME={}", home.join("cache").display()))
        .arg(command)
        .args(["run", "-d", "out", "--pmc", "SQ_WAVES", "--"])
        .arg(artifact("wavemeter-client"))
        .args(["basic::launch", "3"]);
    let report = job.in_folder(home).succeed().report();
    assert_eq!(report.kernel("idle").counter("SQ_WAVES"), 12);

    let show = Run::new(command).args(["run", "--", "printenv", "LD_PRELOAD"]);
    at_home(show).stdout.trim().into()
}

/// The package with this ending, of those that `cargo xtask dist` makes of the debug build.
fn package(ending: &str) -> &'static str {
    static PRINTED: LazyLock<String> = LazyLock::new(|| {
        let pack = Run::new(artifact("xtask")).args(["dist", "--from", "debug"]);
        pack.time_limit(Duration::from_secs(600))
            .succeed()
            .stdout
            .clone()
    });
    PRINTED.lines().find(|line| line.ends_with(ending)).unwrap()
}

/// The Python of a new virtual environment.
fn new_environment(home: &Folder) -> PathBuf {
    let make = Run::new("python3").args(["-m", "venv", "--without-pip", "venv"]);
    make.in_folder(home).succeed();
    home.join("venv/bin/python")
}

/// The Python of a new virtual environment, into which pip has installed `what`.
fn install_with_pip(what: &[&str], home: &Folder) -> PathBuf {
    let own = new_environment(home);
    let pip = Run::new(python()).args(["-m", "pip", "--python"]).arg(&own);
    let pip = pip
        .args(["install", "--no-index", "--no-cache-dir"])
        .args(what);
    pip.in_folder(home).succeed();
    own
}

/// Opens what [`do_the_main_job`] recorded.
fn assert_module_reads(python: Run, home: &Folder) {
    let read = "import wavemeter; print(wavemeter.open('out').report['kernels'][0]['calls'])";
    assert_eq!(
        python.args(["-c", read]).in_folder(home).succeed().stdout,
        "3\n"
    );
}

#[test]
fn pip_installs_the_wheel() {
    let home = Folder::new();
    let (own, wheel) = (new_environment(&home), Path::new(package(".whl")));
    symlink(wheel, home.join(wheel.file_name().unwrap())).unwrap();
    let bash = Run::new("bash").env("PIP_PYTHON", &own);
    let bash = bash.env("PIP_NO_INDEX", "1").env("PIP_NO_CACHE_DIR", "1");
    run_block("pip_installs_the_wheel", bash, &home, &[]);
    let preloaded = do_the_main_job(&home.join("venv/bin/wavemeter"), &home);
    assert_eq!(preloaded, home.join("venv/lib/libwavemeter.so"));
    assert_module_reads(Run::new(own), &home);
}

/// The backend is given the debug build, since compiling all again would take minutes.
#[test]
fn pip_installs_from_git() {
    let (home, built) = (Folder::new(), artifact("wavemeter").with_file_name(""));
    let setting = format!("--config-settings=artifacts={}", built.display());
    let own = install_with_pip(&[&setting, &format!("git+{}", *SNAPSHOT)], &home);
    do_the_main_job(&home.join("venv/bin/wavemeter"), &home);
    assert_module_reads(Run::new(own), &home);
}

#[test]
fn dpkg_installs_the_debian_package() {
    let home = Folder::new();
    let install = "apt-get install --simulate $0
        mkdir -p root/var/lib/dpkg
        PATH=$PATH:/usr/sbin:/sbin dpkg --root=root --log=log --force-not-root --force-depends -i $0";
    let shell = Run::new("bash").args(["-ec", install, package(".deb")]);
    shell
        .in_folder(&home)
        .succeed()
        .assert_stdout("Inst wavemeter");
    let preloaded = do_the_main_job(&home.join("root/usr/bin/wavemeter"), &home);
    assert_eq!(preloaded, home.join("root/usr/lib/libwavemeter.so"));
    let python = Run::new(python())
        .env(
            "PYTHONPATH",
            home.join("root/usr/lib/python3/dist-packages"),
        )
        .env("PATH", home.join("root/usr/bin"));
    assert_module_reads(python, &home);
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let tarball = package(".tar.gz");
    let home = Folder::new();
    let prefix = home.join("prefix");
    fs::create_dir(&prefix).unwrap();
    let unpack = ["-xf", tarball, "--strip-components=1", "-C", "prefix"];
    Run::new("tar").args(unpack).in_folder(&home).succeed();

    let preloaded = do_the_main_job(&prefix.join("bin/wavemeter"), &home);
    assert_eq!(preloaded, prefix.join("lib/libwavemeter.so"));

    for (file, text) in [
        ("include/wavemeter/cl_amd.h", "clCreatePerfCounterAMD"),
        ("include/wavemeter/plugin.h", "wavemeter_plugin"),
        ("share/man/man1/wavemeter.1", ".TH wavemeter 1"),
        ("share/man/man1/wavemeter-run.1", r"\-\-pmc"),
        ("share/zsh/site-functions/_wavemeter", "--pmc"),
        ("share/fish/vendor_completions.d/wavemeter.fish", "-l pmc"),
        ("share/doc/wavemeter/LICENSE", "MIT"),
    ] {
        assert!(home.read(prefix.join(file)).contains(text), "{file}");
    }
    let complete = "source prefix/share/bash-completion/completions/wavemeter
        COMP_WORDS=(wavemeter rep) COMP_CWORD=1
        _wavemeter wavemeter rep wavemeter; echo $COMPREPLY";
    let completed = Run::new("bash").args(["-c", complete]).in_folder(&home);
    assert_eq!(completed.succeed().stdout, "report\n");

    let search = Run::new("grep").args(["-rIlF", repository("").to_str().unwrap()]);
    search.arg(&prefix).finish().assert_code(1);
    let flags = Run::new("pkg-config")
        .args(["--cflags", "--libs", "wavemeter"])
        .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    flags.succeed().assert_stdout(prefix.to_str().unwrap());

    symlink(
        prefix.join("share/doc/wavemeter/examples"),
        home.join("examples"),
    )
    .unwrap();
    let bash = Run::new("bash").env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    let embedded = run_block(
        "the_tarball_works_wherever_it_is_unpacked",
        bash,
        &home,
        &[],
    );
    embedded.assert_stdout("CopyDeviceToHost of 4096 bytes in call 7");

    // What docs/embedding.md does with the tarball, short of building AMD's runtime.
    let check = "cmake -G Ninja -S prefix/share/wavemeter/ocltst -B build-ocltst
        ninja -C build-ocltst -t commands ocltst | grep -F $PWD/prefix/include
        prefix/bin/wavemeter-sim --stack $0 -- clinfo --list";
    let shell = Run::new("bash").args(["-ec", check, &stacks()[0].to_string()]);
    shell.in_folder(&home).succeed().assert_stdout("gfx90a");

    let plugin = "cp -R prefix/share/doc/wavemeter/examples/plugin-rust plugin
        cd plugin && cargo build --offline --target-dir target";
    let shell = Run::new("bash").args(["-ec", plugin]).in_folder(&home);
    shell.time_limit(Duration::from_secs(600)).succeed();
    assert!(home.join("plugin/target/debug/libslowest.so").is_file());

    // LD_PRELOAD cannot name a path with a space or a colon.
    let awkward = home.join("my tools: new");
    fs::rename(prefix, &awkward).unwrap();
    let preloaded = do_the_main_job(&awkward.join("bin/wavemeter"), &home);
    assert!(preloaded.starts_with(home.join("cache")));
}

/// A repository that holds the working tree as it is now, committed or not.
static SNAPSHOT: LazyLock<String> = LazyLock::new(snapshot);

fn snapshot() -> String {
    let folder = scratch("install/repository.git");
    let git = |words: &str| {
        Run::new("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@localhost"])
            .args([OsStr::new("-C"), repository("").as_os_str()])
            .args(words.split(' '))
            .env("GIT_DIR", &folder)
            .env("GIT_WORK_TREE", repository(""))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env_remove("GIT_INDEX_FILE")
    };
    git("init").succeed();
    git("add --all").succeed();
    // An unchanged tree keeps its commit, and cargo its last build.
    if !git("diff --cached --quiet").finish().status.success() {
        git("commit --message Snapshot").succeed();
    }
    format!("file://{}", folder.display())
}

#[test]
fn cargo_install_from_git_brings_the_library_along() {
    let home = Folder::new();
    Run::new("cargo")
        .args(["install", "--git", &SNAPSHOT, "wavemeter"])
        .args(["--locked", "--debug", "--root", "."])
        .env("CARGO_TARGET_DIR", scratch("install/target"))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        // The checkout's configuration sets this for the tests too; a user does not have it.
        .env_remove("WAVEMETER_EMBED_LIBRARY")
        .time_limit(Duration::from_secs(1800))
        .in_folder(&home)
        .succeed();
    let command = home.join("bin/wavemeter");
    let stored = do_the_main_job(&command, &home);
    assert!(stored.starts_with(home.join("cache")), "{stored:?}");

    let whole = fs::read(&stored).unwrap();
    fs::write(&stored, &whole[..100]).unwrap();
    assert_eq!(do_the_main_job(&command, &home), stored);
}

#[test]
fn a_command_without_its_library_says_where_it_looked() {
    let home = Folder::new();
    let command = home.join("wavemeter");
    // Not `fs::copy`: a test forking meanwhile would hold the new file open for writing.
    let copy = Run::new("cp").args([&artifact("wavemeter"), &command]);
    copy.succeed();
    let run = Run::pocl(&command).args(["run", "--", "printenv", "LD_PRELOAD"]);

    let refused = run.clone().finish();
    assert!(!refused.status.success() && refused.stdout.is_empty());
    refused.assert_stderr(home.join("libwavemeter.so").to_str().unwrap());
    let wrong = run.clone().env("WAVEMETER_LIBRARY", "absent.so").finish();
    wrong.assert_stderr("WAVEMETER_LIBRARY names absent.so");
    let named = run.env("WAVEMETER_LIBRARY", library()).succeed();
    named.assert_stdout(library().to_str().unwrap());
}

#[test]
fn the_library_is_never_stored_where_others_can_write() {
    let home = Folder::new();
    let awkward = home.write("a b/libwavemeter.so", fs::read(library()).unwrap());
    let open = home.join("cache/wavemeter/lib");
    fs::create_dir_all(&open).unwrap();
    fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
    let run = wavemeter(["run", "--", "printenv", "LD_PRELOAD"])
        .env("WAVEMETER_LIBRARY", awkward)
        .env("XDG_CACHE_HOME", home.join("cache"));

    let fallback = run.clone().env("TMPDIR", home.join("tmp")).succeed();
    fallback.assert_stdout(home.join("tmp/wavemeter-").to_str().unwrap());
    let refused = run.env("TMPDIR", home.join("a b")).finish();
    refused.assert_stderr("another user could write to it");
    refused.assert_stderr("set XDG_CACHE_HOME");
}
