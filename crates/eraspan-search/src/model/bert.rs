//! Runs a sentence-transformers model of the BERT family on the CPU.

use std::path::Path;
use std::time::SystemTime;

use candle_core::{Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokenizers::{Tokenizer, TruncationParams};

use super::{Encoder, Vector};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// The files that a model must have.
pub(super) const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];
/// Says how the tokens' vectors become one. Without it, they are averaged.
pub(super) const POOLING: &str = "1_Pooling/config.json";

const MAX_TOKENS: usize = 128;

pub(super) struct Bert {
    model: BertModel,
    tokenizer: Tokenizer,
    pools_first_token: bool,
    fingerprint: String,
}

fn read(folder: &Path, file: &str) -> Result<Vec<u8>, String> {
    std::fs::read(folder.join(file)).map_err(|error| {
        format!("its {file} cannot be read ({error}); a model's folder needs {}", FILES.join(", "))
    })
}

fn damaged(file: &str, error: impl std::fmt::Display) -> String {
    format!("its {file} cannot be used ({:.300}); get the model's files again", error.to_string())
}

/// Reads a model's config, if it is of the family that can be run.
pub(super) fn read_config(folder: &Path) -> Result<Config, String> {
    let config: Value =
        serde_json::from_slice(&read(folder, CONFIG)?).map_err(|error| damaged(CONFIG, error))?;
    if config["model_type"] != "bert" {
        return Err(format!(
            "its model_type is {:.80}, and only \"bert\" can be run; try sentence-transformers/all-MiniLM-L6-v2",
            config["model_type"].to_string()
        ));
    }
    serde_json::from_value(config).map_err(|error| damaged(CONFIG, error))
}

/// Goes by each file's place, size and date, since hashing the weights would take longer than loading them.
fn fingerprint(folder: &Path) -> String {
    let mut hash = Sha256::new();
    for file in FILES.iter().chain([&POOLING]).filter_map(|file| folder.join(file).canonicalize().ok()) {
        let Ok(metadata) = file.metadata() else { continue };
        let age = metadata.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        hash.update(format!(
            "{} {} {}\n",
            file.display(),
            metadata.len(),
            age.unwrap_or_default().as_nanos()
        ));
    }
    hex::encode(&hash.finalize()[..16])
}

impl Bert {
    pub fn load(folder: &Path) -> Result<Bert, String> {
        let config = read_config(folder)?;
        let mut tokenizer =
            Tokenizer::from_bytes(read(folder, TOKENIZER)?).map_err(|error| damaged(TOKENIZER, error))?;
        let max_length = MAX_TOKENS.min(config.max_position_embeddings);
        (tokenizer.with_padding(None))
            .with_truncation(Some(TruncationParams { max_length, ..TruncationParams::default() }))
            .map_err(|error| damaged(TOKENIZER, error))?;
        let model = VarBuilder::from_buffered_safetensors(read(folder, WEIGHTS)?, DTYPE, &Device::Cpu)
            .and_then(|weights| BertModel::load(weights, &config))
            .map_err(|error| damaged(WEIGHTS, error))?;
        let pooling = read(folder, POOLING).ok().and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        let pools_first_token = pooling.is_some_and(|pooling| pooling["pooling_mode_cls_token"] == true);
        Ok(Bert { model, tokenizer, pools_first_token, fingerprint: fingerprint(folder) })
    }

    fn forward(&self, tokens: &[u32]) -> candle_core::Result<Vec<f32>> {
        let tokens = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let by_token = self.model.forward(&tokens, &tokens.zeros_like()?, None)?.squeeze(0)?;
        if self.pools_first_token { by_token.i(0)?.to_vec1() } else { by_token.mean(0)?.to_vec1() }
    }
}

impl Encoder for Bert {
    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    fn embed(&self, text: &str) -> Result<Vector, String> {
        let encoding = self.tokenizer.encode_fast(text, true).map_err(|error| damaged(TOKENIZER, error))?;
        let vector = self.forward(encoding.get_ids()).map_err(|error| damaged(WEIGHTS, error))?;
        let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt();
        if !length.is_normal() {
            return Err(damaged(WEIGHTS, "it gives no numbers"));
        }
        Ok(vector.iter().map(|number| number / length).collect())
    }
}
