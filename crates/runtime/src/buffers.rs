//! Buffers for large frames, which all threads take from one pool.
//!
//! An allocator keeps what is freed apart by thread and size, which holds several times the bytes in flight. Giving it
//! back to the system at once costs a page fault for every 4 KiB of the next frame.

use std::io;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// The sizes that are worth pooling: up to a fetch of 4 MiB with its framing. A larger buffer is given back to the system when it is dropped.
pub const POOLED_BYTES: RangeInclusive<usize> = 128 << 10..=(4 << 20) + (64 << 10);
/// The most memory that is kept beyond the frames themselves: in free buffers, and past the end of reused ones.
const SPARE_BYTES_MAX: usize = 16 << 20;

static POOL: Mutex<Pool> = Mutex::new(Pool { free: Vec::new(), spare_bytes: 0 });

/// It takes memory only as it fills. Until then it may hold an earlier frame's bytes.
pub struct Buffer {
    region: Option<Region>,
    size: usize,
}

struct Region {
    map: MmapMut,
    /// The largest frame that it has been taken for.
    used_bytes: usize,
}

struct Pool {
    free: Vec<Region>,
    spare_bytes: usize,
}

impl Buffer {
    pub fn new(size: usize) -> io::Result<Buffer> {
        let reused = POOLED_BYTES.contains(&size).then(|| pool().take(size)).flatten();
        let region = reused.map_or_else(|| Region::new(size), Ok)?;
        Ok(Buffer { region: Some(region), size })
    }
}

impl Region {
    fn new(size: usize) -> io::Result<Region> {
        let map = MmapMut::map_anon(size.max(*POOLED_BYTES.end()))?;
        // With huge pages, the smallest frame would take 2 MiB. A kernel that has none refuses the advice.
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::NoHugePage).ok();
        Ok(Region { map, used_bytes: size })
    }
}

impl Pool {
    /// The smallest that needs no new pages, or else the largest.
    fn take(&mut self, size: usize) -> Option<Region> {
        let misfit = |region: &Region| (region.used_bytes < size, region.used_bytes.abs_diff(size));
        let (at, _) = self.free.iter().enumerate().min_by_key(|(_, region)| misfit(region))?;
        let mut region = self.free.swap_remove(at);
        self.spare_bytes -= size.min(region.used_bytes);
        region.used_bytes = region.used_bytes.max(size);
        Some(region)
    }

    /// Returns it if there is no room, to be unmapped outside the lock.
    fn put(&mut self, region: Region, size: usize) -> Option<Region> {
        if !POOLED_BYTES.contains(&size) || self.spare_bytes + size > SPARE_BYTES_MAX {
            self.spare_bytes -= region.used_bytes - size;
            return Some(region);
        }
        self.spare_bytes += size;
        self.free.push(region);
        None
    }
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        drop(self.region.take().and_then(|region| pool().put(region, self.size)));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.region.as_ref().map_or(&[], |region| &region.map[..self.size])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.region.as_mut().map_or(&mut [], |region| &mut region.map[..self.size])
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_beyond_the_frames_is_counted_and_stays_within_its_limit() {
        let (mut pool, mut held) = (Pool { free: Vec::new(), spare_bytes: 0 }, Vec::new());
        let mut sizes = (1..).map(|step: usize| POOLED_BYTES.start() + step * 1_234_567 % (3 << 20) / (1 + step % 9));
        let mut reused = 0;
        for count in [3, 40, 1, 25, 60, 8] {
            for size in sizes.by_ref().take(count) {
                let region = pool.take(size).inspect(|_| reused += 1).unwrap_or_else(|| Region::new(size).unwrap());
                held.push((region, size));
            }
            for (region, size) in held.split_off(held.len() / 4) {
                pool.put(region, size);
            }
            let free = pool.free.iter().map(|region| region.used_bytes);
            let spare: usize = free.chain(held.iter().map(|(region, size)| region.used_bytes - size)).sum();
            assert_eq!(pool.spare_bytes, spare);
            assert!(spare <= SPARE_BYTES_MAX);
        }
        assert!(reused > 20, "{reused}");
    }

    #[test]
    fn buffers_in_use_at_once_are_apart_and_as_long_as_asked() {
        let sizes = [1, 200_000, 200_000, 4 << 20, 5 << 20];
        for _ in 0..2 {
            let mut buffers = sizes.map(|size| Buffer::new(size).unwrap());
            (1..).zip(&mut buffers).for_each(|(mark, buffer)| buffer.fill(mark));
            assert!((1..).zip(buffers.iter().zip(sizes)).all(|(mark, (buffer, size))| **buffer == vec![mark; size]));
        }
    }
}
