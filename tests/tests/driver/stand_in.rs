//! Stands in for NVIDIA's library, as a `cdylib`. It runs no kernel. Variables say what it is like.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const RELAXED: i32 = 2;

/// With `HANGS` a kernel holds up every signal, until a trap that is slow to come.
static IS_HUNG: AtomicBool = AtomicBool::new(false);
static HAS_TRAPPED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CAPTURE_MODE: Cell<i32> = const { Cell::new(0) };
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

fn setting(name: &str, usual: i32) -> i32 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Each of these would spoil another thread's capture, unless this thread has said that it is none of its business.
macro_rules! calls {
    ($($name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            assert_eq!(CAPTURE_MODE.get(), RELAXED, "{} was called in the wrong mode", stringify!($name));
            assert!(CONTEXT.get() == 1 || stringify!($name).starts_with("cuDevice"), "{} was called in another context", stringify!($name));
            $body
        }
    )*};
}

macro_rules! idle_calls {
    ($($name:ident)*) => { calls! { $($name() { 0 })* } };
}

idle_calls! {
    cuDeviceGet cuStreamCreate cuStreamCreateWithPriority cuStreamIsCapturing cuMemcpyDtoHAsync_v2
    cuStreamSynchronize cuStreamWaitEvent cuStreamDestroy_v2 cuEventCreate cuEventRecord cuEventDestroy_v2 cuMemPoolCreate
    cuMemPoolSetAttribute cuMemPoolTrimTo cuMemFreeAsync cuMemFreeHost cuMemcpyHtoDAsync_v2
    cuModuleGetFunction cuFuncSetAttribute cuTensorMapEncodeTiled
}

#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: usize,
    attribute: *const i32,
    attributes: u32,
}

fn allocate(address: &mut u64, bytes: usize) -> i32 {
    *address = (vec![0u8; bytes + 128].leak().as_mut_ptr() as u64).next_multiple_of(128);
    0
}

calls! {
    cuDevicePrimaryCtxRetain(context: &mut usize) { *context = 1; 0 }
    cuDeviceGetCount(count: &mut i32) { *count = setting("COUNT", 1); 0 }
    cuDeviceGetName(name: &mut [u8; 5]) { *name = *b"Fake\0"; 0 }
    cuDeviceGetAttribute(value: &mut i32, which: i32) {
        *value = match which {
            13 | 36 => 2_000_000,
            16 => 8,
            37 => 512,
            38 => 50 << 20,
            75 => setting("MAJOR", 9),
            76 => setting("MINOR", 0),
            97 => 227 << 10,
            115 => setting("POOLS", 1),
            _ => panic!("attribute {which}"),
        };
        0
    }
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut i32) { *blocks = 1; 0 }
    cuOccupancyMaxActiveClusters(pairs: &mut i32) { *pairs = setting("PAIRS", 4); 0 }
    cuMemHostAlloc(address: &mut u64, bytes: usize) { allocate(address, bytes) }
    cuMemAllocFromPoolAsync(address: &mut u64, bytes: usize) { allocate(address, bytes) }
    cuMemsetD8Async(_: u64, byte: u8) { if byte == 0 { 0 } else { setting("FILL", 0) } }
    cuStreamWriteValue64_v2(_: usize, word: &mut u64, value: u64) {
        if !IS_HUNG.load(Relaxed) {
            *word = value;
        }
        0
    }
    cuStreamQuery() { if HAS_TRAPPED.load(Relaxed) { 719 } else { 0 } }
    cuModuleLoadDataEx(_: usize, text: *const c_char, _: u32, _: usize, values: &[*mut [u8; 13]; 2]) {
        // SAFETY: the text ends in a zero, and the first option is the buffer for errors.
        unsafe {
            if setting("REJECTS", 0) == 0 || CStr::from_ptr(text).to_string_lossy().contains(".entry census") {
                return 0;
            }
            *values[0] = *b"line 7: oops\0";
        }
        218
    }
    cuLaunchKernelEx(config: &LaunchConfig, _: usize, parameters: *const *const *mut u32) {
        // SAFETY: only the census has one thread, and its first parameter is the address of a word.
        unsafe {
            if config.block != [1; 3] {
                IS_HUNG.store(setting("HANGS", 0) == 1, Relaxed);
            } else if IS_HUNG.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(500));
                HAS_TRAPPED.store(true, Relaxed);
            } else {
                ***parameters = setting("NSMID", 8) as u32;
            }
            let is_cooperative = config.attributes > 0 && *config.attribute == 2;
            if is_cooperative && config.grid[0] as i32 > setting("ROOM", 8) { 720 } else { 0 }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut i32) -> i32 {
    *mode = CAPTURE_MODE.replace(*mode);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: &mut usize) -> i32 {
    *context = CONTEXT.get();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: usize) -> i32 {
    CONTEXT.set(context);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut i32) -> i32 {
    *version = setting("VERSION", 12080);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_: u32) -> i32 {
    setting("INIT", 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_: i32, _: usize) -> i32 {
    1
}
