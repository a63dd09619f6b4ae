//! Notices a kernel that only spins: its warps look at the same few words over and over, and find the same values.

/// So many looks in a row that find nothing new are taken to go on for ever.
const LOOKS: u32 = 1 << 20;
/// A kernel that has found this many different values is getting somewhere.
const VALUES: u32 = 512;

pub struct Spin {
    looks: u32,
    /// A bit for the hash of each word and value that has been found, and how many are set.
    found: [u64; 64],
    distinct: u32,
    /// The last time that a warp looked at the clock for, in vain.
    pub alarm: Option<u64>,
}

impl Spin {
    pub fn new() -> Self {
        Self { looks: 0, found: [0; 64], distinct: 0, alarm: None }
    }

    /// At a word that another warp could change.
    pub fn look(&mut self, address: u64, value: u64) {
        self.looks = self.looks.saturating_add(1);
        self.touch(address, value);
    }

    /// Any other access, or an operand.
    #[inline]
    pub fn touch(&mut self, address: u64, value: u64) {
        let hash = (address.rotate_left(32) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
        let (word, bit) = (&mut self.found[hash as usize / 64], 1 << (hash % 64));
        self.distinct += u32::from(*word & bit == 0);
        *word |= bit;
        if self.distinct == VALUES {
            *self = Self::new();
        }
    }

    /// Something has happened that ends a spin, or may.
    pub fn progress(&mut self) {
        (self.looks, self.alarm) = (0, None);
    }

    pub fn is_long(&self) -> bool {
        self.looks >= LOOKS / 2
    }

    pub fn is_endless(&self) -> bool {
        self.looks >= LOOKS
    }
}
