//! The two Python packages: building their wheels, and testing them as installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anstream::println;
use anyhow::Result;

use crate::{Cargo, root, run, setup, target_dir, template};

/// The tests call these of the everyday kernels too.
const EVERYDAY: [&str; 5] = ["histogram", "layer_norm_backward", "prefix_sum", "rope_append", "transpose"];

/// `cargo xtask wheels`.
pub fn wheels(cargo: &Cargo) -> Result<()> {
    let (outside, wheels) = (tempfile::tempdir()?, target_dir().join("wheels"));
    let _ = fs::remove_dir_all(&wheels);
    Environment::new(cargo, outside.path(), Path::new("python3"))?.build("release", None, &wheels)?;
    println!("The wheels are in {}.", wheels.display());
    Ok(())
}

/// Installs both into a fresh environment outside the checkout, and runs their tests. With `from_git` they come from a git
/// URL, and Ray is tested too.
pub fn check(cargo: &Cargo, from_git: bool) -> Result<()> {
    let outside = tempfile::tempdir()?;
    let (environment, wheels) =
        (Environment::new(cargo, outside.path(), &setup::python()?)?, outside.path().join("wheels"));
    let url = from_git.then(|| template::commit_copy(outside.path())).transpose()?;
    environment.build("dev", url.as_deref(), &wheels)?;
    let mut install = environment.pip("install");
    install.args(["pytest", "numpy", "torch", "jax", "mypy"]).args(from_git.then_some("ray[serve]"));
    run(install.args(fs::read_dir(wheels)?.map(|wheel| Ok(wheel?.path())).collect::<Result<Vec<_>>>()?))?;

    let mut pytest = environment.module("pytest");
    pytest.args(["--quiet", "-p", "no:cacheprovider"]).arg(root().join("tests/python/installed"));
    run(pytest.args(from_git.then(|| root().join("tests/python/test_ray.py"))))
}

struct Environment<'a> {
    cargo: &'a Cargo,
    folder: PathBuf,
}

impl<'a> Environment<'a> {
    fn new(cargo: &'a Cargo, folder: &Path, python: &Path) -> Result<Self> {
        run(Command::new(python).args(["-m", "venv", "--system-site-packages"]).arg(folder.join("env")))?;
        Ok(Self { cargo, folder: folder.into() })
    }

    fn module(&self, name: &str) -> Command {
        let mut python = self.cargo.around(self.folder.join("env/bin/python"));
        python.current_dir(&self.folder).args(["-B", "-m", name]);
        python
    }

    fn pip(&self, subcommand: &str) -> Command {
        let mut pip = self.module("pip");
        pip.args([subcommand, "--quiet", "--disable-pip-version-check"]);
        pip
    }

    /// The package, and the template with the tests' kernels.
    fn build(&self, profile: &str, url: Option<&str>, wheels: &Path) -> Result<()> {
        let wheel = |source: &dyn AsRef<Path>, target: PathBuf, arguments: &str| {
            let mut pip = self.pip("wheel");
            pip.args(["--no-deps", "--no-cache-dir", "--wheel-dir"]).args([wheels, source.as_ref()]);
            run(pip
                .env("CARGO_TARGET_DIR", target)
                .env("MATURIN_PEP517_ARGS", format!("--profile={profile} {arguments}")))
        };
        let package = url
            .map_or(root().join("host/python"), |url| format!("git+{url}#subdirectory=host/python").into());
        // Cargo would take a clone's crates for this checkout's, if both were built in one folder.
        let target = if url.is_some() { target_dir().join("tmp/clone") } else { target_dir() };
        wheel(&package, target, "--features=as-workspace")?;

        let project = self.folder.join("my-kernels");
        template::write(template::PYTHON, &project, url)?;
        fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock"))?;
        let sources = EVERYDAY.map(|name| format!("examples/src/everyday/{name}.rs"));
        let mut library = fs::read_to_string(project.join("src/lib.rs"))?;
        for source in sources.iter().map(String::as_str).chain(["tests/python/kernels.rs"]).map(Path::new) {
            fs::copy(root().join(source), project.join("src").join(source.file_name().unwrap_or_default()))?;
            library += &format!("pub mod {};\n", source.file_stem().unwrap_or_default().display());
        }
        fs::write(project.join("src/lib.rs"), library)?;
        wheel(&project, template::users_target(), "")
    }
}
