use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::budget::{LARGEST, Reservation};
use super::coding::decode;
use super::filter::{Filter, Format, Gunzip};
use super::websocket::Messages;
use crate::secrets::{Length, Replacer};
use crate::wire::body::Transform;

fn replacer() -> Arc<Replacer> {
    Arc::new(Replacer::new(&[(b"s3cr3t/value".into(), b"STANDINVALUE".into())]).unwrap())
}

fn encode(plain: &[u8], coding: &str) -> Vec<u8> {
    let (mut output, fast) = (Vec::new(), Compression::fast());
    match coding {
        "gzip" => GzEncoder::new(&mut output, fast).write_all(plain).unwrap(),
        "deflate" => ZlibEncoder::new(&mut output, fast)
            .write_all(plain)
            .unwrap(),
        "raw" => DeflateEncoder::new(&mut output, fast)
            .write_all(plain)
            .unwrap(),
        "zstd" => output = compress_to_vec(plain, CompressionLevel::Fastest),
        // One uncompressed block of Brotli, and the empty last one.
        _ => {
            let header = (plain.len() as u32 - 1) << 4 | 1 << 20;
            output = [&header.to_le_bytes()[..3], plain, &[3]].concat();
        }
    }
    output
}

#[test]
fn each_coding_is_read_to_its_end() {
    for coding in ["gzip", "deflate", "raw", "zstd", "br"] {
        let (body, name) = (encode(b"text", coding), [coding.replace("raw", "deflate")]);
        assert_eq!(decode(&body, &name).unwrap(), b"text", "{coding}");
        assert!(decode(&body[..body.len() - 2], &name).is_err(), "{coding}");
        // What follows the end is read too, or the body is refused.
        let twice = decode(&body.repeat(2), &name);
        assert!(
            twice.ok().is_none_or(|plain| plain == b"texttext"),
            "{coding}"
        );
        assert!(
            decode(&[&body[..], b"s3cr3t/value"].concat(), &name).is_err(),
            "{coding}"
        );
    }
    let nested = encode(&encode(b"text", "zstd"), "gzip");
    assert_eq!(
        decode(&nested, &["zstd".into(), "gzip".into()]).unwrap(),
        b"text"
    );
}

#[test]
fn a_bomb_is_refused() {
    // One frame of zstd, whose blocks each repeat a byte 128 K times.
    let blocks = [2, 0, 16, b'a'].repeat((LARGEST >> 17) + 1);
    let bomb = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &blocks, &[1, 0, 0]].concat();
    let error = decode(&bomb, &["zstd".into()]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge);
}

#[test]
fn all_that_is_held_shares_one_limit() {
    let mut shares = [(); 4].map(|()| Reservation::default());
    let fitting = shares
        .iter_mut()
        .filter_map(|it| it.resize(LARGEST * 7 / 8).ok());
    assert_eq!(fitting.count(), 3);
    shares[0] = Reservation::default();
    assert!(shares[3].resize(LARGEST * 7 / 8).is_ok());
}

#[test]
fn a_grpc_message_keeps_its_length_and_is_not_held_back() {
    let mut filter = Filter::new(replacer(), Format::Grpc, Length::MayChange);
    let output = filter
        .push(b"\0\0\0\0\x10s3cr3t\\/value s3"[..].into())
        .unwrap();
    assert_eq!(&output[..], b"\0\0\0\0\x10STANDINVALUEx s3");
    assert!(filter.push(b"\x01\0\0\0\x01z"[..].into()).is_err());
}

#[test]
fn frames_that_cannot_be_read_end_the_socket() {
    let huge = b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff";
    for frames in [&b"\xc1\x01a"[..], b"\x80\x01a", b"\x01\x01a\x81\x01b", huge] {
        let mut messages = Messages::default();
        messages.room().extend(frames);
        assert!(messages.take(None).is_err(), "{frames:?}");
    }
}

/// A client's frame, with a key that changes each byte.
fn frame(flags: u8, content: &[u8]) -> Vec<u8> {
    let head = match content.len() {
        length @ ..126 => vec![flags, 0x80 | length as u8],
        length => [[flags, 0xfe], (length as u16).to_be_bytes()].concat(),
    };
    let content = content.iter().map(|byte| byte ^ 7);
    head.into_iter().chain([7; 4]).chain(content).collect()
}

proptest! {
    #![proptest_config(crate::text::seeded(100))]

    #[test]
    fn a_message_is_masked_in_any_frames(noise in "[a-z ]{0,150}", cut in 0..170usize, size in 1..50usize) {
        let text = format!("{noise}s3cr3t\\/value!");
        let (first, rest) = text.as_bytes().split_at(cut.min(text.len()));
        let input = [frame(0x01, first), frame(0x89, b"ping"), frame(0x80, rest)].concat();
        let (replacer, mut messages, mut output) = (replacer(), Messages::default(), Vec::new());
        for piece in input.chunks(size) {
            messages.room().extend(piece);
            output.extend(messages.take(Some(&replacer)).unwrap());
        }
        let masked = format!("{noise}STANDINVALUE!");
        prop_assert_eq!(output, [frame(0x89, b"ping"), frame(0x81, masked.as_bytes())].concat());
    }

    #[test]
    fn a_compressed_reply_is_filtered_in_any_pieces(noise in "[a-z ]{0,150}", size in 1..50usize) {
        let body = [encode(format!("{noise}s3cr").as_bytes(), "gzip"), encode(b"3t/value", "gzip")].concat();
        let mut gunzip = Gunzip::new(Filter::new(replacer(), Format::Text, Length::MayChange));
        let mut output = Vec::new();
        for piece in body.chunks(size) {
            output.extend(gunzip.push(piece.to_vec().into()).unwrap());
        }
        output.extend(gunzip.finish().unwrap());
        prop_assert_eq!(output, format!("{noise}STANDINVALUE").into_bytes());
    }
}
