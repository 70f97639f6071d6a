//! Reads the run-length encoded (EWAH) bitmaps in git's index.

/// Takes one bitmap off `bytes`, as `length` bits. Fails if a bit past those is set.
pub fn take_bitmap(bytes: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    // The number of bits, the number of words, the words, and where the last marker is.
    let count = u32::from_be_bytes(*bytes.split_off(..8)?.last_chunk()?);
    let (words, _) = bytes.split_off(..count as usize * 8)?.as_chunks();
    bytes.split_off(..4)?;
    let mut words = words.iter().copied().map(u64::from_be_bytes);
    let mut bits = vec![false; length];
    let mut position = 0_usize;
    // A marker holds a bit, how many words are filled with it, and how many plain words follow.
    while let Some(marker) = words.next() {
        let filled = (marker >> 1) as u32 as usize * 64;
        let end = position.checked_add(filled)?;
        if marker & 1 == 1 && filled > 0 {
            bits.get_mut(position..end)?.fill(true);
        }
        position = end;
        for _ in 0..marker >> 33 {
            let word = words.next()?;
            for bit in (0..64).filter(|bit| word >> bit & 1 == 1) {
                *bits.get_mut(position.checked_add(bit)?)? = true;
            }
            position = position.checked_add(64)?;
        }
    }
    Some(bits)
}
