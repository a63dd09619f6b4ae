//! From a kernel, a grid and arguments to a command in a stream.

use std::sync::Arc;

use gpu_executor::{Kernel, Message};

use super::grid::{self, Needs};
use super::instances::pick;
use super::{Grid, Inputs, Instances, Launchable};
use crate::argument::{Encode, Encoder, Purpose};
use crate::driver::Launch;
use crate::error::invalid;
use crate::op::Chain;
use crate::runtime::{Runtime, Work, start};
use crate::{Device, DeviceOp, Result};

impl Device {
    /// Runs `kernel` on a `grid`, and yields its arguments back: what was owned can go on to the next step.
    ///
    /// It fails unless the arguments have the shapes that the kernel declares. Of several instances it takes the first that
    /// fits those and this GPU's shared memory, or the one that [`tune`](Self::tune) has found.
    ///
    /// A kernel's first launch compiles it, and resident kernels leave for that.
    pub fn launch<'a, P: Message, M: Launchable, I: Inputs<'a, P::Wire, Forms>, Forms>(
        &self,
        kernel: impl Instances<P, M> + 'a,
        grid: impl Grid<M>,
        inputs: I,
    ) -> DeviceOp<'a, I::Values> {
        let (runtime, inputs) = (self.runtime.clone(), inputs.into_op());
        DeviceOp::new(async move |chain: Chain| {
            let mut arguments = inputs.run(chain.clone()).await?;
            enqueue(&runtime, chain, kernel.all(), grid, &mut arguments).await.map(|()| arguments)
        })
    }
}

pub(super) async fn enqueue<P: Message, M, G: Grid<M>>(
    runtime: &Arc<Runtime>,
    chain: Chain,
    instances: &[Kernel<P, M>],
    grid: G,
    arguments: &mut impl Encode<P::Wire>,
) -> Result<()> {
    let purpose = if chain.is_capturing() { Purpose::Graph } else { Purpose::Launch };
    let (mut encoder, control) = (Encoder::new(runtime, purpose), chain.control(runtime)?);
    encoder.foreign = chain.foreign(runtime)?;
    encoder.put(control.launch());
    let first = encoder.words.len();
    arguments.encode(&mut encoder)?;
    let image = pick(runtime, instances, &encoder.words[first..], encoder.layouts)?.image();
    let pieces = encoder.cut_outputs(&image, first)?;
    // TMA reads a map among the parameters up to a microsecond sooner.
    let in_parameters =
        encoder.foreign.is_some() || (runtime.heap.driver.has_tma() && !runtime.debugger.is_on());
    let maps = encoder.map_matrices(&image, first, in_parameters)?;
    let Encoder { words, mut accesses, couples_blocks, resets, tiles, .. } = encoder;
    let image = match in_parameters {
        true => image.with_maps(maps.len() as u32),
        false => runtime.debugger.equip(image, &mut accesses),
    };

    let (most, mut each) = (runtime.heap.driver.processors(), 1);
    if G::ASKS_FOR_ROOM && !couples_blocks {
        runtime.load(&image).await?;
        each = runtime.heap.driver.occupancy(&image).map_err(|error| runtime.explain(error))?;
    }
    let shape = grid.shape(&image, Needs { tiles, pieces, room: most * each, couples_blocks })?;
    let blocks = grid::check(shape)?;
    if couples_blocks && blocks > most {
        return invalid(format!(
            "blocks that wait for each other must all run at once: {blocks} is more than {most}"
        ));
    }
    let processors = if couples_blocks { blocks } else { 1 };
    let work = Work {
        accesses: &accesses,
        processors,
        image: Some(&image),
        control: Some(&control),
        ..Work::default()
    };
    // SAFETY: the bound on `arguments` makes these words a `P`, the encoder noted all that they name, and the work holds that.
    let start = unsafe {
        let (lent, control) = (runtime.lend(&control, &accesses), control.clone());
        start(&resets, Launch { image, shape, words, maps, control, is_cooperative: couples_blocks, lent })
    };
    chain.enqueue(runtime, work, start).await.map(drop)
}
