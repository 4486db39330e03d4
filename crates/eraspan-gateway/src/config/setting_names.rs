//! What the library's options are called in a config and on the command line.

/// Each phrase of the library's messages, with the one that takes its place. The longer of two that overlap is first.
const NAMES: &[(&str, &str)] = &[
    ("the second as `OAuth::issuer`", r#"the second as --issuer, or as "issuer" under "oauth""#),
    (
        "`OAuth::issuer` with `OAuth::allow_unlisted_issuer`",
        r#"--authorization-server or "authorizationServer" under "oauth""#,
    ),
    (
        "set `OAuth::allow_unlisted_issuer`",
        r#"give it as --authorization-server, or as "authorizationServer" under "oauth""#,
    ),
    (
        "set `OAuth::skip_issuer_metadata_validation`",
        r#"pass --skip-issuer-metadata-validation, or set "skipIssuerMetadataValidation" under "oauth""#,
    ),
    ("set `OAuth::assume_pkce`", r#"pass --assume-pkce, or set "assumePkce" under "oauth""#),
    ("`authorize_params`", r#"--authorize-param or "authorizeParams""#),
    ("`use_id_token`", r#"--use-id-token or "useIdToken""#),
    ("`OAuth::allow_http`", r#"--allow-http or "allowHttp" under "oauth""#),
    ("set `allow_http`", "pass --allow-http"),
    ("`OAuth::grant` to `ClientCredentials`", r#""grant": "client_credentials" under "oauth""#),
    ("`OAuth::issuer`", r#""issuer" under "oauth""#),
    ("`OAuth::client_id`", r#""clientId" under "oauth""#),
    ("`OAuth::resource`", r#""resource" under "oauth""#),
    ("`OAuth::token_url`", r#""tokenUrl" under "oauth""#),
    ("`OAuth::metadata_url`", r#""authServerMetadataUrl" under "oauth""#),
    ("`issuer`", r#""issuer""#),
    ("`metadata_url`", r#""authServerMetadataUrl""#),
    ("`authorization_url`", r#""authorizationUrl""#),
    ("`token_url`", r#""tokenUrl""#),
    ("`redirect_uri`", r#""redirectUri""#),
    ("`client_metadata_url`", r#""clientMetadataUrl""#),
    ("`client_id`", r#""clientId""#),
    ("`client_secret`", r#""clientSecret""#),
    ("`private_key`", r#""privateKeyFile""#),
    ("with `add_header`", r#"with --header, or in its "headers""#),
    ("what `add_header` was given", r#"its --header or "headers""#),
    (
        "give each HTTP client an `exclusive` upstream",
        r#"have each HTTP client send its own name in an Eraspan-Client header, with this server at "isolation": "auto" (the default)"#,
    ),
    ("give each client an `exclusive` upstream", r#"set "isolation": "auto" for this server"#),
    ("`concurrency`", r#""concurrency""#),
    ("`protocol` to `Era::Legacy`", r#""protocol": "legacy""#),
    ("`protocol` to `Auto`", r#""protocol" to "auto""#),
    ("`Protocol::Auto`", r#""protocol": "auto""#),
    ("`strict_fallback`", r#""fallback": "strict""#),
    ("with `Command::env`, or set `inherit_env`", r#"under "env", or set "inheritEnv": true"#),
    ("`allowed_hosts`", r#""allowedHosts""#),
    ("`allowed_origins`", r#""allowedOrigins""#),
    ("`call_timeout`", "callTimeout"),
    ("`input_timeout`", "inputTimeout"),
    ("`probe_timeout`", "probeTimeout"),
    ("`startup_timeout`", "startupTimeout"),
    ("`idle_timeout`", "idleTimeout"),
    ("`max_buffered_bytes`", "maxBufferedBytes"),
    ("`max_children`", "maxChildren"),
    ("`max_connections`", "maxConnections"),
    ("`max_message_bytes`", "maxMessageBytes"),
    ("`max_sessions`", "maxSessions"),
];

/// Makes every message in this process name settings as its user writes them.
pub fn use_setting_names() {
    eraspan_core::settings::rename(NAMES);
}
