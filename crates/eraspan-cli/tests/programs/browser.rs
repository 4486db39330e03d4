//! A browser for the tests of logins on Windows, which notes each URL in the file `opened`.
//!
//! A batch file cannot do this under Wine, whose `cmd` drops the percent signs of a URL.

use std::io::Write;

fn main() -> std::io::Result<()> {
    let line = std::env::args().nth(1).unwrap_or_default() + "\n";
    std::fs::File::options().append(true).create(true).open("opened")?.write_all(line.as_bytes())?;
    println!("noise");
    Ok(())
}
