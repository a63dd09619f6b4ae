//! Looking into a GPU while its kernels run.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use gpu_executor_abi::probe::{Kind, Record, TABLES_PER_PROCESSOR, slot};
use gpu_executor_sim::WarpState;

use super::census::one_thread;
use super::{Cuda, Stream, check};
use crate::driver::{Driver, Place, RawStream};
use crate::report::Inspect;
use crate::sync::lock;
use crate::{Error, Result};

/// Writes the GPU's time to a word of mapped memory, over and over for a millisecond.
const CLOCK: &str = "
.version 8.4
.target sm_80
.address_size 64
.visible .entry clock(.param .u64 word) {
    .reg .b64 %word, %now, %end;
    .reg .pred %early;
    ld.param.u64 %word, [word];
    mov.u64 %end, %globaltimer;
    add.u64 %end, %end, 1000000;
again:
    nanosleep.u32 2000;
    mov.u64 %now, %globaltimer;
    st.relaxed.sys.global.u64 [%word], %now;
    setp.lt.u64 %early, %now, %end;
    @%early bra again;
    ret;
}";

impl Cuda {
    pub(super) fn make_tables(&self) -> Result<u64> {
        let mut instruments = lock(&self.instruments);
        if instruments.tables.is_none() {
            let bytes = self.table_count() * (1 + slot::COUNT as usize) * size_of::<Record>();
            let address = self.allocate(bytes, Place::Device)?;
            // SAFETY: the memory is new, and is never freed.
            unsafe { self.zero(address, bytes) }?;
            instruments.tables = Some(address);
        }
        Ok(instruments.tables.unwrap_or(0))
    }

    fn table_count(&self) -> usize {
        (self.processor_numbers() * TABLES_PER_PROCESSOR) as usize
    }

    fn records(&self, tables: u64, first: usize, count: usize) -> Result<Vec<Record>> {
        let mut records = vec![Record::default(); count];
        // SAFETY: the tables are never freed.
        unsafe {
            self.read(tables + (first * size_of::<Record>()) as u64, bytemuck::cast_slice_mut(&mut records))
        }?;
        Ok(records)
    }

    fn clock_kernel(&self) -> Result<(sys::CUfunction, u64)> {
        let known = lock(&self.instruments).clock;
        let (function, word) = match known {
            Some(clock) => clock,
            None => (self.context.compile(CLOCK, "clock")?, self.allocate(8, Place::Mapped)?),
        };
        lock(&self.instruments).clock = Some((function, word));
        Ok((function.0, word))
    }
}

impl Inspect for Cuda {
    fn snapshot(&self) -> Result<Vec<WarpState>> {
        let Some(tables) = lock(&self.instruments).tables else { return Ok(Vec::new()) };
        let (count, len) = (self.table_count(), slot::COUNT as usize);
        let mut states = Vec::new();
        // One copy for each SM, since thousands would be slow.
        let begins: Vec<_> = self.records(tables, 0, count)?.into_iter().enumerate().collect();
        for begins in begins.chunks(TABLES_PER_PROCESSOR as usize) {
            let live: Vec<_> = begins.iter().filter(|(_, begin)| begin.kind() == Kind::Begin).collect();
            let (Some((first, _)), Some((last, _))) = (live.first(), live.last()) else { continue };
            let records = self.records(tables, count + first * len, (last + 1 - first) * len)?;
            let table = |index: usize| records[(index - first) * len..][..len].to_vec();
            states.extend(live.iter().map(|&&(index, begin)| WarpState { begin, records: table(index) }));
        }
        Ok(states)
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the driver checks the address, and the slice is borrowed until the copy has ended.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, bytes.len(), self.chores.raw()))
        }?;
        self.finish_chores()
    }

    fn word(&self, address: u64) -> Option<u32> {
        let mut bytes = [0; 4];
        // SAFETY: here a bad address is only an error.
        unsafe { self.read(address, &mut bytes) }.ok().map(|()| u32::from_le_bytes(bytes))
    }

    /// Of all the times that it sees, the one that took the least long to come.
    fn clocks(&self) -> Result<(Instant, u64)> {
        let ((function, mut address), stream) = (self.clock_kernel()?, Stream::new(self.context.clone())?);
        // SAFETY: it is mapped memory that is never freed, and only ever accessed atomically.
        let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        word.store(0, Ordering::Relaxed);
        let mut parameters = [(&raw mut address).cast()];
        // SAFETY: the kernel takes the address of that word, and writes nothing else.
        unsafe {
            call!(cuLaunchKernelEx(&one_thread(stream.raw()), function, parameters.as_mut_ptr(), null_mut()))
        }?;

        let (origin, mut best) = (Instant::now(), None);
        let lag = |(at, time): &(Instant, u64)| (*at - origin).as_nanos() as i128 - i128::from(*time);
        loop {
            // SAFETY: the stream is live.
            let has_ended =
                unsafe { ask!(cuStreamQuery(stream.raw())) } != sys::CUresult::CUDA_ERROR_NOT_READY;
            let until = Instant::now() + Duration::from_micros(200);
            while let (time, at) = (word.load(Ordering::Acquire), Instant::now())
                && (at < until || (time != 0 && best.is_none()))
            {
                best = best.into_iter().chain((time != 0).then_some((at, time))).min_by_key(lag);
            }
            if has_ended {
                return best.ok_or_else(|| {
                    stream.failure().unwrap_or(Error::Fault("its clock could not be read".into()))
                });
            }
        }
    }
}
