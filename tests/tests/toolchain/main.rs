//! What a user's `cargo build` does with a crate of kernels. These need `rust-src`: `cargo xtask test`
//! fetches it.

mod editors;
mod probes;
mod refused;
mod scratch;

use scratch::Scratch;

/// A kernel whose PTX holds the sum of two numbers: one from its own source, and one from `helper`.
fn example(number: u32) -> String {
    format!(
        "#[kernel]
        pub fn example(limit: u32) -> impl Roles {{
            Warp::role(move |_| (async move {{ assert!(limit != {number} + helper::NUMBER) }},))
        }}"
    )
}

#[test]
fn it_rebuilds_when_a_kernel_or_a_dependency_changes() {
    let scratch = Scratch::with(&example(770_000));
    scratch.cargo(&["run", "770001"]).says("embedded: true");
    let unchanged = scratch.cargo(&["run", "880001"]);
    assert!(!unchanged.says("embedded: false").text.contains("Compiling"), "{}", unchanged.text);
    scratch.set_kernels(&example(880_000));
    scratch.cargo(&["run", "880001"]).says("embedded: true");
    scratch.write("helper/src/lib.rs", "#![no_std]\npub const NUMBER: u32 = 2;");
    scratch.cargo(&["run", "880002"]).says("embedded: true");
}

#[test]
fn a_fetched_crate_of_kernels_is_built_with_the_users_library() {
    let scratch = Scratch::with("pub use helper::example;");
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().display().to_string();
    // As a package has it: with versions, and none of the paths that this project has patched in.
    let manifest = "[package]\nname = 'helper'\nversion = '0.0.0'\nedition = '2024'
        [dependencies]\ngpu-executor = '0.1'\n[build-dependencies]\ngpu-executor-build = '0.1'
        [features]\ndefault = ['large']\nlarge = []";
    let library = "#![no_std]\nuse gpu_executor::*;
        mod helper { pub const NUMBER: u32 = if cfg!(feature = \"large\") { 5 } else { 1 }; }";
    scratch.write("fetched/Cargo.toml", manifest);
    scratch.write("fetched/Cargo.toml.orig", manifest);
    scratch.write("fetched/build.rs", "fn main() { gpu_executor_build::kernels() }");
    scratch.write("fetched/src/lib.rs", &format!("{library}{}", example(660_000)));
    let own =
        std::fs::read_to_string(scratch.path("Cargo.toml")).unwrap().replace("= 'helper'", "= 'fetched'");
    let patch = format!(
        "gpu-executor.path = '{root}/gpu-executor'\ngpu-executor-build.path = '{root}/gpu-executor/build'"
    );
    scratch.write("Cargo.toml", &format!("{own}\n[patch.crates-io]\n{patch}"));
    scratch.cargo(&["run", "660005"]).says("embedded: true");
    assert!(!scratch.path("fetched/Cargo.lock").exists());
}

#[test]
#[ignore = "`cargo xtask check-kernels` runs it, with ptxas"]
fn a_build_with_ptxas_checks_the_machine_code() {
    const LEVEL: &str = "GPU_EXECUTOR_MACHINE_CODE";
    let mut scratch = Scratch::with("");
    scratch.write("src/lib.rs", include_str!("../../bad-kernels/src/lib.rs"));
    // With no nvdisasm beside it.
    scratch.write("toolkit/bin/.keep", "");
    std::fs::copy(std::env::var_os("PTXAS").unwrap(), scratch.path("toolkit/bin/ptxas")).unwrap();
    scratch.set_variable("CUDA_HOME", &scratch.path("toolkit").to_string_lossy());
    let mut build = |level| {
        scratch.set_variable(LEVEL, level);
        scratch.cargo(&["build", "--lib"])
    };
    let shown = build("show");
    assert!(shown.succeeded, "{}", shown.text);
    shown
        .says("`spills` has 168 registers")
        .says("`spills` spills")
        .says("`loses_setmaxnreg` loses setmaxnreg");
    build("deny").fails_with("the kernel `undefined_symbol` uses an undefined symbol");
    build("loud").fails_with("must be off, warn, show or deny");
}

#[test]
fn an_edit_to_host_code_builds_nothing_for_the_gpu() {
    let scratch =
        Scratch::with(&format!("#[cfg(not(target_arch = \"nvptx64\"))] pub mod host; {}", example(1)));
    for number in [1, 2] {
        scratch.write("src/host.rs", &format!("pub const NUMBER: u32 = {number};"));
        scratch.write(
            "src/main.rs",
            &format!("fn main() {{ print!(\"<{{}} {number}>\", scratch::host::NUMBER) }}"),
        );
        let outcome = scratch.cargo(&["run", "--verbose"]);
        let has_run_script =
            outcome.says(&format!("<{number} {number}>")).text.contains("build-script-build`");
        assert_eq!(has_run_script, number == 1, "{}", outcome.text);
    }
}

#[test]
fn an_instruction_that_ampere_lacks_is_named_with_its_line() {
    let scratch = Scratch::with(
        "#[kernel] pub fn example(mut x: DisjointSlice<i32>) {
            let Some(x) = x.get_mut(thread::index_1d()) else { return };
            #[cfg(target_arch = \"nvptx64\")]
            unsafe { gpu_executor::ptx!(\"min.relu.s32 {0}, {0}, 9;\", inout(reg32) *x) };
        }",
    );
    let outcome = scratch.cargo(&["build", "--lib"]);
    assert!(outcome.says("the kernel `example` runs only on Hopper").says("src/lib.rs:7").succeeded);
}

#[test]
fn the_hosts_flags_do_not_reach_the_gpu() {
    let kernels = format!(
        "#[cfg(all(from_flags, target_arch = \"nvptx64\"))] compile_error!(\"the flags leaked\");
        #[cfg(not(any(from_flags, target_arch = \"nvptx64\")))] compile_error!(\"the flags were not set\");
        {}",
        example(770_000)
    );
    let mut scratch = Scratch::with(&kernels);
    scratch.set_variable("RUSTFLAGS", "--cfg from_flags -C target-cpu=native");
    // With a target the flags spare the build's own tools, which then need not be compiled again.
    scratch
        .write("src/main.rs", "fn main() { print!(\"{}\", scratch::example().image().ptx.unwrap().text()) }");
    scratch.cargo(&["run", "--target", "host-tuple", "--no-default-features"]).says("770001");
}

#[test]
fn compiler_errors_are_shown_as_usual() {
    let scratch = Scratch::with(&format!(
        "#[cfg(target_arch = \"nvptx64\")]\nconst WRONG: u32 = \"text\";{}",
        example(1)
    ));
    scratch.cargo(&["build"]).fails_with("error[E0308]: mismatched types").says("src/lib.rs:5:20");
}

#[test]
fn a_project_that_is_laid_out_wrongly_is_told_how_to_mend_it() {
    let scratch = Scratch::with(&example(1));
    // One has the name of the library's, whose code it must not be given.
    scratch.write(
        "src/main.rs",
        &format!(
            "use gpu_executor::*; mod helper {{ pub const NUMBER: u32 = 2; }} {} fn main() {{}}",
            example(2)
        ),
    );
    scratch
        .cargo(&["build"])
        .fails_with("`example` was not built for the GPU: put it in the package's library");
    scratch.set_kernels(&format!("#[cfg(not(target_arch = \"nvptx64\"))] {}", example(1)));
    scratch.cargo(&["build", "--lib"]).fails_with("under no `#[cfg]`");

    scratch.write("src/lib.rs", "");
    let outcome = scratch.cargo(&["build"]);
    assert!(!outcome.fails_with("Start src/lib.rs with `#![no_std]`").text.contains("-Zbuild-std"));
    scratch.set_kernels("extern crate alloc;");
    scratch.cargo(&["build"]).fails_with("list what only the host uses");
    std::fs::remove_file(scratch.path("src/lib.rs")).unwrap();
    scratch.cargo(&["build"]).fails_with("move them to src/lib.rs");
}

#[test]
fn a_switch_runs_every_task_as_a_state_machine() {
    // Only a state machine that yields scans the ready bytes.
    const READ: &str = "ld.relaxed.cta.shared.u8";
    let mut scratch = Scratch::with(
        "#[task] async fn once() { yield_now().await }
        #[kernel] pub fn example() -> impl Roles { Warp::role(|_| once()) }",
    );
    let reads = |scratch: &Scratch| {
        scratch.write(
            "src/main.rs",
            "fn main() { print!(\"{}\", scratch::example().image().ptx.unwrap().text()) }",
        );
        let ptx = scratch.cargo(&["run"]).says(".entry example").text.clone();
        ptx.matches(READ).count()
    };
    let in_place = reads(&scratch);
    scratch.set_variable("GPU_EXECUTOR_STATE_MACHINES", "1");
    assert!(reads(&scratch) > in_place);
}

#[cfg(unix)]
#[test]
fn without_rust_src_it_builds_for_the_simulator_and_says_so() {
    use std::os::unix::fs::PermissionsExt;

    const MEND: &str = "run `rustup component add rust-src`";
    let mut scratch = Scratch::with(&example(1));
    // The same compiler, but for a sysroot that has no source.
    scratch.write("rustc", "#!/bin/sh\n[ \"$*\" = '--print sysroot' ] && echo /none || exec rustc \"$@\"\n");
    std::fs::set_permissions(scratch.path("rustc"), PermissionsExt::from_mode(0o755)).unwrap();
    scratch.set_variable("RUSTC", &scratch.path("rustc").to_string_lossy());
    scratch.set_variable(gpu_executor_build::RUST_SRC_VARIABLE, "/none");
    let outcome = scratch.cargo(&["run"]);
    outcome.says("embedded: false");
    for start in ["warning: scratch", "Cuda: cannot use a GPU", "Auto: sim"] {
        let told = outcome.text.lines().any(|line| line.starts_with(start) && line.contains(MEND));
        assert!(told, "no line starts with \"{start}\" and says how to mend it:\n{}", outcome.text);
    }
}
