//! Owned memory, and the host's access to the mapped kind.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use gpu_executor_abi::TensorMap;

use super::{Driver, MAP_BYTES, Place};
use crate::Result;
use crate::sync::lock;

/// Mapped memory comes in powers of two up to this size, and in multiples of it above, so that it is reused.
const MAPPED_STEP: usize = 4 << 20;

/// A driver, and the mapped memory that has been dropped.
pub struct Heap {
    pub driver: Box<dyn Driver>,
    /// Sizes and addresses. Freeing these would block while a kernel runs, so they are used again instead.
    spare: Mutex<Vec<(usize, u64)>>,
    allocations: AtomicU64,
    held_bytes: AtomicU64,
}

impl Heap {
    pub fn new(driver: Box<dyn Driver>) -> Arc<Self> {
        Arc::new(Self {
            driver,
            spare: Mutex::default(),
            allocations: AtomicU64::new(0),
            held_bytes: AtomicU64::new(0),
        })
    }

    /// The memory holds anything.
    pub fn allocate(self: &Arc<Self>, bytes: usize, place: Place) -> Result<Memory> {
        let bytes = match place {
            Place::Device => bytes.max(1),
            Place::Mapped if bytes <= MAPPED_STEP => bytes.max(128).next_power_of_two(),
            Place::Mapped => bytes.checked_next_multiple_of(MAPPED_STEP).unwrap_or(bytes),
        };
        let fits = |spare: &mut (usize, u64)| spare.0 == bytes;
        let spare = (place == Place::Mapped).then(|| lock(&self.spare).extract_if(.., fits).next());
        let address = match spare.flatten() {
            Some((_, address)) => address,
            None => self.driver.allocate(bytes, place)?,
        };
        Ok(self.memory(address, bytes, place, None))
    }

    /// Device memory that holds zeros.
    pub fn zeroed(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        let memory = self.allocate(bytes, Place::Device)?;
        // SAFETY: the memory is new, and of that size.
        unsafe { self.driver.zero(memory.address, bytes) }?;
        Ok(memory)
    }

    /// Device memory that another library made.
    ///
    /// # Safety
    ///
    /// The bytes must be this device's, and last until `owner` is dropped or taken back.
    pub unsafe fn adopt(self: &Arc<Self>, address: u64, bytes: usize, owner: Box<dyn Any + Send>) -> Memory {
        self.memory(address, bytes, Place::Device, Some(Mutex::new(Some(owner))))
    }

    /// The same where dropping `owner` never blocks.
    ///
    /// # Safety
    ///
    /// As for [`adopt`](Self::adopt).
    pub unsafe fn view(self: &Arc<Self>, address: u64, bytes: usize, owner: Box<dyn Any + Send>) -> Memory {
        // SAFETY: the caller's promise.
        let mut memory = unsafe { self.adopt(address, bytes, owner) };
        memory.is_view = true;
        memory
    }

    fn memory(self: &Arc<Self>, address: u64, bytes: usize, place: Place, owner: Option<Owner>) -> Memory {
        self.allocations.fetch_add(1, Ordering::Relaxed);
        self.held_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        Memory { heap: self.clone(), address, bytes, place, owner, is_view: false }
    }

    /// How many allocations have been made.
    pub fn allocations(&self) -> u64 {
        self.allocations.load(Ordering::Relaxed)
    }

    /// The size of those that have not been dropped.
    pub fn held_bytes(&self) -> u64 {
        self.held_bytes.load(Ordering::Relaxed)
    }

    pub fn tensor_map(self: &Arc<Self>, map: TensorMap) -> Result<Memory> {
        let memory = self.allocate(MAP_BYTES, Place::Device)?;
        // SAFETY: the memory is new, and of that size.
        unsafe { self.driver.write_map(memory.address, map) }?;
        Ok(memory)
    }

    pub fn spare_bytes(&self) -> usize {
        lock(&self.spare).iter().map(|spare| spare.0).sum()
    }

    /// Frees the mapped memory that has been dropped. Blocks until no kernel is running.
    pub fn free_spare(&self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        for (bytes, address) in spare {
            // SAFETY: its `Memory` was dropped.
            unsafe { self.driver.free(address, bytes, Place::Mapped) };
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.free_spare();
    }
}

/// Another library's buffer, until it is taken back. The lock only makes it `Sync`.
type Owner = Mutex<Option<Box<dyn Any + Send>>>;

/// An allocation. Whoever lets the device use it keeps it until the device is done.
pub struct Memory {
    heap: Arc<Heap>,
    address: u64,
    bytes: usize,
    place: Place,
    owner: Option<Owner>,
    is_view: bool,
}

impl Memory {
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The addresses of all its bytes.
    pub fn span(&self) -> Range<u64> {
        self.address..self.address + self.bytes as u64
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn belongs_to(&self, heap: &Arc<Heap>) -> bool {
        Arc::ptr_eq(&self.heap, heap)
    }

    pub fn is_owned_by<O: 'static>(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| lock(owner).as_ref().is_some_and(|owner| owner.is::<O>()))
    }

    pub fn take_owner<O: 'static>(&mut self) -> Option<O> {
        let owner = lock(self.owner.as_ref()?).take_if(|owner| owner.is::<O>())?;
        owner.downcast().ok().map(|owner| *owner)
    }

    /// The address of `bytes` bytes at `offset`, which must be inside.
    pub fn range(&self, offset: usize, bytes: usize) -> u64 {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "access outside an allocation");
        self.address + offset as u64
    }

    /// Zeroes mapped memory. Having it mutably shows that the device has not been given it.
    pub fn clear(&mut self) {
        // SAFETY: the range is inside, and nobody else has it.
        unsafe { self.mapped::<u8>(0, self.bytes).write_bytes(0, self.bytes) };
    }

    /// A word of mapped memory through which host and device talk.
    pub fn word(&self, index: u32) -> &AtomicU32 {
        // SAFETY: it is aligned and inside, and such memory is only ever accessed atomically.
        unsafe { AtomicU32::from_ptr(self.mapped(index as usize, 1)) }
    }

    /// The same for the two words from an even `index` on, which are always accessed together.
    pub fn pair(&self, index: u32) -> &AtomicU64 {
        // SAFETY: as for one.
        unsafe { AtomicU64::from_ptr(self.mapped(index as usize / 2, 1)) }
    }

    /// Copies into mapped memory, from element `first` on.
    ///
    /// # Safety
    ///
    /// Nobody else may be using these elements.
    pub unsafe fn write<T: Pod>(&self, first: usize, values: &[T]) {
        // SAFETY: the range is inside, and the caller has it alone.
        unsafe {
            self.mapped::<T>(first, values.len()).copy_from_nonoverlapping(values.as_ptr(), values.len())
        };
    }

    /// Copies out of mapped memory, from element `first` on.
    ///
    /// # Safety
    ///
    /// Nobody may be writing these elements.
    pub unsafe fn read<T: Pod>(&self, first: usize, values: &mut [T]) {
        // SAFETY: the range is inside, and nobody writes it.
        unsafe {
            self.mapped::<T>(first, values.len()).copy_to_nonoverlapping(values.as_mut_ptr(), values.len())
        };
    }

    /// Moves these bytes of mapped memory from this core's cache to the shared one, where the device reads them
    /// several times as fast. It is only a hint, and takes this core about as long as it saves the device.
    pub fn share(&self, bytes: Range<usize>) {
        for _line in bytes.step_by(64).map(|byte| self.mapped::<u8>(byte, 1)) {
            // SAFETY: it changes no memory, and a processor that lacks it does nothing.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::asm!("cldemote [{}]", in(reg) _line, options(nostack, preserves_flags, readonly))
            };
        }
    }

    /// Starts to bring those of these bytes that lie inside mapped memory to this core's cache, to be written.
    pub fn prefetch(&self, bytes: Range<usize>) {
        for _line in
            (bytes.start..bytes.end.min(self.bytes)).step_by(64).map(|byte| self.mapped::<u8>(byte, 1))
        {
            // SAFETY: it changes no memory.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, preserves_flags, readonly))
            };
        }
    }

    fn mapped<T>(&self, first: usize, len: usize) -> *mut T {
        assert_eq!(self.place, Place::Mapped);
        self.range(first * size_of::<T>(), len * size_of::<T>()) as *mut T
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.heap.held_bytes.fetch_sub(self.bytes as u64, Ordering::Relaxed);
        match (self.owner.take(), self.place) {
            // SAFETY: every user of the memory kept it alive.
            (None, Place::Device) => unsafe {
                self.heap.driver.free(self.address, self.bytes, Place::Device)
            },
            (None, Place::Mapped) => lock(&self.heap.spare).push((self.bytes, self.address)),
            (Some(_), _) if self.is_view => {}
            (Some(owner), _) => {
                let (Some(owner), heap) = (lock(&owner).take(), self.heap.clone()) else { return };
                // Its free may block until every kernel has ended. With no thread to be had, it does so here.
                let _ = std::thread::Builder::new().name("gpu-free".into()).spawn(move || {
                    let _entered = heap.driver.enter();
                    drop(owner);
                });
            }
        }
    }
}
