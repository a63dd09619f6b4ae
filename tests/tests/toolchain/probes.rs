//! Kernels with live probes, as the driver gets them for a deadline or a trace.

use std::process::Command;

use gpu_executor::abi::{Image, instrument};

/// What ptxas has to say of the kernel.
fn assemble(mut image: Image, has_deadline: bool, is_traced: bool) -> String {
    (image.probes.tables, image.probes.log) = (has_deadline.into(), is_traced.into());
    let (folder, ptx) = (tempfile::tempdir().unwrap(), instrument(&image.ptx.unwrap().text(), &image));
    assert!(ptx.contains("probes["), "nothing was added to `{}`", image.name);
    std::fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
    let mut ptxas = Command::new(std::env::var_os("PTXAS").expect("PTXAS names the assembler"));
    let output = ptxas.args(["-arch=sm_90a", "-v", "kernel.ptx"]).current_dir(&folder).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "`{}` does not assemble: {log}", image.name);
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
    let log = assemble(gpu_kernels::gemm::gemm_bf16_nt().image(), false, true);
    assert!(!log.contains("serialized") && log.contains(" 0 bytes spill stores"), "{log}");
}
