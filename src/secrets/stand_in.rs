//! Makes a secret's stand-in: a keyed hash of it, spelled so that programs take it for the same
//! kind of secret. It shows the secret's length, public prefix and kind of alphabet, and no more.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::key::Key;
use super::known;

const DIGITS: &[u8] = b"0123456789";
const LOWER_HEX: &[u8] = b"0123456789abcdef";
const UPPER_HEX: &[u8] = b"0123456789ABCDEF";
const BASE32: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
/// These need no quoting or escaping in any format.
const ALPHANUMERIC: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
/// Below this length a secret may be a password, whose alphabet would help a guesser.
const SHORTEST_GENERATED: usize = 16;

pub fn of(secret: &[u8], key: &Key) -> String {
    if let Some((user, password)) = basic_login(secret) {
        return STANDARD.encode(format!("{user}:{}", of(password.as_bytes(), key)));
    }
    let mut random = Random(blake3::Hasher::new_keyed(key).update(secret).finalize_xof());
    web_token(secret, &mut random).unwrap_or_else(|| token(secret, &mut random))
}

/// The user and the password, if `encoded` is a login as HTTP's Basic scheme writes it.
pub fn basic_login(encoded: &[u8]) -> Option<(String, String)> {
    let login = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    let (user, password) = login.split_once(':')?;
    // Some services take the token as the user, which must then not be kept.
    let is_plain_user = user.len() < SHORTEST_GENERATED || !super::scan::is_mixed(user.as_bytes());
    (is_plain_user && password.len() >= 8 && login.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| (user.to_owned(), password.to_owned()))
}

struct Random(blake3::OutputReader);

impl Random {
    fn pick(&mut self, alphabet: &[u8]) -> char {
        let mut bytes = [0; 2];
        self.0.fill(&mut bytes);
        alphabet[usize::from(u16::from_le_bytes(bytes)) % alphabet.len()].into()
    }

    fn text(&mut self, length: usize) -> String {
        (0..length).map(|_| self.pick(ALPHANUMERIC)).collect()
    }
}

fn token(secret: &[u8], random: &mut Random) -> String {
    let known = known::get();
    let kinds = known
        .kinds
        .iter()
        .filter(|kind| secret.starts_with(kind.as_bytes()));
    let prefix = kinds
        .map(|kind| kind.len())
        .max()
        .or(known.prefix_of(secret));
    let prefix = prefix.filter(|prefix| secret.len() >= prefix + 12);
    let (prefix, body) = secret.split_at(prefix.unwrap_or(0));
    let has_separators = is_uuid(body)
        || known
            .segmented
            .iter()
            .any(|start| start.as_bytes() == prefix);
    let kept: Vec<bool> = (0..body.len())
        .map(|at| is_layout(body, at) || has_separators && b"-_.".contains(&body[at]))
        .collect();
    let hidden = body.iter().zip(&kept).filter(|(_, kept)| !**kept);
    let alphabet = alphabet_of(&Vec::from_iter(hidden.map(|(byte, _)| *byte)));

    let mut stand_in = String::from_utf8_lossy(prefix).into_owned();
    for (at, &byte) in body.iter().enumerate() {
        stand_in.push(match body.get(at + 1) {
            _ if kept[at] => byte.into(),
            // Strict decoders want the unused bits before base64's padding to be zero.
            Some(b'=') if kept[at + 1] => random.pick(b"AQgw"),
            _ => random.pick(alphabet),
        });
    }
    stand_in
}

/// Whether the byte is a line end, also one written as `\n` in a long key, or base64's padding.
fn is_layout(body: &[u8], at: usize) -> bool {
    let is_long = body.len() > 64;
    match &body[at..] {
        [b'\n' | b'\r', ..] => true,
        [b'\\', b'n' | b'r', ..] => is_long,
        [b'n' | b'r', ..] => is_long && body[..at].ends_with(b"\\"),
        b"=" | b"==" => body.len() >= SHORTEST_GENERATED,
        _ => false,
    }
}

fn is_uuid(body: &[u8]) -> bool {
    let lengths = body.split(|&byte| byte == b'-').map(<[u8]>::len);
    lengths.eq([8, 4, 4, 4, 12])
}

fn alphabet_of(body: &[u8]) -> &'static [u8] {
    [DIGITS, LOWER_HEX, UPPER_HEX, BASE32]
        .into_iter()
        .filter(|_| body.len() >= SHORTEST_GENERATED)
        .find(|alphabet| body.iter().all(|byte| alphabet.contains(byte)))
        .unwrap_or(ALPHANUMERIC)
}

/// A JSON Web Token with parts of the same lengths, which parses and does not expire.
fn web_token(secret: &[u8], random: &mut Random) -> Option<String> {
    let parts: Vec<_> = secret.split(|&byte| byte == b'.').collect();
    let [header, claims, signature] = parts[..] else {
        return None;
    };
    let header = object(header, &[r#""alg":"HS256""#, r#""typ":"JWT""#], random)?;
    let claims = object(claims, &[r#""exp":4102444800"#], random)?;
    let mut signature = random.text(signature.len());
    if signature.pop().is_some() {
        signature.push('A');
    }
    Some(format!("{header}.{claims}.{signature}"))
}

/// An encoded JSON object as long as `original`, with those `fields` that fit.
fn object(original: &[u8], fields: &[&str], random: &mut Random) -> Option<String> {
    const FILLER: &str = r#""jti":"""#;
    let decoded = URL_SAFE_NO_PAD.decode(original).ok()?;
    let mut room = decoded.strip_prefix(b"{")?.len();
    let mut members = Vec::new();
    // Each member takes one more byte, for the comma or the brace after it.
    for field in fields {
        if let Some(rest) = room.checked_sub(field.len() + 1) {
            members.push(field.to_string());
            room = rest;
        }
    }
    if let Some(rest) = room.checked_sub(FILLER.len() + 1) {
        members.push(format!(r#""jti":"{}""#, random.text(rest)));
    }
    let width = decoded.len().checked_sub(2)?;
    Some(URL_SAFE_NO_PAD.encode(format!("{{{:width$}}}", members.join(","))))
}
