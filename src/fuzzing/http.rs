//! An HTTP request, and the reply that follows it.

use std::io;

use crate::formats::http::fields::{Fields, distance};
use crate::formats::http::{Body, Framing, Head, coding, is_request_line};
use crate::model::Blob;
use crate::model::http::Request;
use crate::privacy::Secrets;

pub fn exchange(mut input: &[u8]) -> bool {
    is_request_line(input);
    read(&mut input).is_ok()
}

fn read(input: &mut &[u8]) -> io::Result<()> {
    let head = Head::read_request(Vec::new(), input)?;
    let content = body(Framing::of_request(&head)?, input)?;
    let request =
        Request { method: head.method(), url: head.target(), headers: head.headers.clone(), body: Blob::of(&content) };
    let masker = Secrets::default().request_masker(&[]).unwrap();
    let decoded = coding::read_up_to(1 << 20, &content[..], &head.headers).map(|content| masker.body(content));
    let fields = Fields::of(&masker.head(&request), decoded.as_deref(), &["a.b".into()]);
    drop((fields.digest(), fields.model(), distance(&fields.changes(&Fields::default())), request.host()));

    let reply = Head::read_reply(input)?;
    assert_eq!(Head::read_reply(&mut &reply.to_bytes()[..])?.status(), reply.status());
    body(Framing::of_reply(&reply, &request.method)?, input).map(drop)
}

/// What is passed on is what came.
fn body(framing: Framing, input: &mut &[u8]) -> io::Result<Vec<u8>> {
    let (whole, mut body, mut wire, mut content) = (*input, Body::new(framing), Vec::new(), Vec::new());
    while !body.has_ended {
        body.step(input, &mut wire, &mut content)?;
    }
    assert_eq!(wire, whole[..whole.len() - input.len()]);
    Ok(content)
}
