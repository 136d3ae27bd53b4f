use std::ops::{Deref, DerefMut};

use crate::{Error, Result};

const CACHE_LINE: usize = 64;

/// A reusable run of numbers that starts on a cache line. Its allocation only ever grows.
#[derive(Debug, Default)]
pub struct Buffer<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Copy + Default> Buffer<T> {
    /// Sets the length and returns the contents, which are unspecified.
    #[inline]
    pub fn sized(&mut self, len: usize) -> &mut [T] {
        if self.start + len > self.storage.len() {
            self.grow(len);
        }
        self.len = len;
        self
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        let slack = CACHE_LINE / size_of::<T>();
        // Free first, so that old and new are never held together.
        self.storage = Vec::new();
        self.storage = vec![T::default(); len + slack];
        self.start = self.storage.as_ptr().align_offset(CACHE_LINE).min(slack);
    }
}

impl<T: Copy + Default> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.sized(self.len).copy_from_slice(self);
        copy
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..self.start + self.len]
    }
}

/// A stack of temporary buffers. Repeating a computation on it allocates nothing.
#[derive(Debug, Default)]
pub struct Scratch<T> {
    free: Vec<Buffer<T>>,
}

impl<T: Copy + Default> Scratch<T> {
    /// Lends `len` numbers of unspecified value to `work`, along with the rest of the stack.
    #[inline]
    pub fn with<R>(&mut self, len: usize, work: impl FnOnce(&mut [T], &mut Self) -> R) -> R {
        let mut buffer = self.free.pop().unwrap_or_default();
        let result = work(buffer.sized(len), self);
        self.free.push(buffer);
        result
    }
}

/// An [`Error::TooLarge`] if the system will not grant `entries` values of `T` in one piece.
///
/// The memory is only reserved, never touched, so this is quick whatever the size.
pub fn check_memory<T>(what: &'static str, entries: u128, advice: &'static str) -> Result<()> {
    const ALWAYS_FITS: u128 = 1 << 28;
    /// More than any machine that overcommits could back.
    const NEVER_FITS: u128 = 1 << 42;
    let bytes = entries.saturating_mul(size_of::<T>() as u128);
    let granted = |bytes| {
        let mut probe = Vec::<u8>::new();
        let granted = probe.try_reserve_exact(bytes).is_ok();
        // Otherwise the compiler removes the unused allocation and assumes success.
        std::hint::black_box(&mut probe);
        granted
    };
    if bytes < ALWAYS_FITS || (bytes < NEVER_FITS && usize::try_from(bytes).is_ok_and(granted)) {
        return Ok(());
    }
    Err(Error::TooLarge { what, bytes, advice })
}
