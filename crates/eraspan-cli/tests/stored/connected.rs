//! The record that `connect` keeps of a host's file.

use std::fs;

use crate::fixtures;
use crate::support::{Ran, Sandbox};

fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures::path(&format!("../v2/connected/{name}"))).unwrap()
}

/// Returns the text of the host's file afterwards.
fn disconnect(folder: &str, edit: impl Fn(String) -> String) -> String {
    let sandbox = Sandbox::new();
    let file = sandbox.0.path().join("mcp.json");
    // The record names its file, which is now in the sandbox.
    let record = fixture(&format!("{folder}/record.json"));
    let record = record.replace("/tmp/connect-fixture/me/.cursor/mcp.json", file.to_str().unwrap());
    sandbox.write("home/state/connected/record.json", record);
    sandbox.write("mcp.json", edit(fixture(&format!("{folder}/mcp.jsonc"))));
    let ran = Ran::of(&mut sandbox.command(&["disconnect", "--file", "mcp.json", "--yes"]), "");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    fs::read_to_string(file).unwrap()
}

#[test]
fn a_record_gives_the_hosts_file_back_byte_for_byte() {
    for folder in ["first", "extended"] {
        assert_eq!(disconnect(folder, |text| text), fixture("original.jsonc"), "{folder}");
    }
}

#[test]
fn an_extended_record_also_fits_a_file_that_has_been_edited() {
    let edit = |text: String| text.replace("dark", "light");
    assert_eq!(disconnect("extended", edit), edit(fixture("original.jsonc")));
}
