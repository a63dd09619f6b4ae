//! Adds up the parts of a sum.

use gpu_executor::Float;
use gpu_host::{AutoGrid, Buffer, Device, DeviceOp, Window};
use gpu_kernels::parts::add_parts_instances;

/// `y = sum + beta * y`, where the parts lie side by side and each has `width` columns.
pub fn add_parts<'a, P: Float + Sync, T: Float + Send>(
    device: &Device,
    (parts, width): (&'a Buffer<P>, usize),
    beta: f32,
    y: Window<&'a mut Buffer<T>>,
) -> DeviceOp<'a, ()> {
    // With few pieces the time goes into trips to L2, and with many into instructions.
    let pieces = y.shape().0.div_ceil(8) * y.shape().1.div_ceil(128);
    let is_deep = parts.columns() > 4 * width && pieces <= 2 * device.processors() as usize;
    let mut instances = add_parts_instances::<P, T>();
    instances.sort_by_key(|kernel| (kernel.constant::<usize>("AT_ONCE") > 4) != is_deep);
    device.launch(instances[0], AutoGrid, (parts, width as u32, beta, y)).map(drop)
}
