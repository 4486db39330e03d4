use eraspan_proto::RpcError;
use eraspan_proto::detect::{Verdict, error_for, judge};

use crate::object;

fn unsupported(supported: &str) -> Verdict {
    judge(Err(RpcError::new(-32022, "no").with_data(object(&format!(r#"{{"supported":{supported}}}"#)))))
}

#[test]
fn version_lists_decide_the_era() {
    assert!(matches!(
        judge(Ok(object(r#"{"supportedVersions":["2099-01-01","2026-07-28"]}"#))),
        Verdict::Modern(_)
    ));
    assert!(matches!(unsupported(r#"["2026-07-28"]"#), Verdict::ProbeAgain));
    assert!(matches!(unsupported(r#"["2099-01-01","2025-06-18"]"#), Verdict::Legacy { .. }));
    assert!(matches!(judge(Ok(object("{}"))), Verdict::Legacy { named } if named.is_empty()));
    assert!(
        matches!(unsupported(r#"["2099-01-01"]"#), Verdict::Unusable(why) if why.contains("2099") && why.contains("2024"))
    );
}

#[test]
fn only_modern_codes_rule_out_a_handshake() {
    for code in [0, -32600, -32601, -32602] {
        assert!(matches!(judge(Err(RpcError::new(code, "no"))), Verdict::Refused(_)));
    }
    for code in [-32020, -32021] {
        assert!(matches!(judge(Err(RpcError::new(code, "no"))), Verdict::Unusable(_)));
    }
    assert!(matches!(judge(Ok(object(r#"{"resultType":"input_required"}"#))), Verdict::Unusable(_)));
}

#[test]
fn an_http_error_counts_only_when_it_is_exactly_ours() {
    let body = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"no"}}"#;
    let counts =
        |content_type: &str, body: String| error_for(1, content_type.as_bytes(), &body.into()).is_some();
    assert!(counts("Application/JSON; charset=utf-8", body.into()));
    assert!(!counts("text/plain", body.into()));
    for (from, to) in [(":1,", r#":"1","#), (":1,", ":null,"), ("2.0", "1.0"), ("no", &"x".repeat(70_000))] {
        assert!(!counts("application/json", body.replace(from, to)), "{to:.20}");
    }
}
