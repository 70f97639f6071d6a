//! Counts, durations and long texts, as people read them.

/// "1 file", "2 files".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// " (3 times)", or nothing for once.
pub fn times(count: u64) -> String {
    if count > 1 {
        format!(" ({count} times)")
    } else {
        String::new()
    }
}

/// "12 B", "3.40 MB".
pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1000).unwrap_or(0) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.2} {}B",
            bytes as f64 / 1000u64.pow(power) as f64,
            &"kMGTPE"[power as usize - 1..][..1]
        ),
    }
}

/// "0.4s", "3m07s", "2h05m".
pub fn elapsed(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{seconds:.1}s"),
        whole @ ..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// At most `length` characters. It is the middle that goes, since a wrapped command has its point
/// at the end.
pub fn clip(text: &str, length: usize) -> String {
    let count = text.chars().count();
    if count <= length {
        return text.into();
    }
    let head = length / 2;
    text.chars()
        .take(head)
        .chain(['…'])
        .chain(text.chars().skip(count - (length - head).saturating_sub(1)))
        .collect()
}
