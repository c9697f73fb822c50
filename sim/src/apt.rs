//! `apt-get` with state of its own, so that it needs no root and changes nothing on the machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, bail};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// The suites that every Debian archive has, whichever releases they stand for at the time.
const SUITES: [&str; 5] = ["stable", "testing", "unstable", "experimental", "oldstable"];

pub struct Apt {
    folder: PathBuf,
    mirror: String,
}

impl Apt {
    /// Keeps the machine's proxy settings, but none of its state, sources, pins or hooks.
    pub fn new(folder: &Path) -> Result<Self> {
        if !Path::new(KEYRING).exists() {
            bail!("{KEYRING} is missing; install the package debian-archive-keyring");
        }
        for part in ["lists/partial", "archives/partial", "empty"] {
            fs::create_dir_all(folder.join(part))?;
        }
        fs::write(folder.join("status"), "")?;
        let name = folder.display();
        let settings = format!(
            r#"Dir::State "{name}";
Dir::State::status "{name}/status";
Dir::Cache "{name}";
Dir::Etc::sourcelist "{name}/sources.list";
Dir::Etc::sourceparts "{name}/empty";
Dir::Etc::preferences "{name}/preferences";
Dir::Etc::preferencesparts "{name}/empty";
Debug::NoLocking "true";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Default-Release;
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
"#
        );
        fs::write(folder.join("apt.conf"), settings)?;
        Ok(Self {
            folder: folder.to_owned(),
            mirror: mirror()?,
        })
    }

    /// Turns to a suite that has `package` at `version`, such as `7.2`, and names it.
    ///
    /// `None` is certain: a standing suite that cannot be read is an error.
    pub fn find_suite<'a>(
        &self,
        likeliest: &'a str,
        package: &str,
        version: &str,
    ) -> Result<Option<&'a str>> {
        // Without this, apt would leave the version in experimental for the one in unstable.
        let pin = format!("Package: /./\nPin: version {version}.*\nPin-Priority: 600\n");
        fs::write(self.folder.join("preferences"), pin)?;
        let others = SUITES.into_iter().filter(|suite| *suite != likeliest);
        for suite in [likeliest].into_iter().chain(others) {
            match self.turn_to(suite) {
                Ok(()) if self.offers(package, version)? => return Ok(Some(suite)),
                Err(error) if SUITES.contains(&suite) => return Err(error),
                // A release that is known by its name leaves the archive when it is old.
                _ => {}
            }
        }
        Ok(None)
    }

    fn turn_to(&self, suite: &str) -> Result<()> {
        // Experimental is no whole suite: its packages depend on those of unstable.
        let base = (suite == "experimental").then_some("unstable");
        let sources = base.into_iter().chain([suite]).map(|suite| {
            let mirror = &self.mirror;
            format!("deb [arch=amd64 signed-by={KEYRING}] {mirror} {suite} main\n")
        });
        fs::write(self.folder.join("sources.list"), String::from_iter(sources))?;
        run(self.command("apt-get").args(["update", "--error-on=any"]))
    }

    fn offers(&self, package: &str, version: &str) -> Result<bool> {
        let listing = self
            .command("apt-cache")
            .args(["madison", package])
            .output();
        let listing = listing.context("cannot run apt-cache")?.stdout;
        Ok(String::from_utf8_lossy(&listing).contains(&format!(" {version}.")))
    }

    /// Fetches `whole` with their dependencies and `alone` without, and gives the files' folder.
    pub fn download(&self, whole: &[&str], alone: &[&str]) -> Result<PathBuf> {
        let only_fetch = ["--download-only", "--no-install-recommends", "-y"];
        let apt_get = || self.command("apt-get");
        run(apt_get().arg("install").args(only_fetch).args(whole))?;
        run(apt_get().arg("download").args(alone))?;
        Ok(self.folder.join("archives"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("-c").arg(self.folder.join("apt.conf"));
        command.current_dir(self.folder.join("archives"));
        command
    }
}

/// The mirror that this machine takes its own Debian release from.
fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var("WAVEMETER_DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let field = |key| system.lines().find_map(|line| line.strip_prefix(key));
    if field("ID=") != Some("debian") {
        bail!("this is not Debian, so its apt settings name no Debian mirror");
    }
    let own_release = field("VERSION_CODENAME=").unwrap_or("sid");
    let releases = [
        own_release,
        "oldstable",
        "stable",
        "testing",
        "unstable",
        "sid",
    ];
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format"])
        .args(["$(RELEASE) $(REPO_URI)", "Component: main"])
        .output()
        .context("cannot run apt-get")?;
    let sources = String::from_utf8_lossy(&sources.stdout);
    releases
        .iter()
        .find_map(|release| {
            let mut sources = sources.lines().filter_map(|line| line.split_once(' '));
            sources.find(|(name, _)| name == release)
        })
        .map(|(_, address)| address.to_owned())
        .context("this machine's apt settings name no Debian mirror")
}

/// Progress goes to standard error: standard output belongs to the simulated program.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let program = command.get_program().display();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    if !status.success() {
        bail!("{program} failed ({status})");
    }
    Ok(())
}
