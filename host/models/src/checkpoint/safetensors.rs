//! A safetensors file, mapped into memory.

use std::fs::File;
use std::sync::Arc;

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::archive::{Archive, Tensor, reserve};
use super::mapped::{Mapped, Mapping};
use crate::files::Reason;
use crate::files::format::{Format, Kind};
use crate::limits::{self, DIMENSIONS, SAFETENSORS_HEADER_BYTES};

pub struct Safetensors {
    bytes: Arc<Mapping>,
    /// Where the tensors start.
    start: usize,
    metadata: Metadata,
}

impl Safetensors {
    pub fn open(file: File) -> Result<Self, Reason> {
        let bytes = Arc::new(Mapping::new(file)?);
        match bytes.split_first_chunk() {
            Some((&len, [b'{', ..])) => {
                limits::check(
                    "its header's size in bytes",
                    u64::from_le_bytes(len),
                    SAFETENSORS_HEADER_BYTES,
                )?;
            }
            Some((_, [_, ..])) => return Err("it is not a .safetensors or .npz file".into()),
            _ => return Err("it is truncated, or is not a .safetensors file".into()),
        }
        let (len, metadata) = SafeTensors::read_metadata(&bytes).map_err(|error| match error {
            SafeTensorError::InvalidHeaderLength => "it is truncated within its header".into(),
            SafeTensorError::MetadataIncompleteBuffer => {
                "it is truncated, or has bytes past its last tensor".into()
            }
            other => {
                format!("its safetensors header is damaged: {}", crate::files::quote(&other.to_string()))
            }
        })?;
        Ok(Self { bytes, start: 8 + len, metadata })
    }

    fn info(&self, name: &str) -> Result<&TensorInfo, Reason> {
        self.metadata
            .info(name)
            .or_else(|| self.metadata.info(self.metadata.metadata().as_ref()?.get(name)?))
            .ok_or_else(|| "the index puts it in this file, which does not have it".into())
    }
}

fn format(dtype: Dtype) -> Option<Format> {
    let kind = match dtype {
        Dtype::F16 => Kind::F16,
        Dtype::BF16 => Kind::Bf16,
        Dtype::F32 => Kind::F32,
        Dtype::F64 => Kind::F64,
        _ => return None,
    };
    Some(Format { kind, is_big_endian: false })
}

impl Archive for Safetensors {
    fn names(&self) -> Vec<String> {
        // `save_model` saves a tensor that has several names once, and notes each other name in the metadata.
        let has = |name: &str| self.metadata.info(name).is_some();
        let aliases =
            self.metadata.metadata().iter().flatten().filter(|(alias, saved)| has(saved) && !has(alias));
        self.metadata.tensors().into_keys().chain(aliases.map(|(alias, _)| alias.clone())).collect()
    }

    fn tensor(&mut self, name: &str) -> Result<Tensor, Reason> {
        let TensorInfo { dtype, shape, .. } = self.info(name)?;
        limits::check("its number of dimensions", shape.len() as u64, DIMENSIONS)?;
        Ok(Tensor { shape: shape.clone(), format: format(*dtype) })
    }

    fn values(&mut self, name: &str) -> Result<Vec<f32>, Reason> {
        let (mapped, mut values) = (self.mapped(name)?, Vec::new());
        reserve(&mut values, mapped.len())?;
        mapped.format.decode(&self.bytes[mapped.bytes], &mut values);
        Ok(values)
    }

    fn mapped(&self, name: &str) -> Result<Mapped, Reason> {
        let &TensorInfo { dtype, data_offsets: (start, end), .. } = self.info(name)?;
        let format =
            format(dtype).ok_or_else(|| format!("it holds {dtype}, and must hold F32, F16, BF16 or F64"))?;
        Ok(Mapped { mapping: self.bytes.clone(), bytes: self.start + start..self.start + end, format })
    }
}
