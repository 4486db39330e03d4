//! Keeps one model's vectors between runs, each under the hash of its text. All of it blocks.
//!
//! The file has [`MAGIC`], the number of dimensions, the records from the least recently used, and a SHA-256 of all
//! that. A record is a key and its vector. Numbers take four bytes, the lowest first.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use eraspan_core::files::folders::create_private;
use eraspan_core::printable;
use sha2::{Digest, Sha256};

use super::Vector;

/// The format's version, which is also in the file's name, so that releases leave each other's files alone.
const VERSION: &str = "v1";
const MAGIC: &[u8] = b"eraspan vectors v1\n";
const MAX_VECTORS: usize = 20_000;
const KEY_BYTES: usize = 16;

type Key = [u8; KEY_BYTES];

pub(super) struct VectorCache {
    file: Option<PathBuf>,
    /// Each vector, with the turn at which it was last used.
    vectors: HashMap<Key, (Vector, usize)>,
    turn: usize,
    has_unsaved: bool,
}

impl VectorCache {
    /// A file that is missing, damaged or of another version counts as empty.
    pub fn open(folder: Option<&Path>, fingerprint: &str) -> VectorCache {
        let file = folder.map(|folder| folder.join(format!("{fingerprint}.{VERSION}")));
        let mut cache = VectorCache { file, vectors: HashMap::new(), turn: MAX_VECTORS, has_unsaved: false };
        cache.add_stored();
        cache
    }

    fn add_stored(&mut self) {
        let stored = self.file.as_ref().and_then(|file| decode(&std::fs::read(file).ok()?));
        for (turn, (key, vector)) in stored.into_iter().flatten().enumerate() {
            self.vectors.entry(key).or_insert((vector, turn));
        }
    }

    pub fn get_or_embed(
        &mut self,
        text: &str,
        embed: impl FnOnce(&str) -> Result<Vector, String>,
    ) -> Result<Vector, String> {
        let digest = Sha256::digest(text);
        let key: Key = std::array::from_fn(|place| digest[place]);
        let vector = match self.vectors.get(&key) {
            Some((vector, _)) => vector.clone(),
            None => {
                self.has_unsaved = true;
                embed(text)?
            }
        };
        self.turn += 1;
        self.vectors.insert(key, (vector.clone(), self.turn));
        Ok(vector)
    }

    /// Writes the most recently used vectors, with those that other processes have saved meanwhile.
    pub fn save(&mut self) {
        if !std::mem::take(&mut self.has_unsaved) {
            return;
        }
        self.add_stored();
        let mut all: Vec<_> = self.vectors.drain().collect();
        all.sort_unstable_by_key(|(_, (_, turn))| *turn);
        all.drain(..all.len().saturating_sub(MAX_VECTORS));
        let records: Vec<(Key, Vector)> =
            all.iter().map(|(key, (vector, _))| (*key, vector.clone())).collect();
        self.vectors.extend(all);
        if let Some(file) = &self.file
            && let Err(error) = replace(file, &encode(&records))
        {
            let file = printable(&file.to_string_lossy());
            tracing::warn!(
                "{file} cannot be written ({error}), so the tools will be embedded again at each start"
            );
            self.file = None;
        }
    }
}

fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    create_private(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(content)?;
    new.persist(file)?;
    Ok(())
}

fn encode(records: &[(Key, Vector)]) -> Vec<u8> {
    let dimensions = records.first().map_or(0, |(_, vector)| vector.len());
    let mut bytes = [MAGIC, &(dimensions as u32).to_le_bytes()].concat();
    for (key, vector) in records {
        bytes.extend(key);
        bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
    }
    let checksum = Sha256::digest(&bytes);
    bytes.extend(checksum);
    bytes
}

fn decode(bytes: &[u8]) -> Option<Vec<(Key, Vector)>> {
    let (content, checksum) = bytes.split_last_chunk::<32>()?;
    let (dimensions, records) = content.strip_prefix(MAGIC)?.split_first_chunk()?;
    if Sha256::digest(content)[..] != checksum[..] {
        return None;
    }
    let record_bytes = (u32::from_le_bytes(*dimensions) as usize).checked_mul(4)?.checked_add(KEY_BYTES)?;
    let record = |bytes: &[u8]| {
        let (key, numbers) = bytes.split_first_chunk()?;
        Some((*key, numbers.as_chunks().0.iter().map(|number| f32::from_le_bytes(*number)).collect()))
    };
    records.chunks_exact(record_bytes).map(record).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_kept(cache: &mut VectorCache, text: &str) -> bool {
        cache.get_or_embed(text, |_| Err("absent".into())).is_ok()
    }

    #[test]
    fn two_processes_keep_each_others_vectors_and_another_model_has_none() {
        let folder = tempfile::tempdir().unwrap();
        let open = |model| VectorCache::open(Some(folder.path()), model);
        for (mut cache, text) in [(open("m"), "one"), (open("m"), "two")] {
            cache.get_or_embed(text, |_| Ok([1.0].into())).unwrap();
            cache.save();
        }
        assert!(is_kept(&mut open("m"), "one") && is_kept(&mut open("m"), "two"));
        assert!(!is_kept(&mut open("other"), "one"));
    }

    #[test]
    fn the_least_recently_used_vectors_go_first() {
        let mut cache = VectorCache::open(None, "m");
        for number in (0..MAX_VECTORS).chain([0, MAX_VECTORS]) {
            cache.get_or_embed(&number.to_string(), |_| Ok([1.0].into())).unwrap();
        }
        cache.save();
        assert!(is_kept(&mut cache, "0") && !is_kept(&mut cache, "1") && is_kept(&mut cache, "2"));
    }

    #[test]
    fn the_first_version_of_the_format_is_read() {
        let content = [&b"eraspan vectors v1\n\x01\0\0\0"[..], &[7; 16], b"\0\0\x80\x3f"].concat();
        let file = [&content[..], &Sha256::digest(&content)[..]].concat();
        assert_eq!(decode(&file), Some(vec![([7; 16], [1.0].into())]));
    }

    proptest! {
        #[test]
        fn a_file_is_read_as_written_or_not_at_all(
            records in prop::collection::vec((any::<Key>(), prop::array::uniform3(-1.0_f32..1.0)), 0..4),
            damaged: prop::sample::Index,
        ) {
            let records: Vec<(Key, Vector)> = records.into_iter().map(|(key, vector)| (key, vector.into())).collect();
            let mut bytes = encode(&records);
            prop_assert_eq!(decode(&bytes), Some(records));
            let place = damaged.index(bytes.len());
            prop_assert_eq!(decode(&bytes[..place]), None);
            bytes[place] ^= 1;
            prop_assert_eq!(decode(&bytes), None);
        }
    }
}
