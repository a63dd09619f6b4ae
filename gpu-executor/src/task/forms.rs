//! The two forms of a task.
//!
//! A state machine that lends one of its own locals across an await lives in memory whole, which makes
//! a tensor-core loop many times slower. So `#[task]` emits a body twice: as the usual state machine,
//! and with each `x.await` driven to completion where it stands. The second form is for a task that has
//! its warp to itself, where there is nothing to switch to.

use core::marker::PhantomPinned;
use core::mem::MaybeUninit;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use crate::raw::probe::{self, Polling};
use crate::task::{queue, size};

/// A future that can also run straight through, when no other task needs its warp.
///
/// `#[task]` functions and this library's futures are tasks. Take `impl Task` instead of `impl Future`
/// in generic code to keep that speed.
pub trait Task: Future + Sized {
    #[doc(hidden)]
    fn run(self, alone: Alone) -> Self::Output;
}

/// Proof that the running task has its warps to itself.
#[derive(Clone, Copy)]
pub struct Alone {
    pub(crate) warps: u32,
}

/// A `#[task]` function's arguments, with both forms of its body.
#[doc(hidden)]
pub struct Forms<A, Suspending, Straight>(A, Suspending, Straight);

#[doc(hidden)]
impl<A, S: FnOnce(A) -> Machine, R: FnOnce(A, Alone) -> Body, Machine: Future, Body> Forms<A, S, R>
where
    Body: Future<Output = Machine::Output>,
{
    pub fn new(arguments: A, suspending: S, straight: R) -> Self {
        Self(arguments, suspending, straight)
    }

    /// # Safety
    ///
    /// `suspending` must do nothing with the arguments but move them into its future.
    pub unsafe fn into_task(self) -> impl Task<Output = Machine::Output> {
        let Self(arguments, suspending, straight) = self;
        let arguments = MaybeUninit::new(arguments);
        // SAFETY: only one of the two copies is ever used or dropped.
        let machine = suspending(unsafe { arguments.assume_init_read() });
        BothForms { machine, arguments, straight, pinned: PhantomPinned }
    }
}

pin_project_lite::pin_project! {
    /// The machine owns the arguments, unless it is forgotten unstarted. So a poll tests no tag of ours.
    struct BothForms<Machine, A, Straight> {
        #[pin]
        machine: Machine,
        arguments: MaybeUninit<A>,
        straight: Straight,
        #[pin]
        pinned: PhantomPinned,
    }
}

impl<Machine: Future, A, R> Future for BothForms<Machine, A, R> {
    type Output = Machine::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.project().machine.poll(context)
    }
}

impl<Machine: Future, A, R: FnOnce(A, Alone) -> Body, Body> Task for BothForms<Machine, A, R>
where
    Body: Future<Output = Machine::Output>,
{
    fn run(self, alone: Alone) -> Self::Output {
        core::mem::forget(self.machine);
        // SAFETY: a poll pins `self` for good, so the machine has not started, and has not touched its copy.
        let arguments = unsafe { self.arguments.assume_init() };
        // The body suspends only at an await inside a macro. With none, this compiles to the body alone.
        block_on((self.straight)(arguments, alone), alone)
    }
}

/// Runs a future as the only task in the warp's queue.
#[track_caller]
pub(crate) fn block_on<F: Future>(future: F, alone: Alone) -> F::Output {
    const { size::check(size_of::<F>()) };
    let mut future = pin!(future);
    queue::run_one(alone.warps, |context| future.as_mut().poll(context))
}

/// `InPlace(x).wait(alone)` stands for `x.await`: the inherent method for a [`Task`], else the trait's.
#[doc(hidden)]
pub struct InPlace<T>(pub T);

impl<T: Task> InPlace<T> {
    #[track_caller]
    pub fn wait(self, alone: Alone) -> T::Output {
        self.0.run(alone)
    }
}

#[doc(hidden)]
pub trait AwaitAnyFuture {
    type Output;

    fn wait(self, alone: Alone) -> Self::Output;
}

impl<F: IntoFuture> AwaitAnyFuture for InPlace<F> {
    type Output = F::Output;

    #[track_caller]
    fn wait(self, alone: Alone) -> F::Output {
        block_on(self.0.into_future(), alone)
    }
}

/// `Marked(x).future().await` stands for `x.await` in a state machine. A [`Task`] tells reports where it is awaited.
/// Any other future is wrapped in one that does.
#[doc(hidden)]
pub struct Marked<T>(pub T);

impl<T: Task> Marked<T> {
    pub fn future(self) -> T {
        self.0
    }
}

#[doc(hidden)]
pub trait MarkAnyFuture {
    type Future;

    fn future(self) -> Self::Future;
}

impl<F: IntoFuture> MarkAnyFuture for Marked<F> {
    type Future = Telling<F::IntoFuture>;

    fn future(self) -> Self::Future {
        Telling { future: self.0.into_future() }
    }
}

pin_project_lite::pin_project! {
    pub struct Telling<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Telling<F> {
    type Output = F::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        Polling::begin().end(self.project().future.poll(context))
    }
}

/// Lets the other ready tasks of this warp run. Cancelling it has no effect.
pub fn yield_now() -> impl Task<Output = ()> {
    YieldNow { yields: 0 }
}

struct YieldNow {
    /// A whole word, which is cheaper than a byte to store in local memory.
    yields: u32,
}

impl Future for YieldNow {
    type Output = ();

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if self.yields != 0 {
            return Poll::Ready(());
        }
        self.yields = 1;
        queue::wake(context);
        probe::pending();
        Poll::Pending
    }
}

impl Task for YieldNow {
    fn run(self, _: Alone) {}
}

/// A task that never waits, and tells `f` whether it runs in place.
pub(crate) fn at_once<T>(f: impl FnOnce(bool) -> T) -> impl Task<Output = T> {
    AtOnce(Some(f))
}

struct AtOnce<F>(Option<F>);

impl<F> Unpin for AtOnce<F> {}

impl<T, F: FnOnce(bool) -> T> Future for AtOnce<F> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<T> {
        self.0.take().map_or(Poll::Pending, |f| Poll::Ready(f(false)))
    }
}

impl<T, F: FnOnce(bool) -> T> Task for AtOnce<F> {
    fn run(self, _: Alone) -> T {
        let Some(f) = self.0 else { panic!("a finished future was awaited") };
        f(true)
    }
}

/// A task whose output is `f` of this one's.
pub(crate) fn map<T: Task, U>(task: T, f: impl Fn(T::Output) -> U) -> impl Task<Output = U> {
    Map { task, f }
}

pin_project_lite::pin_project! {
    struct Map<T, F> {
        #[pin]
        task: T,
        f: F,
    }
}

impl<T: Task, U, F: Fn(T::Output) -> U> Future for Map<T, F> {
    type Output = U;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<U> {
        let this = self.project();
        this.task.poll(context).map(this.f)
    }
}

impl<T: Task, U, F: Fn(T::Output) -> U> Task for Map<T, F> {
    #[track_caller]
    fn run(self, alone: Alone) -> U {
        (self.f)(self.task.run(alone))
    }
}
