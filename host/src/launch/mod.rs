//! Running a kernel once.

mod context;
mod grid;

pub use context::Context;
pub use grid::{Grid, LaunchConfig, Launchable, PerTile};

use gpu_executor::{Fields, Kernel, Message};

use crate::argument::{Encode, Encoder, Purpose};
use crate::driver::Launch;
use crate::error::invalid;
use crate::op::{Chain, Zip};
use crate::runtime::{Work, start};
use crate::{Argument, Device, DeviceOp, SharedOp, value};

/// The `Form` of an input that is an argument itself, and of one that yields it.
pub struct Given;
pub struct Yielded;

/// What a launch takes for one parameter: an [`Argument`], or an operation that yields one. `Form` is inferred.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed where a kernel takes `{Wire}`")]
pub trait Input<'a, Wire, Form> {
    /// The argument.
    type Value: Argument<Wire> + Send + 'a;

    #[doc(hidden)]
    fn into_op(self) -> DeviceOp<'a, Self::Value>;
}

impl<'a, Wire, T: Encode<Wire> + Send + 'a> Input<'a, Wire, Given> for T {
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        value(self)
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Send + 'a> Input<'a, Wire, Yielded> for DeviceOp<'op, T> {
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        self
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Clone + Send + Sync + 'op> Input<'a, Wire, Yielded>
    for SharedOp<'op, T>
{
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        DeviceOp::<'op, T>::from(self)
    }
}

/// What a launch takes for all parameters: a tuple of [`Input`]s, or an operation that yields a tuple of arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple with an input for each of the kernel's parameters"
)]
pub trait Inputs<'a, Wire, Forms> {
    /// The arguments.
    type Values: Argument<Wire> + Send + 'a;

    #[doc(hidden)]
    fn into_op(self) -> DeviceOp<'a, Self::Values>;
}

impl<'a> Inputs<'a, (), ()> for () {
    type Values = ();

    fn into_op(self) -> DeviceOp<'a, ()> {
        value(())
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Send + 'a> Inputs<'a, Wire, Yielded> for DeviceOp<'op, T> {
    type Values = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        self
    }
}

macro_rules! inputs {
    ($($host:ident $wire:ident $form:ident $index:tt)*) => {
        impl<'a, $($wire, $form, $host: Input<'a, $wire, $form>),*> Inputs<'a, Fields<($($wire,)*)>, ($($form,)*)>
            for ($($host,)*)
        {
            type Values = ($($host::Value,)*);

            fn into_op(self) -> DeviceOp<'a, Self::Values> {
                ($(self.$index.into_op(),)*).zip()
            }
        }
    };
}

each_tuple!(inputs);

impl Device {
    /// Runs `kernel` on a `grid`, and yields its arguments back: what was owned can go on to the next step.
    ///
    /// A kernel's first launch compiles it, and resident kernels leave for that.
    pub fn launch<'a, P: Message, M: Launchable, I: Inputs<'a, P::Wire, Forms>, Forms>(
        &self,
        kernel: Kernel<P, M>,
        grid: impl Grid<M>,
        inputs: I,
    ) -> DeviceOp<'a, I::Values> {
        let (runtime, image, inputs) = (self.runtime.clone(), kernel.image(), inputs.into_op());
        let fits = self.check_room(&image);
        DeviceOp::new(async move |chain: Chain| {
            fits?;
            let mut arguments = inputs.run(chain.clone()).await?;
            let purpose = if chain.is_capturing() { Purpose::Graph } else { Purpose::Launch };
            let mut encoder = Encoder::new(&runtime, purpose);
            let control = chain.control(&runtime)?;
            encoder.put(control.launch());
            arguments.encode(&mut encoder)?;
            let Encoder { words, mut accesses, couples_blocks, resets, tiles, .. } = encoder;

            let shape = grid.shape(&image, tiles)?;
            let (blocks, most) = (grid::check(shape)?, runtime.heap.driver.processors());
            if couples_blocks && blocks > most {
                return invalid(format!(
                    "blocks that wait for each other must all run at once: {blocks} is more than {most}"
                ));
            }
            let processors = if couples_blocks { blocks } else { 1 };
            let image = runtime.debugger.equip(image, &mut accesses);
            let work = Work {
                accesses: &accesses,
                processors,
                image: Some(&image),
                control: Some(&control),
                ..Work::default()
            };
            // SAFETY: the bound on `I` makes these words a `P`, the encoder noted all that they name, and the work holds that.
            let start = unsafe {
                let (lent, control) = (runtime.lend(&control, &accesses), control.clone());
                start(&resets, Launch { image, shape, words, control, is_cooperative: couples_blocks, lent })
            };
            chain.enqueue(&runtime, work, start).await?;
            Ok(arguments)
        })
    }
}
