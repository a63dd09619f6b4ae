//! Tensor maps in the driver's form.

use std::ffi::c_void;

use cudarc::driver::sys;
use gpu_executor_abi::{BOX_WIDTH, TensorMap};

use super::check;
use crate::Result;

/// One that stands for none.
pub fn blank() -> sys::CUtensorMap {
    // SAFETY: it is plain numbers.
    unsafe { std::mem::zeroed() }
}

/// A context must be current.
pub fn encode(map: TensorMap) -> Result<sys::CUtensorMap> {
    let kind = match map.element_bytes {
        1 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        _ => sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
    };
    let [outer, inner] = map.planes.unwrap_or_default();
    let size = [map.columns, map.rows, inner.0, outer.0].map(u64::from);
    let (strides, box_size) =
        ([map.stride_bytes, inner.1, outer.1], [BOX_WIDTH / map.element_bytes, map.box_rows, 1, 1]);
    let mut encoded = blank();
    // SAFETY: the arrays have the lengths that four dimensions need.
    unsafe {
        call!(cuTensorMapEncodeTiled(
            &mut encoded,
            kind,
            if map.planes.is_some() { 4 } else { 2 },
            map.address as *mut c_void,
            size.as_ptr(),
            strides.as_ptr(),
            box_size.as_ptr(),
            [1; 4].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        ))?;
    }
    Ok(encoded)
}
