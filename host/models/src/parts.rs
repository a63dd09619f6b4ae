//! Adds up the parts of a sum.

use gpu_executor::Float;
use gpu_host::{AutoGrid, Buffer, Device, DeviceOp, Window};
use gpu_kernels::parts::{add_elements_instances, add_tiles_instances};

/// `y = sum + beta * y`, where the parts lie side by side and each has `width` columns.
pub fn add_parts<'a, P: Float + Sync, T: Float + Send>(
    device: &Device,
    (parts, width): (&'a Buffer<P>, usize),
    beta: f32,
    y: Window<&'a mut Buffer<T>>,
) -> DeviceOp<'a, ()> {
    let is_small = y.shape().0 * y.shape().1.div_ceil(128) <= 8 * device.processors() as usize;
    let inputs = (parts, [parts.columns() / width, width].map(|count| count as u32), beta, y);
    match add_elements_instances::<P, T>().pop().filter(|_| is_small) {
        Some(kernel) => device.launch(kernel, AutoGrid, inputs).map(drop),
        None => device.launch(add_tiles_instances::<P, T>()[0], AutoGrid, inputs).map(drop),
    }
}
