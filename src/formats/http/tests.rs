use std::io::BufReader;

use proptest::prelude::*;

use super::fields::Fields;
use super::*;
use crate::model::Blob;
use crate::model::http::{Field, Headers, Request};

/// What was passed on, the content, and the lengths of the chunks.
fn read(message: &[u8], buffer: usize) -> std::io::Result<(Vec<u8>, Vec<u8>, Vec<u32>)> {
    let mut input = BufReader::with_capacity(buffer, message);
    let head = Head::read_reply(&mut input)?;
    let (mut body, mut wire, mut content) = (Body::new(Framing::of_reply(&head, "GET")?), head.to_bytes(), Vec::new());
    while !body.has_ended {
        body.step(&mut input, &mut wire, &mut content)?;
    }
    Ok((wire, content, body.chunks))
}

fn fields(url: &str, kind: &str, body: &str, ignored: &[&str]) -> Fields {
    let headers = Headers(vec![("Content-Type".into(), kind.into()), ("X-Trace".into(), body.into())]);
    let request = Request { method: "POST".into(), url: url.into(), headers, body: Blob::of(body) };
    Fields::of(&request, Some(body.as_bytes()), &Vec::from_iter(ignored.iter().map(|it| it.to_string())))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn chunks_pass_as_they_came_however_they_arrive(
        chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..6),
        buffer in 1..50usize,
    ) {
        let mut message = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        for chunk in &chunks {
            message.extend([format!("{:X};x=y\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        message.extend(b"0\r\nTrailer: z\r\n\r\n");
        let lengths = chunks.iter().map(|chunk| chunk.len() as u32).collect();
        prop_assert_eq!(read(&[&message[..], b"next"].concat(), buffer).unwrap(), (message, chunks.concat(), lengths));
    }
}

#[test]
fn a_malformed_or_endless_message_is_refused_by_its_cause() {
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (message, cause) in [
        ("SSH-2.0\r\n\r\n".to_owned(), "not HTTP/1"),
        (format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(300_000)), "longer than 256 KiB"),
        (format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(1001)), "more than 1000 headers"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".into(), "not one number"),
        ("HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n".into(), "not one number"),
        (format!("{chunked}zz\r\n"), "no valid length"),
        (format!("{chunked}1\r\nabc\r\n"), "longer than it says"),
        (format!("{chunked}{}", "1".repeat(5000)), "does not end"),
        (format!("{chunked}0\r\n{}", "A: b\r\n".repeat(60_000)), "does not end"),
        (format!("{chunked}5\r\nab"), "end of file"),
    ] {
        let error = read(message.as_bytes(), 64).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn order_spacing_boundaries_and_signatures_do_not_count() {
    let digest = |(url, kind, body)| fields(url, kind, body, &[]).digest();
    let form = "application/x-www-form-urlencoded";
    for (one, other) in [
        (("http://a/?x=1&y=a+b", "", r#"{"a": 1, "b": [2]}"#), ("http://a/?y=a%20b&x=1", "", r#"{"b":[2],"a":1}"#)),
        (("http://a/f?X-Amz-Date=1&Policy=p&Signature=s", "", ""), ("http://a/f?Signature=t&Policy=q", "", "")),
        (("http://a/", form, "a=1&b=2"), ("http://a/", form, "b=2&a=1")),
        (
            ("http://a/", "multipart/x; boundary=AB", "--AB\nv\n--AB--"),
            ("http://a/", "multipart/x; boundary=\"C\"", "--C\nv\n--C--"),
        ),
    ] {
        assert_eq!(digest(one), digest(other), "{one:?}");
    }
    for (one, other) in [
        (("http://a/?x=1&x=2", "", ""), ("http://a/?x=2&x=1", "", "")),
        (("http://a/?se=1", "", ""), ("http://a/?se=2", "", "")),
        (("http://a/?q=%ff", "", ""), ("http://a/?q=%fe", "", "")),
        (("http://a/b/c", "", ""), ("http://a/b%2Fc", "", "")),
        (("http://a/", "", r#"{"a": {"b": 1}}"#), ("http://a/", "", r#"{"a.b": 1}"#)),
        (("http://a/", "", r#"{"a": "1"}"#), ("http://a/", "", r#"{"a": 1}"#)),
        (("http://a/", "", "[1, 2]"), ("http://a/", "", "[2, 1]")),
    ] {
        assert_ne!(digest(one), digest(other), "{one:?}");
    }
}

#[test]
fn a_change_is_named_by_its_path_unless_that_is_ignored() {
    let asking = |id, text, ignored| {
        let body = format!(r#"{{"model": "m-1", "messages": [{{"id": {id}, "identity": "{text}"}}]}}"#);
        fields("http://a/", "", &body, ignored)
    };
    let changes = asking(1, "x", &["messages.id"]).changes(&asking(2, "y", &["messages.id"]));
    assert_eq!(Vec::from_iter(changes.into_iter().map(|it| it.field)), [Field::Member("messages[0].identity".into())]);
    assert_eq!(asking(1, "x", &[]).model().unwrap(), "m-1");
    assert_eq!(fields("http://a/v1/models/g-2:generate", "", "", &[]).model().unwrap(), "g-2");
}
