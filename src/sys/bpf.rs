//! Instructions of classic BPF.

use seccompiler::sock_filter;

pub const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
pub const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;

pub const fn statement(code: u16, k: u32) -> sock_filter {
    sock_filter {
        code,
        jt: 0,
        jf: 0,
        k,
    }
}

pub fn load(offset: u32) -> sock_filter {
    statement((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, offset)
}

/// Skips `skipped` instructions if the comparison with `k` holds.
pub fn branch(comparison: u32, k: u32, skipped: u8) -> sock_filter {
    sock_filter {
        code: (libc::BPF_JMP | comparison | libc::BPF_K) as u16,
        jt: skipped,
        jf: 0,
        k,
    }
}
