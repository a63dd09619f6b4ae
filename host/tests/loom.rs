//! The rings and the reactor, under every interleaving that loom tries. They are the real files, built here
//! with loom's locks and atomics. The kernel is a model that makes the loads and stores of `Requests` and `Reply`.

#![allow(dead_code)]

#[path = "../src/runtime/call.rs"]
mod call;
#[path = "../src/runtime/reactor.rs"]
mod reactor;
#[path = "../src/resident/rings.rs"]
mod rings;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Poll, Waker};

use call::{Call, Outcome};
use gpu_executor::abi::{Header, Rings as Layout, slot};
use gpu_host::Error;
use loom::thread;
use reactor::Reactor;
use rings::{Mapped, Message, Rings, Seats};
use sync::{Arc, AtomicBool, AtomicU32, AtomicU64};

mod runtime {
    pub(crate) use super::call;
}

mod sync {
    pub use std::sync::Arc;
    use std::time::Duration;

    use loom::sync::MutexGuard;
    pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
    pub use loom::sync::{Condvar, Mutex};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    /// Loom has no time. A limit is taken to be up at once, so only a sleep with none can miss a wake.
    pub fn sleep<'a, T>(
        bell: &Condvar,
        guard: MutexGuard<'a, T>,
        limit: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        if limit.is_none() {
            return bell.wait(guard).unwrap();
        }
        loom::thread::yield_now();
        guard
    }
}

/// A request has more words than are tagged, and an answer has one.
const WORDS: usize = Layout::TAGGED as usize;
const LAYOUT: Layout = Layout::of::<[u32; WORDS], u32>(0, 0);

struct Memory(Vec<AtomicU32>, Vec<AtomicU64>);

impl Mapped for Memory {
    fn word(&self, index: u32) -> &AtomicU32 {
        &self.0[index as usize]
    }

    fn pair(&self, index: u32) -> &AtomicU64 {
        &self.1[index as usize / 2]
    }
}

type Shared = Arc<Rings<Memory>>;

fn check(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 20_000);
    model.check(test);
}

fn open_rings(blocks: u32) -> Shared {
    let words = blocks * LAYOUT.words();
    let memory = Memory(
        (0..words).map(|_| AtomicU32::new(0)).collect(),
        (0..words / 2).map(|_| AtomicU64::new(0)).collect(),
    );
    let rings = Rings::new(memory, LAYOUT, blocks, "model");
    rings.open();
    Arc::new(rings)
}

/// One block's stay. It pushes each request's last word `items` times, answers with it, and gives what it served.
fn kernel(rings: &Shared, block: u32, items: u32) -> Vec<u32> {
    let word = |index| rings.memory.word(block * LAYOUT.words() + index);
    let pair = |index| rings.memory.pair(block * LAYOUT.words() + index);
    let (mut number, mut served) = (word(Layout::CURSOR).load(Relaxed), Vec::new());
    loop {
        let (entry, next) = (LAYOUT.entry(number), number.wrapping_add(1));
        // The lanes load all pairs at once. The first and the last stand for them.
        let pairs = [0, Layout::TAGGED - 1].map(|index| pair(entry + Layout::in_entry(index)).load(Acquire));
        if pairs.iter().any(|pair| (pair >> 32) as u32 != next) {
            thread::yield_now();
            continue;
        }
        let Header { slot, size, tag, .. } = Header::unpack(pairs[0] as u32);
        if size == 0 {
            return served;
        }
        let (value, start) = (word(entry + Layout::in_entry(WORDS as u32)).load(Relaxed), LAYOUT.slot(slot));
        assert_eq!(value, pairs[1] as u32, "a request was read before it was whole");
        for item in 0..items {
            word(start + LAYOUT.item(item)).store(value + item, Relaxed);
            word(start + slot::PUSHED).store(item + 1, Release);
        }
        if items > 0 {
            word(start + slot::BODY).store(value, Relaxed);
            word(start + slot::OUTCOME).store(slot::ANSWERED, Release);
        } else {
            // With no fence, the answer may well come second.
            word(start + slot::OUTCOME).store(slot::QUICK + 1, Relaxed);
            pair(start + LAYOUT.quick(0)).store(u64::from(tag) << 32 | u64::from(value), Relaxed);
        }
        served.push(value);
        number = next;
    }
}

fn spawn<T: 'static>(rings: &Shared, run: impl FnOnce(&Shared) -> T + 'static) -> thread::JoinHandle<T> {
    let rings = rings.clone();
    thread::spawn(move || run(&rings))
}

fn send(rings: &Shared, size: u32, value: u32) -> Option<(Seats, Arc<Call>)> {
    let (seats, call) = (rings.reserve(size, 0).unwrap(), Arc::new(Call::new(size, true)));
    if rings.send(&seats, &call, Message { body: &[value; WORDS], progress: 0, writes: false }) {
        return Some((seats, call));
    }
    rings.release(&seats);
    None
}

/// The items and then the answer, as the caller collects them.
fn receive(rings: &Shared, (seats, call): &(Seats, Arc<Call>)) -> Vec<u32> {
    let mut values = Vec::new();
    loop {
        rings.collect(seats);
        match call.has_news().then(|| call.take().expect("there was news")) {
            Some(Ok(item)) => values.extend(item),
            Some(Err(Outcome::Answered(words))) => return [values, words].concat(),
            Some(Err(other)) => panic!("{other:?}"),
            None => thread::yield_now(),
        }
    }
}

#[test]
fn a_request_that_comes_as_the_kernel_leaves_is_served_once() {
    static IN_STAY: [std::sync::atomic::AtomicBool; 2] =
        [const { std::sync::atomic::AtomicBool::new(false) }; 2];
    check(3, || {
        let rings = open_rings(1);
        let (stay, keeper) =
            (spawn(&rings, |rings| kernel(rings, 0, 0)), spawn(&rings, |rings| rings.close(true)));
        let early = send(&rings, 1, 7);
        IN_STAY[usize::from(early.is_none())].store(true, Relaxed);
        keeper.join().unwrap();
        let mut served = stay.join().unwrap();
        rings.abandon(&Error::Aborted, false);

        rings.open();
        let sent = early.or_else(|| send(&rings, 1, 7)).unwrap();
        rings.close(true);
        served.extend(kernel(&rings, 0, 0));
        assert_eq!((receive(&rings, &sent), served), (vec![7], vec![7]));
        assert_eq!(rings.room(), 15);
    });
    assert!(IN_STAY.iter().all(|seen| seen.load(Relaxed)), "the request always came on the same side");
}

#[test]
fn a_team_gets_its_requests_whole_and_in_one_order() {
    check(3, || {
        let rings = open_rings(2);
        let (other, keeper) =
            (spawn(&rings, |rings| send(rings, 2, 1).is_some()), spawn(&rings, |rings| rings.close(false)));
        let sent = usize::from(send(&rings, 2, 2).is_some()) + usize::from(other.join().unwrap());
        keeper.join().unwrap();
        let served = [0, 1].map(|block| kernel(&rings, block, 0));
        assert!(served[0] == served[1] && served[0].len() == sent, "{served:?}");
    });
}

#[test]
fn items_and_answer_arrive_once_whoever_collects_them() {
    check(2, || {
        let rings = open_rings(1);
        let sent = send(&rings, 1, 7).unwrap();
        rings.close(false);
        let (stay, reactor) =
            (spawn(&rings, |rings| kernel(rings, 0, 2)), spawn(&rings, |rings| rings.collect_all()));
        assert_eq!(receive(&rings, &sent), [7, 8, 7]);
        stay.join().unwrap();
        reactor.join().unwrap();
        assert!(rings.room() == 15 && rings.counts().in_flight == 0);
    });
}

#[test]
fn an_answer_with_no_fence_is_never_the_one_before() {
    check(2, || {
        let rings = open_rings(1);
        let stay = spawn(&rings, |rings| kernel(rings, 0, 0));
        for value in [1, 2] {
            assert_eq!(receive(&rings, &send(&rings, 1, value).unwrap()), [value]);
        }
        rings.close(false);
        assert_eq!(stay.join().unwrap(), [1, 2]);
    });
}

#[test]
fn a_late_cancellation_misses_the_next_request_in_its_slot() {
    check(3, || {
        let rings = open_rings(1);
        let (seats, first) = send(&rings, 1, 1).unwrap();
        rings.memory.word(LAYOUT.slot(0) + slot::OUTCOME).store(slot::ENDED, Release);
        let canceller = spawn(&rings, move |rings| rings.cancel(&seats, &first));
        rings.collect_all();
        let (_, second) = send(&rings, 1, 2).unwrap();
        canceller.join().unwrap();
        rings.collect_all();
        assert!(!second.has_news() && rings.memory.word(LAYOUT.slot(0) + slot::NOTICE).load(Relaxed) == 0);
    });
}

/// Runs `test` beside a reactor whose work is to clear a flag.
fn with_reactor(test: impl Fn(&Reactor<Arc<AtomicBool>>, &Arc<AtomicBool>) + Send + Sync + 'static) {
    check(3, move || {
        let (reactor, work) = (Arc::new(Reactor::<Arc<AtomicBool>>::new()), Arc::new(AtomicBool::new(false)));
        let running = reactor.clone();
        let thread = thread::spawn(move || {
            running.run(|work, _| work.swap(false, Relaxed).then_some(reactor::RELAXED))
        });
        // It is on its way back to sleep as the test begins.
        reactor.poke(&work, false);
        test(&reactor, &work);
        reactor.stop();
        thread.join().unwrap();
    });
}

#[test]
fn the_reactor_sees_work_that_comes_as_it_goes_to_sleep() {
    with_reactor(|reactor, work| {
        work.store(true, Relaxed);
        reactor.poke(work, false);
        while work.load(Relaxed) {
            thread::yield_now();
        }
    });
}

#[test]
fn a_future_that_parks_as_its_work_ends_is_woken() {
    with_reactor(|reactor, work| {
        let done = Arc::new(AtomicBool::new(false));
        let (written, probed) = (done.clone(), done.clone());
        let device = thread::spawn(move || written.store(true, Release));
        let park = |waker: &Waker| {
            let probed = probed.clone();
            reactor.park(work, move || probed.load(Acquire), waker.clone())
        };
        loom::future::block_on(std::future::poll_fn(|context| {
            if done.load(Acquire) {
                return Poll::Ready(());
            }
            park(context.waker());
            Poll::Pending
        }));
        device.join().unwrap();
    });
}
