//! Finding the fastest of a kernel's instances.

use gpu_executor::{Kernel, Message};

use super::instances::{fits, key, pick};
use super::start::enqueue;
use super::{Grid, Inputs, Instances, Launchable};
use crate::argument::{Encode, Encoder, Purpose};
use crate::error::invalid;
use crate::op::{Chain, Saved};
use crate::sync::lock;
use crate::{Device, DeviceOp};

/// Past so many choices, all are forgotten.
const MAX_REMEMBERED: usize = 1 << 16;

impl Device {
    /// Times each of the `instances` that fits these arguments, and yields the fastest.
    ///
    /// The device remembers that. Given the same instances and buffers of the same shapes, [`launch`](Self::launch) then picks it,
    /// and this yields it at once. Unless it is cancelled, no buffer is changed: those that the kernel writes are copied, and put back after each run.
    pub fn tune<'a, P: Message, M: Launchable, I: Inputs<'a, P::Wire, Forms>, Forms>(
        &self,
        instances: impl Instances<P, M> + 'a,
        grid: impl Grid<M>,
        inputs: I,
    ) -> DeviceOp<'a, Kernel<P, M>> {
        let (runtime, inputs) = (self.runtime.clone(), inputs.into_op());
        DeviceOp::new(async move |chain: Chain| {
            if chain.is_capturing() {
                return invalid("a kernel cannot be tuned in the capture of a graph: tune it before");
            }
            let (mut arguments, all) = (inputs.run(chain.clone()).await?, instances.all());
            chain.finish().await?;
            let mut encoder = Encoder::new(&runtime, Purpose::Launch);
            arguments.encode(&mut encoder)?;
            let first = pick(&runtime, all, &encoder.words, encoder.layouts)?;
            let key = key(all, &encoder.words, encoder.layouts);
            let fitting: Vec<_> =
                all.iter().filter(|kernel| fits(&runtime, kernel, &encoder.words).is_ok()).collect();
            if fitting.len() == 1 || lock(&runtime.fastest).contains_key(&key) {
                return Ok(first);
            }

            let (saved, mut times) = (Saved::all(&runtime, &encoder.accesses).await?, Vec::new());
            for &kernel in fitting {
                let (runtime, arguments) = (&runtime, &mut arguments);
                let launch = DeviceOp::new(async move |chain| {
                    enqueue(runtime, chain, &[kernel], grid, arguments).await
                });
                times.push((launch.record().await?.1.time(&saved).await?, kernel));
            }
            let fastest = times.into_iter().min_by_key(|&(time, _)| time).map_or(first, |(_, kernel)| kernel);
            let mut remembered = lock(&runtime.fastest);
            if remembered.len() == MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(key, fastest.image().identity());
            Ok(fastest)
        })
    }
}
