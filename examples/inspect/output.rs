//! Writes to standard output, where `println!` would panic on a closed pipe.

use std::io::Write;

use kube_cache::Object;

use crate::exit::Exit;

pub fn line(text: impl AsRef<[u8]>) -> Result<(), Exit> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(&[text.as_ref(), b"\n"].concat())?;
    Ok(stdout.flush()?)
}

/// An object as one line of JSON.
pub fn json<K>(object: &Object<K>) -> kube_cache::Result<Vec<u8>> {
    let mut json = object.json()?;
    // In JSON a raw line break can only be white space.
    json.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    Ok(json)
}
