//! Kernels with live probes, as the driver gets them for a deadline or a trace, and kernels for the portable path.

use std::process::Command;

use gpu_executor::abi::Image;
use gpu_executor::{ColumnMajor, RowMajor, bf16, f16};
use gpu_executor_ptx::{instrument, lower, pass_maps};
use gpu_kernels::gemm::gemm;

/// What ptxas has to say of the kernel.
fn assemble(mut image: Image, has_deadline: bool, is_traced: bool) -> String {
    (image.probes.tables, image.probes.log) = (has_deadline.into(), is_traced.into());
    let ptx = instrument(&image.ptx.unwrap().text(), &image.probes).unwrap();
    assert!(ptx.contains("probes["), "nothing was added to `{}`", image.name);
    ptxas(image.name, &ptx, "sm_90a")
}

fn ptxas(name: &str, ptx: &str, target: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
    let mut ptxas = Command::new(std::env::var_os("PTXAS").expect("PTXAS names the assembler"));
    let output = ptxas.args(["-arch", target, "-v", "kernel.ptx"]).current_dir(&folder).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "`{name}` does not assemble: {log}");
    log
}

#[test]
#[ignore = "`cargo xtask check-kernels` runs it, with ptxas"]
fn kernels_of_every_kind_assemble() {
    assemble(gpu_test_kernels::stuck::stuck().image(), true, true);
    assemble(gpu_test_kernels::stuck::spins_in_a_thread().image(), true, true);
    assemble(gpu_test_kernels::stuck::spinning().image(), true, true);
    assemble(gpu_test_kernels::errands::scales().image(), true, false);
    assemble(gpu_test_kernels::faults::gemm_with_extras().image(), true, false);
}

#[test]
#[ignore = "`cargo xtask check-kernels` runs it, with ptxas"]
fn a_traced_gemm_keeps_its_tensor_cores_busy() {
    let log = assemble(
        gemm::<bf16, bf16, RowMajor, RowMajor, 128, 256, 64, 4, 2, 128, true, 2>().image(),
        false,
        true,
    );
    assert!(!log.contains("serialized") && log.contains(" 0 bytes spill stores"), "{log}");
}

#[test]
#[ignore = "`cargo xtask check-kernels` runs it, with ptxas"]
fn so_do_kernels_whose_tensor_maps_are_parameters() {
    // The experts have no register to spare, and may spill one address.
    for (image, most) in [
        (gemm::<bf16, bf16, RowMajor, RowMajor, 128, 256, 64, 4, 2, 128, true, 2>().image(), 0),
        (gpu_kernels::experts::experts::<bf16, 256, 128, 4>().image(), 8),
    ] {
        let log = ptxas(image.name, &pass_maps(&image.ptx.unwrap().text(), 6).unwrap().unwrap(), "sm_90a");
        let spills_little = (0..=most).any(|bytes| log.contains(&format!(" {bytes} bytes spill stores")));
        assert!(!log.contains("serialized") && spills_little, "{log}");
    }
}

/// Between them they have every instruction that is replaced.
#[test]
#[ignore = "`cargo xtask check-kernels` runs it, with ptxas"]
fn the_portable_path_assembles_for_ampere_ada_and_blackwell() {
    let mut watched = gpu_test_kernels::pairs::doubles_rows().image();
    (watched.probes.tables, watched.probes.log) = (1, 1);
    for (image, target) in [
        (gemm::<bf16, bf16, RowMajor, RowMajor, 128, 256, 64, 4, 2, 128, true, 2>().image(), "sm_120"),
        (gemm::<f16, f16, ColumnMajor, ColumnMajor, 64, 128, 64, 8, 1, 64, false, 2>().image(), "sm_80"),
        (gpu_kernels::attention::attention::<f16, 64, 128, 3, 1>().image(), "sm_89"),
        (gpu_kernels::experts::experts::<bf16, 256, 128, 4>().image(), "sm_80"),
        (gpu_kernels::mlp::stream::stream::<f16, 6>().image(), "sm_80"),
        (gpu_test_kernels::tiles::squares().image(), "sm_100"),
        (gpu_test_kernels::stuck::spins_in_a_thread().image(), "sm_86"),
        (gpu_test_kernels::idioms::idioms().image(), "sm_80"),
        (gpu_extension::kernels::adds_twice::<2>().image(), "sm_80"),
        (watched, "sm_80"),
    ] {
        ptxas(
            image.name,
            &lower(&instrument(&image.ptx.unwrap().text(), &image.probes).unwrap()).unwrap(),
            target,
        );
    }
}
