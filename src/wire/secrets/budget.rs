//! One limit on all the bodies and messages that guard holds whole. The run chooses how many
//! connections it opens, so a limit on each would not bound guard's memory.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http_body_util::BodyExt;

use crate::wire::body::Body;

/// The most that guard holds of one body or message, compressed or not. Model providers take less.
pub const LARGEST: usize = 64 << 20;
const TOTAL: usize = 3 * LARGEST;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// A share of the limit, until it is dropped.
#[derive(Default)]
pub struct Reservation(usize);

impl Reservation {
    /// It fails and does not wait, since those who hold the rest may be waiting too. The error's
    /// kind is `FileTooLarge` past [`LARGEST`], and `OutOfMemory` past the total.
    pub fn resize(&mut self, size: usize) -> io::Result<()> {
        if size > LARGEST {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let resized = |held: usize| Some(held - self.0 + size).filter(|held| *held <= TOTAL);
        let updated = HELD.try_update(Relaxed, Relaxed, resized);
        updated.map_err(|_| io::ErrorKind::OutOfMemory)?;
        self.0 = size;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Relaxed);
    }
}

/// Bytes that count against the limit for as long as anything refers to them.
#[derive(Default)]
struct Held(Vec<u8>, Reservation);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn hold(bytes: Vec<u8>) -> io::Result<Bytes> {
    let mut held = Held(bytes, Reservation::default());
    held.1.resize(held.0.len())?;
    Ok(Bytes::from_owner(held))
}

pub async fn collect(mut body: Body) -> io::Result<Bytes> {
    let mut held = Held::default();
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        held.1.resize(held.0.len() + data.len())?;
        held.0.extend_from_slice(&data);
    }
    Ok(Bytes::from_owner(held))
}
