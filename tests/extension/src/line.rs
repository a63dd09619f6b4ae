//! A stage of 128 words, which `cp.async` fills from a slice.

use core::marker::PhantomData;

use gpu_executor::pipe::{Contents, Filling, Source};
use gpu_executor::raw::{copy, shared, warp};
use gpu_executor::task::{Place, Size};
use gpu_executor::{Lanes, Slice, Warp};

/// 128 words in a stage.
pub struct Line(u32, PhantomData<Warp>);

// SAFETY: it reads only its own bytes, and only while it is borrowed.
unsafe impl Contents for Line {
    const SIZE: Size = Size::words(512);
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self(place.words, PhantomData)
    }
}

impl Line {
    /// Gives each lane four of the words, in order.
    pub fn read(&self, _: Warp) -> Lanes<[u32; 4]> {
        // SAFETY: a receiver has the stage, so it has been filled.
        unsafe { warp::per_lane(|lane| shared::load_four(self.0 + lane.index() * 16)) }
    }
}

/// The line of a slice with this index. What lies outside reads as zero.
pub struct LineOf(pub Slice<u32>, pub u32);

// SAFETY: it writes all 512 bytes, and tells `filling` of its copies.
unsafe impl Source<Line, Warp> for LineOf {
    fn fill_stage(self, line: &Line, filling: &mut Filling) {
        self.start(line);
        filling.expect_cp_async(512);
    }
}

impl LineOf {
    fn start(self, line: &Line) {
        let (words, first) = (self.0.raw(), self.1.saturating_mul(128));
        assert!(words.address.is_multiple_of(16), "the slice is not aligned");
        // SAFETY: each lane copies to its own part of the stage, and reads only inside the slice.
        unsafe {
            warp::per_lane(|lane| {
                let index = first.saturating_add(lane.index() * 4);
                let bytes = words.len().saturating_sub(index).min(4) * 4;
                copy::load(line.0 + lane.index() * 16, words.locate::<u32>(index).1, Some(bytes));
            });
        }
    }
}

/// The same with a mistake, for the race checks to find.
pub struct Untold(pub LineOf);

// SAFETY: it is not sound, and runs only on the simulator.
unsafe impl Source<Line, Warp> for Untold {
    fn fill_stage(self, line: &Line, _: &mut Filling) {
        self.0.start(line);
    }
}
