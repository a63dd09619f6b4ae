//! Opening a GPU, or the simulator.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use gpu_executor::Kernel;
use gpu_executor::abi::Image;

use crate::driver::Driver;
use crate::driver::cuda::{self, Cuda};
use crate::driver::settings::{shared_limit, variable, wants_portable};
use crate::driver::sim::Sim;
use crate::error::invalid;
use crate::runtime::{Runtime, watch_for_exit};
use crate::sync::lock;
use crate::{Error, Result, Simulator, Speeds};

/// Where kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The GPU if it can be used, else the simulator.
    #[default]
    Auto,
    /// The first GPU. It never falls back.
    Cuda,
    /// The simulator, on the CPU.
    Sim,
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda),
            "sim" => Ok(Self::Sim),
            _ => invalid(format!("there is no back end `{name}`: use auto, cuda or sim")),
        }
    }
}

/// A GPU or a simulated one. Clones are the same device. It displays as which it is, and why.
#[derive(Clone)]
pub struct Device {
    pub(crate) runtime: Arc<Runtime>,
    description: Arc<str>,
}

impl Device {
    /// Opens a device.
    pub fn open(backend: Backend) -> Result<Self> {
        Self::choose(backend, None, Simulator::from_env)
    }

    /// Opens a device that can run `kernel`. If the build made no GPU code for it, or the GPU has too little shared
    /// memory, `Auto` gives the simulator and `Cuda` an error, and both say why.
    pub fn open_for<P, Mode>(backend: Backend, kernel: Kernel<P, Mode>) -> Result<Self> {
        Self::choose(backend, Some(kernel.image()), Simulator::from_env)
    }

    /// The same, with these settings if it is the simulator.
    pub fn open_with<P, Mode>(
        backend: Backend,
        kernel: Kernel<P, Mode>,
        settings: Simulator,
    ) -> Result<Self> {
        Self::choose(backend, Some(kernel.image()), || Ok(settings))
    }

    /// Opens the GPU with this ordinal, in its primary context, which other libraries share.
    pub fn gpu(ordinal: u32) -> Result<Self> {
        // All users of a GPU share one runtime, so that their resident kernels make way for each other.
        static OPENED: Mutex<BTreeMap<u32, Device>> = Mutex::new(BTreeMap::new());
        let mut opened = lock(&OPENED);
        if let Some(device) = opened.get(&ordinal) {
            return Ok(device.clone());
        }
        let cuda = Cuda::open(ordinal, wants_portable()?, shared_limit()?)?;
        watch_for_exit();
        let number = if ordinal == 0 { String::new() } else { format!("GPU {ordinal}, ") };
        let path = if cuda.is_portable() { ", portable path" } else { "" };
        let description = format!("cuda ({number}{}, driver for CUDA {}{path})", cuda.name, cuda.version);
        Ok(opened.entry(ordinal).or_insert(Self::new(cuda, description)?).clone())
    }

    /// Opens every GPU.
    pub fn gpus() -> Result<Vec<Self>> {
        (0..cuda::start()?.0).map(Self::gpu).collect()
    }

    /// A new simulated GPU.
    pub fn simulate(settings: Simulator) -> Result<Self> {
        Self::simulate_because(settings, "as asked")
    }

    fn choose(
        backend: Backend,
        image: Option<Image>,
        settings: impl Fn() -> Result<Simulator>,
    ) -> Result<Self> {
        let gpu = || {
            let Some(image) = image else { return Self::gpu(0) };
            image.ptx.map_err(|reason| Error::Unavailable(reason.into()))?;
            let device = Self::gpu(0)?;
            device.runtime.check_room(&image).map_err(|error| Error::Unavailable(error.to_string()))?;
            Ok(device)
        };
        match backend {
            Backend::Cuda => gpu(),
            Backend::Sim => Self::simulate(settings()?),
            Backend::Auto => match gpu() {
                Err(Error::Unavailable(reason)) => {
                    Self::simulate_because(settings()?, &format!("because {reason}"))
                }
                opened => opened,
            },
        }
    }

    fn simulate_because(settings: Simulator, reason: &str) -> Result<Self> {
        if !(1..=1024).contains(&settings.processors) {
            return invalid(format!("a simulated GPU has 1 to 1024 SMs, not {}", settings.processors));
        }
        let path = if settings.portable { "portable path, " } else { "" };
        let checks = if settings.checks { "" } else { "no race checks, " };
        Self::new(
            Sim::new(settings),
            format!("sim (the CPU simulator, seed {}, {path}{checks}{reason})", settings.seed),
        )
    }

    fn new(driver: impl Driver, description: String) -> Result<Self> {
        let seconds =
            |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero());
        let deadline = variable("GPU_EXECUTOR_DEADLINE", "a number of seconds above zero", seconds)?;
        let device = Self { runtime: Runtime::new(Box::new(driver))?, description: description.into() };
        deadline.map_or(Ok(()), |_| device.set_deadline(deadline)).map(|()| device)
    }

    pub(crate) fn cuda(&self) -> Option<&Cuda> {
        (&*self.runtime.heap.driver as &dyn std::any::Any).downcast_ref()
    }

    /// Whether this is the simulator.
    pub fn is_simulated(&self) -> bool {
        self.cuda().is_none()
    }

    /// The number of SMs: the most blocks that are sure to run at once, singly or in clusters of two, as the driver's occupancy
    /// calls tell. That is all of them, unless some are taken away or left over.
    #[doc(alias("SM", "multiprocessors"))]
    pub fn processors(&self) -> u32 {
        self.runtime.heap.driver.processors()
    }

    /// The length of a table that a kernel can index by `Group::processor`: the GPU's `%nsmid`. It can be more than
    /// [`processors`](Self::processors).
    pub fn processor_numbers(&self) -> u32 {
        self.runtime.heap.driver.processor_numbers()
    }

    /// Whether kernels run with the instructions of sm_80, as they do on any GPU but a Hopper. `GPU_EXECUTOR_PORTABLE=1`
    /// has them do so there too.
    pub fn is_portable(&self) -> bool {
        self.runtime.heap.driver.is_portable()
    }

    /// The most shared memory that a block can have. A kernel that needs more is refused. `GPU_EXECUTOR_SHARED_KIB`
    /// lowers it, so that a large GPU can stand in for a small one.
    pub fn shared_bytes(&self) -> u32 {
        self.runtime.heap.driver.shared_bytes()
    }

    /// Its clock, memory and cache, for a planner.
    pub fn speeds(&self) -> Speeds {
        self.runtime.heap.driver.speeds()
    }

    /// The bytes of all its buffers, mapped ones and this library's own too. One that is dropped counts until the work
    /// that uses it has ended.
    pub fn memory_in_use(&self) -> u64 {
        self.runtime.heap.held_bytes()
    }

    /// The bytes that further buffers could take, which includes what is kept of dropped ones.
    pub fn free_memory(&self) -> Result<u64> {
        self.runtime.retire();
        self.runtime.heap.driver.free_bytes()
    }

    /// Hands the memory of dropped buffers back to the system, for other processes. Until then it is kept
    /// for this one's next buffers. Resident kernels leave, and it blocks until all of this device's work has ended.
    pub fn release_unused_memory(&self) -> Result<()> {
        let Self { runtime, .. } = self;
        pollster::block_on(runtime.finish())?;
        runtime.workspaces.clear();
        runtime.retire();
        runtime.alone(|| {
            runtime.heap.free_spare();
            runtime.heap.driver.release_unused()
        })
    }

    /// Sends the lines that kernels print to the receiver, and not to standard output, until that is dropped.
    pub fn capture_output(&self) -> mpsc::Receiver<String> {
        let (sender, receiver) = mpsc::channel();
        self.runtime.log.capture_output(sender);
        receiver
    }

    /// Ends the kernels that are running or queued, with [`Error::Aborted`]: the way out of a hang.
    ///
    /// A warp ends when it next waits for long, so one that loops without awaiting does not, unless
    /// there is a [deadline](Self::set_deadline). The device stays usable, and what those kernels were writing is left
    /// half done.
    pub fn abort(&self) {
        self.runtime.abort_as(Error::Aborted);
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}
