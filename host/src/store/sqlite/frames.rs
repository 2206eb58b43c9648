//! Gathers the frames of one commit, so that they reach the WAL in one write.
//!
//! SQLite writes each frame in two calls: its page, and then the header before that. The header of
//! the last frame marks the commit. That one is still written alone and last, so a process that is
//! killed at any point leaves either a whole commit or none.

const HEADER_BYTES: usize = 24;
const SMALLEST_PAGE_BYTES: usize = 512;
/// SQLite's own files take less than 128 KiB in a write.
const GATHERED_BYTES_AT_MOST: usize = 120 << 10;

/// Writes bytes at an offset, or fails with one of SQLite's codes.
pub trait Write: FnMut(&[u8], i64) -> Result<(), i32> {}
impl<T: FnMut(&[u8], i64) -> Result<(), i32>> Write for T {}

#[derive(Default)]
pub struct Frames {
    /// Neighbouring frames that are not written yet, and the offset of the first.
    bytes: Vec<u8>,
    start: i64,
    /// Where in `bytes` the last frame's header belongs, until that has come.
    gap: Option<usize>,
    /// Whether the commit's mark has come. Others may read the frames at any time after that.
    committed: bool,
}

impl Frames {
    /// Makes ready for a commit, and forgets whatever a failed one has left.
    pub fn reset(&mut self) {
        self.bytes.clear();
        self.gap = None;
        self.committed = false;
    }

    /// Takes one of SQLite's writes, and passes on what cannot wait.
    pub fn take(&mut self, bytes: &[u8], offset: i64, mut write: impl Write) -> Result<(), i32> {
        let is_header = bytes.len() == HEADER_BYTES;
        self.committed |= is_header && bytes[4..8] != [0; 4];
        if !self.committed && bytes.len() >= SMALLEST_PAGE_BYTES {
            return self.take_page(bytes, offset - HEADER_BYTES as i64, write);
        }
        let gap = self.gap.filter(|&gap| is_header && self.start + gap as i64 == offset);
        if let (Some(gap), false) = (gap, self.committed) {
            self.bytes[gap..][..HEADER_BYTES].copy_from_slice(bytes);
            self.gap = None;
            return Ok(());
        }
        self.flush(&mut write)?;
        write(bytes, offset)
    }

    fn take_page(&mut self, page: &[u8], frame_at: i64, write: impl Write) -> Result<(), i32> {
        let is_next = self.gap.is_none() && frame_at == self.start + self.bytes.len() as i64;
        if !is_next || self.bytes.len() + page.len() > GATHERED_BYTES_AT_MOST {
            self.flush(write)?;
            self.start = frame_at;
        }
        self.gap = Some(self.bytes.len());
        self.bytes.extend_from_slice(&[0; HEADER_BYTES]);
        self.bytes.extend_from_slice(page);
        Ok(())
    }

    pub fn flush(&mut self, mut write: impl Write) -> Result<(), i32> {
        // A page that comes alone may replace one that a large transaction wrote earlier, whose
        // header must stay. A gap after other frames is that of a new frame.
        let skipped = if self.gap.take() == Some(0) { HEADER_BYTES } else { 0 };
        let written = match &self.bytes[skipped..] {
            [] => Ok(()),
            bytes => write(bytes, self.start + skipped as i64),
        };
        self.bytes.clear();
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 4096;

    fn offset_of(frame: usize) -> usize {
        32 + frame * (HEADER_BYTES + PAGE)
    }

    fn page(frame: usize) -> (Vec<u8>, usize) {
        (vec![frame as u8 + 100; PAGE], offset_of(frame) + HEADER_BYTES)
    }

    fn header(frame: usize, commits: bool) -> (Vec<u8>, usize) {
        let mut bytes = vec![frame as u8 + 1; HEADER_BYTES];
        bytes[4..8].fill(commits.into());
        (bytes, offset_of(frame))
    }

    /// Checks that the writes leave the file as they would one by one, and returns their sizes.
    fn gathered(writes: Vec<(Vec<u8>, usize)>) -> Vec<usize> {
        let mut expected = vec![7; offset_of(100)];
        let mut file = expected.clone();
        let mut sizes = Vec::new();
        let mut frames = Frames::default();
        for (bytes, offset) in writes {
            expected[offset..][..bytes.len()].copy_from_slice(&bytes);
            let write = |bytes: &[u8], offset: i64| {
                file[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                sizes.push(bytes.len());
                Ok(())
            };
            frames.take(&bytes, offset as i64, write).unwrap();
        }
        assert!(file == expected);
        sizes
    }

    fn commit(frames: std::ops::Range<usize>) -> Vec<(Vec<u8>, usize)> {
        let last = frames.end - 1;
        frames.flat_map(|frame| [page(frame), header(frame, frame == last)]).collect()
    }

    #[test]
    fn a_commit_is_one_write_and_then_its_mark() {
        assert_eq!(gathered(commit(2..5)), [3 * (HEADER_BYTES + PAGE), HEADER_BYTES]);
        assert_eq!(gathered(commit(2..3)), [PAGE, HEADER_BYTES]);
    }

    #[test]
    fn a_long_commit_goes_in_parts_that_sqlite_can_write() {
        let sizes = gathered(commit(0..100));
        assert_eq!(sizes.len(), 5);
        assert!(sizes.iter().all(|&size| size < 128 << 10));
    }

    #[test]
    fn pages_that_are_written_again_keep_their_headers() {
        let mut writes = commit(5..8);
        writes.splice(2..2, [page(1), page(2), page(4)]);
        writes.insert(0, page(3));
        gathered(writes);
    }

    #[test]
    fn nothing_is_held_back_if_headers_come_before_their_pages() {
        gathered(vec![header(0, false), page(0), header(1, true), page(1)]);
    }
}
