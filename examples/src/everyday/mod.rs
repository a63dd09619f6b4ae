//! The kernels that people write every day, one to a file. `gpu-everyday` checks and times them.

pub mod add;
pub mod histogram;
pub mod layer_norm_backward;
pub mod prefix_sum;
pub mod quantize;
pub mod rms_norm;
pub mod rope_append;
pub mod softmax;
pub mod swiglu;
pub mod top_k;
pub mod transpose;
