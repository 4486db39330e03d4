use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::offered::list;
use crate::support::Sandbox;

/// An https server that answers 503 to everything, and its certificate.
fn site() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder =
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            if stream.read(&mut [0]).is_ok() {
                _ = stream.write_all(b"HTTP/1.1 503 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
                _ = stream.read_to_end(&mut Vec::new());
            }
        }
    });
    (url, made.cert.pem())
}

#[test]
fn node_extra_ca_certs_adds_roots() {
    let (sandbox, (url, certificate)) = (Sandbox::new(), site());
    sandbox.write("ours.pem", certificate);
    let run = |file| list(sandbox.command(&[&url]).env("NODE_EXTRA_CA_CERTS", file));
    let (trusting, stale) = (run("ours.pem"), run("missing.pem"));
    assert!(trusting.stdout.contains("HTTP 503"), "{trusting:?}");
    assert!(!stale.stdout.contains("HTTP 503") && stale.stderr.contains("missing.pem"), "{stale:?}");
}
