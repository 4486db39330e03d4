use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use super::*;

const IDLE: Duration = Duration::from_secs(4);
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";

type Seen = Option<(u16, http::HeaderMap, Option<Bytes>)>;

fn post(body: impl Into<Bytes>) -> Request {
    Request::new(&Method::POST, &Uri::from_static("/"), false, std::iter::empty(), body.into().into())
}

async fn read_head(server: &mut DuplexStream) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(server.read_u8().await.unwrap());
    }
}

/// A server that gives `response` in pieces of `piece` bytes, and closes.
fn serve(response: &[u8], piece: usize) -> DuplexStream {
    let ((client, mut server), response) = (duplex(piece), response.to_vec());
    tokio::spawn(async move {
        read_head(&mut server).await;
        _ = server.write_all(&response).await;
    });
    client
}

async fn see(response: Option<Response<impl hyper::body::Body<Data = Bytes>>>) -> Seen {
    let (head, body) = response?.into_parts();
    Some((head.status.as_u16(), head.headers, body.collect().await.ok().map(|body| body.to_bytes())))
}

async fn through_hyper(stream: DuplexStream) -> Seen {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(driver);
    see(sender.send_request(http::Request::new(Empty::<Bytes>::new())).await.ok()).await
}

/// Responses of every framing, of which some are not valid.
fn responses() -> impl Strategy<Value = String> {
    let start =
        select(&["HTTP/1.1 200 OK", "HTTP/1.1 404", "HTTP/1.0 200 OK", "HTTP/1.1 204 None", "SSH-2.0"][..]);
    let earlier = select(&["", "", "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Hints\nlink: x\n\n"][..]);
    let chunk = (
        "[a-z0\r\n]{1,40}",
        select(&["", "", "", "", "", " ", ";a=b", "g"][..]),
        select(&["\r\n"; 8][..]),
        0..20,
    );
    let chunks = prop::collection::vec(chunk, 0..4).prop_map(|chunks| {
        let frame = |(data, extension, end, luck): (String, _, _, _)| {
            format!("{:X}{extension}{end}{data}{}", data.len(), if luck == 0 { "\n" } else { end })
        };
        chunks.into_iter().map(frame).collect::<String>()
    });
    let framing = select(
        &[
            "",
            "Content-Length: @\r\n",
            "content-length: @, @\r\ncontent-length: @\r\n",
            "content-length: @\r\ncontent-length: 1\r\n",
            "content-length: +@\r\n",
            "content-length: 3\r\n",
            "content-length: 99999999999999999999\r\n",
            "Transfer-Encoding: chunked\r\n",
            "transfer-encoding: gzip, Chunked\r\ncontent-length: 1\r\n",
            "transfer-encoding: chunked, gzip\r\n",
        ][..],
    );
    let ending = select(&["0\r\n\r\n", "00;a\r\nb: c\r\n\r\n", "0\r\n\r\nmore", "fffffffffffffffff\r\n"][..]);
    (earlier, start, "(x-[a-c]: [a-z ]{0,5}\r\n){0,3}", framing, chunks, ending).prop_map(
        |(earlier, start, headers, framing, chunks, ending)| {
            let framing = framing.replace('@', &(chunks.len() + ending.len()).to_string());
            format!("{earlier}{start}\r\n{headers}{framing}\r\n{chunks}{ending}")
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2_000))]

    #[test]
    fn a_response_reads_as_in_hyper_however_it_is_cut(
        response in responses(),
        end in prop::option::weighted(0.2, any::<Index>()),
        piece in prop_oneof![1..8_usize, 8..400_usize],
        is_whole: bool,
    ) {
        let response = &response.as_bytes()[..end.map_or(response.len(), |end| end.index(response.len()))];
        let (ours, hypers) = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let ours = Pool::new(IDLE).send(Connection::new(serve(response, piece)), post("")).await.ok();
            let ours = ours.map(|response| response.map(|body| if is_whole { body.whole() } else { body }));
            (see(ours).await, through_hyper(serve(response, piece)).await)
        });
        prop_assert_eq!(ours, hypers);
    }
}

/// A pool after one exchange, and the server's end of its connection.
async fn after(response: &str) -> (Arc<Pool>, DuplexStream) {
    let (pool, (client, mut server)) = (Pool::new(IDLE), duplex(1 << 10));
    server.write_all(response.as_bytes()).await.unwrap();
    let mut body = pool.send(Connection::new(client), post("")).await.unwrap().into_body();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "hi");
    read_head(&mut server).await;
    (pool, server)
}

#[tokio::test]
async fn a_connection_is_used_again_only_after_a_response_that_clearly_ended() {
    for (response, is_kept) in [
        (OK, true),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", true),
        ("HTTP/1.0 200 OK\r\nconnection: Keep-Alive\r\ncontent-length: 2\r\n\r\nhi", true),
        ("HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nhi", false),
        ("HTTP/1.1 200 OK\r\nconnection: x, close\r\ncontent-length: 2\r\n\r\nhi", false),
        ("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi and more", false),
        ("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nhi", false),
        (
            "HTTP/1.1 200 OK\r\ncontent-length: 2\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
            false,
        ),
        ("HTTP/1.1 200 OK\r\n\r\nhi", false),
    ] {
        let (pool, _server) = after(response).await;
        assert_eq!(pool.take().is_some(), is_kept, "{response}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_given_up_when_it_closes_speaks_or_expires() {
    let (pool, server) = after(OK).await;
    drop(server);
    assert!(pool.take().is_none());

    let (pool, mut server) = after(OK).await;
    server.write_all(b"HTTP/1.1 408 Request Timeout\r\n\r\n").await.unwrap();
    assert!(pool.take().is_none());

    let ((_pool, mut server), began) = (after(OK).await, Instant::now());
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(began.elapsed().as_secs(), IDLE.as_secs());
}

#[tokio::test]
async fn a_response_may_begin_or_end_before_its_request_is_sent() {
    let (pool, large) = (Pool::new(IDLE), Bytes::from(vec![b'x'; 100_000]));
    let refused = Connection::new(serve(b"HTTP/1.1 413 Too Large\r\n\r\n", 64));
    assert_eq!(pool.send(refused, post(large.clone())).await.unwrap().status(), 413);

    let (client, mut server) = duplex(64);
    tokio::spawn(async move {
        read_head(&mut server).await;
        server.write_all(OK.trim_end_matches("hi").as_bytes()).await.unwrap();
        server.read_exact(&mut vec![0; 100_000]).await.unwrap();
        server.write_all(b"hi").await.unwrap();
    });
    let body = pool.send(Connection::new(client), post(large)).await.unwrap().into_body();
    assert_eq!(body.collect().await.unwrap().to_bytes(), "hi");
}

#[tokio::test]
async fn a_message_that_is_accepted_early_is_still_sent_whole() {
    let (client, mut server) = duplex(64);
    let received = tokio::spawn(async move {
        read_head(&mut server).await;
        server.write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        server.read_exact(&mut vec![0; 100_000]).await
    });
    drop(Pool::new(IDLE).send(Connection::new(client), post(vec![b'x'; 100_000])).await.unwrap());
    assert_eq!(received.await.unwrap().unwrap(), 100_000);
}

#[tokio::test]
async fn a_connection_is_not_used_again_after_a_request_to_close_it() {
    let (pool, (client, mut server), close) =
        (Pool::new(IDLE), duplex(1 << 10), HeaderValue::from_static("Close"));
    server.write_all(OK.as_bytes()).await.unwrap();
    let headers = http::HeaderMap::from_iter([(CONNECTION, close)]);
    let request =
        Request::new(&Method::GET, &Uri::from_static("/"), false, headers.iter(), Pieces::default());
    pool.send(Connection::new(client), request).await.unwrap().into_body().collect().await.unwrap();
    assert!(pool.take().is_none());
}

#[tokio::test]
async fn no_closed_connection_passes_for_live_however_many_there_are() {
    let pool = Pool::new(IDLE);
    (0..300).for_each(|_| pool.put(Connection::new(duplex(1).0)));
    assert!(pool.take().is_none());
}

#[tokio::test]
async fn a_head_without_end_is_refused() {
    let endless = format!("HTTP/1.1 200 OK\r\nx: {}", "y".repeat(2 * head::MAX_HEAD_BYTES));
    let error =
        Pool::new(IDLE).send(Connection::new(serve(endless.as_bytes(), 4096)), post("")).await.unwrap_err();
    assert!(error.to_string().contains("its head is longer than"), "{error}");
}

#[test]
fn a_request_states_its_own_length_and_tells_a_proxy_the_whole_uri() {
    let headers = [("content-length", "9"), ("transfer-encoding", "chunked"), ("host", "example.test")]
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    let head = |method, to_proxy, body: &'static str| {
        let (uri, headers) = (
            Uri::from_static("http://example.test/mcp?a"),
            headers.iter().map(|(name, value)| (name, value)),
        );
        Request::new(&method, &uri, to_proxy, headers, Bytes::from(body).into()).head
    };
    assert_eq!(
        head(Method::POST, false, "{}"),
        "POST /mcp?a HTTP/1.1\r\nhost: example.test\r\ncontent-length: 2\r\n\r\n"
    );
    assert_eq!(
        head(Method::GET, true, ""),
        "GET http://example.test/mcp?a HTTP/1.1\r\nhost: example.test\r\n\r\n"
    );
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_not_used_near_the_end_of_its_keep_alive() {
    for (millis, is_used) in [(900, true), (1_100, false)] {
        let (pool, _server) = after(&OK.replace("OK\r\n", "OK\r\nKeep-Alive: max=9, timeout=2\r\n")).await;
        tokio::time::sleep(Duration::from_millis(millis)).await;
        assert_eq!(pool.take().is_some(), is_used);
    }
}

async fn response_to(wire: &[u8], piece: usize) -> Response<Incoming> {
    Pool::new(IDLE).send(Connection::new(serve(wire, piece)), post("")).await.unwrap()
}

#[tokio::test]
async fn a_folded_header_is_joined() {
    let response = response_to(OK.replace("OK\r\n", "OK\r\nx: a;\r\n\t b\r\n").as_bytes(), 7).await;
    assert_eq!(response.headers()["x"], "a; b");
}

#[tokio::test]
async fn gzip_is_decoded_in_small_pieces_and_must_be_whole() {
    let plain = [&b"start"[..], &vec![b' '; 8 << 20]].concat();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, &plain).unwrap();
    let packed = encoder.finish().unwrap();
    let body = async |packed: &[u8], piece| {
        let mut body = response_to(&[b"HTTP/1.1 200 OK\r\n\r\n", packed].concat(), piece).await.into_body();
        body.decode_gzip();
        body
    };
    for piece in [100, 1 << 20] {
        let (mut body, mut decoded) = (body(&packed, piece).await, Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame.unwrap().into_data().unwrap();
            assert!(data.len() < 2 << 20);
            decoded.extend_from_slice(&data);
        }
        assert!(decoded == plain);
    }
    assert!(body(&packed[..packed.len() - 3], 1 << 20).await.collect().await.is_err());
}
