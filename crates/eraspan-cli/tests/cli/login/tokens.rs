use super::hosted::page;
use super::*;

fn make_due(user: &User) {
    let mut record: Value = serde_json::from_slice(&std::fs::read(user.record()).unwrap()).unwrap();
    record["tokens"]["renew_at"] = 1.into();
    std::fs::write(user.record(), record.to_string()).unwrap();
}

#[test]
fn processes_that_hold_one_expired_token_refresh_it_once() {
    for is_known_to_be_due in [true, false] {
        let user = User::logged_in();
        user.hosted.state().access.clear();
        user.hosted.state().refresh_delay = Duration::from_millis(500);
        if is_known_to_be_due {
            make_due(&user);
        }
        std::thread::scope(|scope| {
            let calls = [(); 4].map(|()| scope.spawn(|| user.run(&["call", "docs__read"])));
            calls.into_iter().for_each(|call| assert_ends(&call.join().unwrap(), 0, "done"));
        });
        assert_eq!(user.hosted.grants(), ["authorization_code", "refresh_token"]);
        assert_eq!(user.hosted.state().ran.len(), 4);
    }
}

#[test]
fn an_issuer_that_is_down_costs_no_login_and_a_spent_grant_does() {
    let user = User::logged_in();
    make_due(&user);
    user.hosted.state().pages.insert("/token", page(503, "", json!({"error": "invalid_grant"})));
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
    user.hosted.state().access.clear();
    assert_ends(&user.run(&["call", "docs__read"]), 4, "try again later");
    user.hosted.state().pages.clear();
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");

    user.hosted.state().access.clear();
    user.hosted.state().refresh.clear();
    let before = user.hosted.grants().len();
    (0..2).for_each(|_| assert_ends(&user.run(&["call", "docs__read"]), 3, "eraspan login docs"));
    assert_eq!(user.hosted.grants().len(), before + 1);
}

#[test]
fn a_server_that_refuses_every_token_gets_one_login_and_no_loop() {
    let user = User::new();
    user.hosted.state().refuses_all = true;
    let ran = user.agreeing(|| crate::offered::list(&mut user.command(&[&user.hosted.url()])));
    assert!(ran.response(1).to_string().contains("refuses the token"), "{ran:?}");
    assert_eq!(user.hosted.grants(), ["authorization_code"]);
}

#[test]
fn the_store_is_its_owners_and_what_cannot_be_read_is_never_replaced() {
    let user = User::logged_in();
    let file = user.record();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
    }
    let whole = std::fs::read_to_string(&file).unwrap();
    let newer = whole.replace(r#""version":1"#, r#""version":2"#);
    for (text, words) in [(&*newer, "newer eraspan"), (&whole[..whole.len() - 9], "damaged"), ("", "damaged")]
    {
        std::fs::write(&file, text).unwrap();
        for command in [&["list"][..], &["login", "docs"], &["logout", "docs"]] {
            let ran = user.run(command);
            assert_ends(&ran, 2, words);
            assert!(ran.stderr.contains(&*file.to_string_lossy()), "{ran:?}");
        }
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    }
}

#[test]
fn a_record_of_version_1_keeps_opening() {
    let user = User::logged_in();
    let Hosted { origin, issuer, .. } = &user.hosted;
    user.hosted.state().refresh.insert("old".into(), "read".into());
    let record = json!({
        "version": 1, "issuer": issuer, "resource": origin, "token_url": format!("{issuer}/token"),
        "revocation_url": null, "reach": "loopback", "client": {"id": "c", "secret": null, "method": "none"},
        "scopes": ["read"], "wanted_scopes": [], "tokens": {"access": "a", "refresh": "old", "renew_at": 1},
    });
    std::fs::write(user.record(), record.to_string()).unwrap();
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
}

#[test]
fn a_token_response_is_read_as_issuers_write_it() {
    let user = User::new();
    user.hosted.state().access.insert("odd".into(), "read".into());
    let odd = json!({"access_token": "odd", "expires_in": "3600", "scope": ["read"], "refresh_token": null});
    user.hosted.state().pages.insert("/token", page(200, "", odd));
    user.log_in();
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
    for (body, words) in [
        (json!({"error": "bad_code", "error_description": "\u{1b}[2Jno"}), "bad_code: \\u{1b}[2Jno"),
        (json!({"access_token": "a\r\nb: c"}), "not fit for a header"),
        (json!({"token": "misplaced-token-1"}), "neither a token"),
    ] {
        user.hosted.state().pages.insert("/token", page(200, "", body));
        assert_ends(&user.agreeing(|| user.run(&["login", "docs"])), 3, words);
    }
}
