//! Finds the end of an object or array, 64 bytes at a time.

use wide::u8x16;

const BLOCK: usize = 64;

/// Follows the nesting of one object or array across any number of chunks.
#[derive(Debug, Default)]
pub(crate) struct Scanner {
    depth: usize,
    in_string: bool,
    /// The last byte seen was a backslash that escapes the next one.
    escaping: bool,
}

/// One bit for each byte of a block.
#[derive(Default)]
struct Masks {
    quotes: u64,
    backslashes: u64,
    opens: u64,
    closes: u64,
}

impl Masks {
    #[inline]
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut masks = Self::default();
        for (lane, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
            let bytes = u8x16::from(*bytes);
            // A square bracket differs from its curly one in this bit alone.
            let curly = bytes | u8x16::splat(0x20);
            let find = |bytes: u8x16, byte: u8| {
                u64::from(bytes.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * lane)
            };
            masks.quotes |= find(bytes, b'"');
            masks.backslashes |= find(bytes, b'\\');
            masks.opens |= find(curly, b'{');
            masks.closes |= find(curly, b'}');
        }
        masks
    }
}

impl Scanner {
    /// Reads on, and returns how many of `bytes` belong to the value if it ends in them.
    ///
    /// The first chunk must start at the value's opening bracket.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        let (blocks, rest) = bytes.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = self.block(block, BLOCK) {
                return Some(index * BLOCK + end);
            }
        }
        if rest.is_empty() {
            return None;
        }
        let mut padded = [b' '; BLOCK];
        padded[..rest.len()].copy_from_slice(rest);
        let end = self.block(&padded, rest.len())?;
        Some(blocks.len() * BLOCK + end)
    }

    #[inline(always)]
    fn block(&mut self, block: &[u8; BLOCK], len: usize) -> Option<usize> {
        let masks = Masks::of(block);
        let mut strings = masks.quotes & !self.escaped(masks.backslashes, len);
        // A running XOR turns the quotes into the stretches between them.
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        if self.in_string {
            strings = !strings;
        }
        self.in_string = strings >> (BLOCK - 1) == 1;

        let (opens, mut closes) = (masks.opens & !strings, masks.closes & !strings);
        let (opened, closed) = (opens.count_ones() as usize, closes.count_ones() as usize);
        if closed >= self.depth {
            let mut seen = 0;
            while closes != 0 {
                let at = closes.trailing_zeros();
                seen += 1;
                if seen >= self.depth + (opens & ((1 << at) - 1)).count_ones() as usize {
                    return Some(at as usize + 1);
                }
                closes &= closes - 1;
            }
        }
        self.depth = self.depth + opened - closed;
        None
    }

    /// The bytes that a backslash escapes.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64, len: usize) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.escaping));
        let mut left = backslashes & !escaped;
        while left != 0 {
            let at = left.trailing_zeros() as usize;
            self.escaping = at + 1 == len;
            escaped |= 2 << at;
            left &= !(3 << at);
        }
        escaped
    }
}
