//! The tensor maps of matrices.

use gpu_executor::abi::Image;
use gpu_executor::raw::RawMatrix;
use gpu_executor_abi::{BOX_ROWS, TensorMap};

use crate::Result;
use crate::argument::{Encoder, Purpose, Unmapped};
use crate::driver::MAP_BYTES;
use crate::runtime::Access;

/// Where a [`RawMatrix`] has its map.
const MAP_WORD: usize = 2;

impl Encoder<'_> {
    /// Puts a matrix that lies inside an allocation, with the `stride` of its rows.
    pub(crate) fn put_matrix(&mut self, access: Access, map: TensorMap, stride: u32) -> Result<()> {
        self.note(access.clone())?;
        let TensorMap { address, stride_bytes, rows, columns, planes, .. } = map;
        let mut axes =
            [(columns, address), (rows, stride_bytes)].into_iter().chain(planes.into_iter().flatten());
        let [outer, inner] = planes.unwrap_or_default().map(|(length, _)| length.into());
        self.note_layout(address, &[rows.into(), columns.into(), stride_bytes, outer, inner]);
        let addressable = !self.runtime.heap.driver.is_portable()
            && map.element_bytes <= 4
            && axes.all(|(length, bytes)| length > 0 && bytes.is_multiple_of(16));
        let matrix = Unmapped(access, self.words.len(), addressable.then_some(map));
        self.put(RawMatrix { address, map: 0, rows, columns, stride });
        if matches!(self.purpose, Purpose::Request(_) | Purpose::Kept) {
            return self.map(matrix, None);
        }
        self.unmapped.push(matrix);
        Ok(())
    }

    /// Gives the matrices their maps for this instance, whose arguments start at the word `first`. If those go `in_parameters`, the
    /// result has a place for each.
    pub(crate) fn map_matrices(
        &mut self,
        image: &Image,
        first: usize,
        in_parameters: bool,
    ) -> Result<Vec<Option<TensorMap>>> {
        let mut maps = Vec::new();
        for Unmapped(access, word, map) in std::mem::take(&mut self.unmapped) {
            let box_rows =
                Self::parameter(image, first, word).map_or(BOX_ROWS, |parameter| parameter.box_rows);
            let map = map.map(|map| TensorMap { box_rows, ..map });
            self.map(Unmapped(access, word, map), in_parameters.then_some(maps.len()))?;
            maps.extend(in_parameters.then_some(map));
        }
        Ok(maps)
    }

    /// With no `place` among the parameters, the map lies in device memory.
    fn map(&mut self, Unmapped(access, word, map): Unmapped, place: Option<usize>) -> Result<()> {
        let Some(map) = map else { return Ok(()) };
        let name = if let Some(place) = place {
            (place * MAP_BYTES) as u64 + 1
        } else {
            let made = access.allocation.tensor_map(&self.runtime.heap, map);
            let (address, memory) = made.map_err(|error| self.runtime.explain(error))?;
            memory.map_or(Ok(()), |memory| self.note(memory.access(false)))?;
            address
        };
        let name = name | if map.box_rows == BOX_ROWS { 0 } else { TensorMap::AS_ASKED };
        self.words[word + MAP_WORD..][..2].copy_from_slice(&[name as u32, (name >> 32) as u32]);
        Ok(())
    }
}
