//! The heads of requests and responses (RFC 9112).

use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri, Version};

use super::framing::Framing;
use super::{malformed, number};
use crate::workaround::Workaround;

pub(super) const MAX_HEAD_BYTES: usize = 400 << 10;
const MAX_HEADERS: usize = 100;
const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
/// Node's and uvicorn's idle time, which is the least that clients expect.
const USUAL_IDLE_SECONDS: u64 = 5;

/// The types of the parts admit no line break, so none of them can add a line.
pub(super) fn write<'h>(
    method: &Method,
    uri: &Uri,
    to_proxy: bool,
    headers: impl Iterator<Item = (&'h HeaderName, &'h HeaderValue)>,
    body_bytes: usize,
) -> Bytes {
    let mut out = Vec::with_capacity(512);
    let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
    put(&[method.as_str().as_bytes(), b" "]);
    if to_proxy && let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) {
        put(&[scheme.as_bytes(), b"://", authority.as_str().as_bytes()]);
    }
    put(&[uri.path().as_bytes()]);
    uri.query().into_iter().for_each(|query| put(&[b"?", query.as_bytes()]));
    put(&[b" HTTP/1.1\r\n"]);
    for (name, value) in headers.filter(|(name, _)| *name != CONTENT_LENGTH && *name != TRANSFER_ENCODING) {
        put(&[name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
    }
    if body_bytes > 0 || method == Method::POST {
        put(&[b"content-length: ", itoa::Buffer::new().format(body_bytes).as_bytes(), b"\r\n"]);
    }
    put(&[b"\r\n"]);
    out.into()
}

pub(super) struct Head {
    pub response: Response<Framing>,
    pub keeps_alive: bool,
    pub idle_limit: Option<Duration>,
}

/// Reads the head of one request's response, and passes over informational ones.
pub(super) struct Reader {
    is_head_only: bool,
    /// How much of the input is known to hold no whole head.
    seen: usize,
}

impl Reader {
    pub fn new(is_head_only: bool) -> Reader {
        Reader { is_head_only, seen: 0 }
    }

    pub fn read(&mut self, input: &mut BytesMut) -> io::Result<Option<Head>> {
        // Parsing again for every piece of a head that trickles in would take quadratic time.
        while self.seen == 0 && !input.is_empty() || has_blank_line(&input[self.seen.saturating_sub(2)..]) {
            let Some((length, response)) = parse(input)? else { break };
            input.advance(length);
            self.seen = 0;
            if !response.status().is_informational() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
                return self.complete(response).map(Some);
            }
        }
        self.seen = input.len();
        if self.seen > MAX_HEAD_BYTES {
            return Err(malformed(format_args!("its head is longer than {MAX_HEAD_BYTES} bytes")));
        }
        Ok(None)
    }

    fn complete(&self, mut response: Response<()>) -> io::Result<Head> {
        let decimal = |digits| number(digits, 10);
        let (headers, status) = (response.headers(), response.status().as_u16());
        let is_old = response.version() == Version::HTTP_10;
        let (coding, mut lengths) =
            (words(headers, TRANSFER_ENCODING).last(), words(headers, CONTENT_LENGTH).peekable());
        let is_ambiguous = coding.is_some() && lengths.peek().is_some();
        let framing = match (coding, lengths.next().map(decimal)) {
            _ if self.is_head_only || matches!(status, 101 | 204 | 304) => Framing::Ended,
            (Some(_), _) if is_old => return Err(malformed("HTTP/1.0 has no Transfer-Encoding")),
            (Some(coding), _) if coding.eq_ignore_ascii_case(b"chunked") => Framing::ChunkSize,
            (Some(_), _) | (None, None) => Framing::UntilClose,
            (None, Some(Some(length))) if lengths.all(|other| decimal(other) == Some(length)) => {
                Framing::of_length(length)
            }
            (None, Some(_)) => return Err(malformed("its Content-Length is not one number")),
        };
        drop(lengths);
        let says = |option: &[u8]| words(headers, CONNECTION).any(|word| word.eq_ignore_ascii_case(option));
        let is_last = status == 101 || is_ambiguous || framing == Framing::UntilClose || says(b"close");
        let keeps_alive = !is_last && (!is_old || says(b"keep-alive"));
        let idle_seconds = words(headers, KEEP_ALIVE).find_map(|word| {
            let (name, seconds) = word.split_at_checked(b"timeout=".len())?;
            if name.eq_ignore_ascii_case(b"timeout=") { decimal(seconds) } else { None }
        });
        if idle_seconds.is_some_and(|seconds| seconds < USUAL_IDLE_SECONDS) {
            note(&mut response, Workaround::ShortKeepAlive);
        }
        // A request takes time to arrive, and one that crosses the close cannot be sent again.
        let idle_limit =
            idle_seconds.map(Duration::from_secs).map(|idle| idle - (idle / 2).min(Duration::from_secs(1)));
        if is_ambiguous {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        Ok(Head { keeps_alive, idle_limit, response: response.map(|()| framing) })
    }
}

/// A response carries what had to be worked around in it as an extension.
fn note(response: &mut Response<()>, fault: Workaround) {
    response.extensions_mut().get_or_insert_default::<Vec<Workaround>>().push(fault);
}

fn has_blank_line(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| pair == b"\n\r" || pair == b"\n\n")
}

fn parse(input: &[u8]) -> io::Result<Option<(usize, Response<()>)>> {
    let (mut parsed, mut room) = (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
    let status = httparse::ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, input, &mut room);
    let httparse::Status::Complete(length) = status.map_err(malformed)? else { return Ok(None) };
    let mut response = Response::new(());
    *response.status_mut() = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(malformed)?;
    *response.version_mut() = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    *response.headers_mut() = HeaderMap::with_capacity(parsed.headers.len());
    for header in parsed.headers {
        let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(malformed)?;
        let value = if header.value.contains(&b'\n') {
            note(&mut response, Workaround::FoldedHeader);
            let lines: Vec<&[u8]> =
                header.value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect();
            HeaderValue::from_bytes(&lines.join(&b' '))
        } else {
            HeaderValue::from_bytes(header.value)
        };
        response.headers_mut().append(name, value.map_err(malformed)?);
    }
    Ok(Some((length, response)))
}

/// The items of a header that is a list.
fn words(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers.get_all(name).into_iter().flat_map(items)
}

pub(super) fn items(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}
