//! Reads what ptxas makes of a kernel. This guards speed: nothing's soundness depends on it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;
use std::{env, fmt, thread};

use crate::error::{Error, Result, about};

/// NVIDIA's assembler and disassembler.
pub struct Tools {
    /// The path of `ptxas`.
    pub ptxas: PathBuf,
    /// The path of `nvdisasm`. Without it, the check knows only what ptxas says.
    pub nvdisasm: Option<PathBuf>,
}

impl Tools {
    /// Looks on `PATH`, and then in the CUDA toolkit's usual places.
    pub fn find() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let toolkits = toolkits.chain(["/usr/local/cuda".into()]).map(|toolkit| toolkit.join("bin"));
        let folders: Vec<_> = env::split_paths(&path).chain(toolkits).collect();
        let find = |name: &str| {
            let name = format!("{name}{}", env::consts::EXE_SUFFIX);
            folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file())
        };
        Some(Self { ptxas: find("ptxas")?, nvdisasm: find("nvdisasm") })
    }
}

/// What a kernel became.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The name of its function.
    pub name: String,
    /// Threads in a block.
    pub threads: u32,
    /// Registers of a lane at launch.
    pub registers: u32,
    /// Shared memory of a block.
    pub shared_bytes: u32,
    /// Local memory of a lane, which is where a state machine may live.
    pub stack_bytes: u32,
    /// How much of that a lane stores there for want of registers.
    pub spilled_bytes: u32,
    /// How many tensor-core instructions (`HGMMA`, `QGMMA` or `IGMMA`) it has.
    pub multiplies: usize,
    /// How many instructions have TMA move a box.
    pub copies: usize,
    /// What is wrong with it, each with the likely cause.
    pub problems: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, registers, shared_bytes, stack_bytes, spilled_bytes, multiplies, .. } = self;
        write!(
            formatter,
            "`{name}` has {registers} registers, {} KiB of shared memory, {stack_bytes} bytes of stack, \
             {spilled_bytes} bytes of spills and {multiplies} wgmma",
            shared_bytes.div_ceil(1024)
        )
    }
}

/// Assembles each kernel's module, on all cores, and leaves the machine code beside it as a `.cubin`.
pub fn kernels(tools: &Tools, modules: &[PathBuf]) -> Result<Vec<Report>> {
    let pending = Mutex::new(modules.iter());
    let work = || -> Vec<_> {
        std::iter::from_fn(|| pending.lock().ok()?.next()).map(|module| kernel(tools, module)).collect()
    };
    let mut reports = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores.min(modules.len())).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    reports.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(reports)
}

fn kernel(tools: &Tools, module: &Path) -> Result<Report> {
    let source = std::fs::read_to_string(module).map_err(about(module))?;
    let name = module.file_stem().unwrap_or_default().display().to_string();
    let gpu_executor_ptx::Note { threads, shared_bytes, .. } = gpu_executor_ptx::Note::read(&source)?;
    let mut report = Report { name, threads, shared_bytes, ..Report::default() };

    let cubin = module.with_extension("cubin");
    let assembled =
        run(Command::new(&tools.ptxas).args(["-arch=sm_90a", "-v", "-o"]).arg(&cubin).arg(module))?;
    let log = String::from_utf8_lossy(&assembled.stderr);
    if !assembled.status.success() {
        let undefined = log.contains("Unresolved extern") || log.contains("Unknown symbol");
        let cause = if undefined { "uses an undefined symbol" } else { "does not assemble" };
        report.problems.push(format!("{cause}: {}", log.trim()));
        return Ok(report);
    }
    report.registers = numbers_before(&log, " registers").max().unwrap_or(0);
    report.stack_bytes = numbers_before(&log, " bytes stack frame").max().unwrap_or(0);
    report.spilled_bytes = numbers_before(&log, " bytes spill stores").sum();
    report.copies = source.matches("cp.async.bulk.tensor").count();
    if source.contains("wgmma.mma_async") {
        let code = tools.nvdisasm.as_deref().map(|nvdisasm| disassemble(nvdisasm, &cubin)).transpose()?;
        report.multiplies = code
            .as_ref()
            .map_or(source.matches("wgmma.mma_async").count(), |code| code.matches("GMMA.").count());
        report.problems = tensor_core_problems(report.spilled_bytes, &source, &log, code.as_deref());
    }
    Ok(report)
}

fn disassemble(nvdisasm: &Path, cubin: &Path) -> Result<String> {
    let listed = run(Command::new(nvdisasm).arg("--print-code").arg(cubin))?;
    if !listed.status.success() {
        return Err(Error(format!("nvdisasm failed: {}", String::from_utf8_lossy(&listed.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&listed.stdout).into())
}

/// So many bytes of spills are no problem if they are away from the multiplies. A loader beside three warpgroups has only 32
/// registers, and time to spare.
const FEW_SPILLED_BYTES: u32 = 160;

/// Whether it touches local memory between its first multiply and its last.
fn is_local_among_multiplies(code: &str) -> bool {
    let among = code.find("GMMA.").zip(code.rfind("GMMA.")).map_or(code, |(first, last)| &code[first..last]);
    among.contains(" STL") || among.contains(" LDL")
}

#[test]
fn spills_are_a_problem_if_many_or_among_the_multiplies() {
    let spills = |bytes, code| {
        tensor_core_problems(bytes, "", "", code).iter().any(|problem| problem.contains("spills"))
    };
    let (away, among) = (" STL a\n HGMMA.b\n HGMMA.c\n LDL d", " STL a\n HGMMA.b\n LDL d\n HGMMA.c");
    assert!(!spills(4, Some(away)) && !spills(0, Some(among)));
    assert!(spills(4, Some(among)) && spills(FEW_SPILLED_BYTES + 4, Some(away)) && spills(4, None));
}

fn tensor_core_problems(spilled: u32, source: &str, log: &str, code: Option<&str>) -> Vec<String> {
    let mut problems = Vec::new();
    if spilled > 0 && (spilled > FEW_SPILLED_BYTES || code.is_none_or(is_local_among_multiplies)) {
        problems.push(format!(
            "spills {spilled} bytes: use narrower tiles, fewer warps, or another `warp_registers`"
        ));
    }
    // In a healthy loop only the last multiply of a batch has a scoreboard to wait on. ptxas does not
    // always say when it serializes them.
    let multiplies = code.unwrap_or_default().lines().filter(|line| line.contains("GMMA."));
    let (all, waited) = (multiplies.clone().count(), multiplies.filter(|line| line.contains("gsb")).count());
    if waited * 2 > all || log.contains("serialized") {
        problems.push(
            "serializes wgmma: look for a call that was not inlined, an accumulator that lives in memory, or a panic \
             whose condition differs by lane"
                .into(),
        );
    }
    let is_lost = code.map_or(log.contains("'setmaxnreg' ignored"), |code| !code.contains("USETMAXREG"));
    if source.contains("setmaxnreg") && is_lost {
        problems.push("loses setmaxnreg: look for recursion, or a call that was not inlined".into());
    }
    problems
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(about(Path::new(command.get_program())))
}

fn numbers_before<'a>(log: &'a str, unit: &'a str) -> impl Iterator<Item = u32> + 'a {
    log.match_indices(unit).filter_map(|(end, _)| log[..end].rsplit([' ', '\t']).next()?.parse().ok())
}
