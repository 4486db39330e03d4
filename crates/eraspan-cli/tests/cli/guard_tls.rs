use crate::support::{Listening, Ran, Sandbox, eventually};

const SERVE: [&str; 8] =
    ["serve", "--demo", "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem"];

/// Writes a new certificate and its key, and a copy for a client to trust.
fn issue(sandbox: &Sandbox, copy: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("key.pem", made.signing_key.serialize_pem());
    ["cert.pem", copy].iter().for_each(|name| sandbox.write(name, made.cert.pem()));
}

#[test]
fn https_is_served_and_a_renewed_certificate_needs_no_restart() {
    let sandbox = Sandbox::new();
    issue(&sandbox, "first.pem");
    let gateway = Listening::start(&mut sandbox.command(&SERVE));
    let (url, text) = (format!("https://{}/mcp", gateway.address), "x".repeat(500_000));
    let echoes = |trusted| {
        let mut call = sandbox.command(&["call", "modern__echo", "--args", "-", "--url", &url]);
        Ran::of(call.env("NODE_EXTRA_CA_CERTS", trusted), &format!(r#"{{"text": "{text}"}}"#)).stdout.trim()
            == text
    };
    assert!(echoes("first.pem"));
    let plain = gateway.send("GET /healthz", "", "");
    assert!(plain.status == 400 && plain.text.contains("https://"), "{}", plain.text);
    issue(&sandbox, "second.pem");
    eventually("the new certificate", || echoes("second.pem"));
    assert!(!echoes("first.pem"));
}

#[test]
fn files_that_do_not_fit_are_named_and_not_quoted() {
    let sandbox = Sandbox::new();
    let fails_with = |words: &str| {
        let ran = sandbox.run(&SERVE, "");
        assert!(
            ran.code == Some(2) && ran.stderr.contains(words) && !ran.stderr.contains("secret"),
            "{ran:?}"
        );
    };
    fails_with("cannot use cert.pem");
    issue(&sandbox, "copy.pem");
    sandbox.write("key.pem", "-----BEGIN secret");
    fails_with("PEM private key");
    sandbox.write("key.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    fails_with("the key of the first certificate in cert.pem");
}
