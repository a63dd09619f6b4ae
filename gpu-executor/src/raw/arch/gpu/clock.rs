//! The clocks. A lane may call these, and lanes may see different times.

/// One clock for the whole GPU.
#[inline]
pub fn nanoseconds() -> u64 {
    let now;
    ptx!("mov.u64 {}, %globaltimer;", out(reg64) now);
    now
}

/// The SM's own clock.
#[inline]
pub fn cycles() -> u64 {
    let now;
    ptx!("mov.u64 {}, %clock64;", out(reg64) now);
    now
}

/// Whether [`nanoseconds`] has reached `deadline`. Gives false unless `condition`, and does not branch.
#[inline]
pub fn reached_if(condition: bool, deadline: u64) -> bool {
    let mut now = 0u64;
    ptx!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p mov.u64 {}, %globaltimer; }}",
        in(reg32) u32::from(condition), inout(reg64) now);
    condition & (now >= deadline)
}

/// Says that the coming `idle` waits for this time.
#[inline]
pub fn expect_if(_condition: bool, _deadline: u64) {}
