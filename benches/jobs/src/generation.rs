//! The speed of the example's Llama, beside candle's own on f32 and beside `llama-bench`, which all take turns.

#[path = "../../../crates/candle/examples/generate/config.rs"]
#[expect(dead_code, reason = "no text ends here")]
mod config;
#[path = "../../../crates/candle/examples/generate/llama.rs"]
mod llama;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use narrowcast_candle::Checkpoint;

use self::llama::Settings;

/// As in `llama-bench`, each starts from an empty context.
const PROMPT: usize = 512;
const NEW_TOKENS: usize = 64;
const TURNS: usize = 3;

/// It gives the tokens a second of the prompt, and of decoding.
type Contender<'a> = Box<dyn FnMut() -> Result<[f64; 2]> + 'a>;

/// `step` reads some tokens at a position.
fn speeds(mut step: impl FnMut(&[u32], usize) -> Result<()>) -> Result<[f64; 2]> {
    let (prompt, start) = (Vec::from_iter(0..PROMPT as u32), Instant::now());
    step(&prompt, 0)?;
    let middle = Instant::now();
    (0..NEW_TOKENS).try_for_each(|position| step(&prompt[position..=position], position))?;
    Ok([PROMPT as f64 / (middle - start).as_secs_f64(), NEW_TOKENS as f64 / middle.elapsed().as_secs_f64()])
}

fn candle_alone(folder: &Path) -> Result<Contender<'static>> {
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?
        .into_config(false);
    let model = Llama::load(Checkpoint::open(folder)?.into_var_builder(DType::F32, &Device::Cpu), &config)?;
    let empty = Cache::new(true, DType::F32, &config, &Device::Cpu)?;
    Ok(Box::new(move || {
        let mut cache = empty.clone();
        speeds(|ids, position| {
            if position == 0 {
                cache = empty.clone();
            }
            Ok(model
                .forward(&Tensor::new(ids, &Device::Cpu)?.unsqueeze(0)?, position, &mut cache)
                .map(drop)?)
        })
    }))
}

fn packed(folder: &Path, scheme: Option<&str>) -> Result<Contender<'static>> {
    let mut model = llama::Llama::load(
        folder,
        Settings { quantize: scheme.map(str::parse).transpose()?, activations: None },
    )?;
    Ok(Box::new(move || {
        speeds(|ids, position| {
            if position == 0 {
                model.forget();
            }
            model.next_logits(ids).map(drop)
        })
    }))
}

fn llama_bench(model: &Path, threads: usize) -> Result<[f64; 2]> {
    let mut command = Command::new("llama-bench");
    let counts = [("-t", threads), ("-p", PROMPT), ("-n", NEW_TOKENS), ("-r", 1)];
    command.args(counts.iter().flat_map(|(flag, count)| [flag.to_string(), count.to_string()]));
    let done = command.args(["-o", "json", "-m"]).arg(model).output().context("cannot run llama-bench")?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let tests: [serde_json::Value; 2] = serde_json::from_slice(&done.stdout)?;
    Ok(tests.map(|test| test["avg_ts"].as_f64().unwrap_or(f64::NAN)))
}

pub fn run(models: &Path, threads: usize) -> Result<()> {
    let plain = &models.join("large");
    let mut contenders = vec![
        ("candle alone, f32".to_owned(), candle_alone(plain)?),
        ("narrowcast, nvfp4".to_owned(), packed(&models.join("large-nvfp4"), None)?),
    ];
    for format in ["q4_0", "q8_0"] {
        let file = models.join(format!("large-{format}.gguf"));
        contenders.push((format!("llama-bench, {format}"), Box::new(move || llama_bench(&file, threads))));
        contenders.push((format!("narrowcast, {format}"), packed(plain, Some(&format!("gguf:{format}")))?));
    }
    let mut found = vec![Vec::new(); contenders.len()];
    for _ in 0..TURNS {
        for ((_, contender), found) in contenders.iter_mut().zip(&mut found) {
            found.push(contender()?);
        }
    }
    println!("tokens a second, in a prompt of {PROMPT} and in decoding {NEW_TOKENS}");
    for ((name, _), found) in contenders.iter().zip(&mut found) {
        let [prompt, decoding] = [0, 1]
            .map(|part| found.select_nth_unstable_by(TURNS / 2, |a, b| a[part].total_cmp(&b[part])).1[part]);
        println!("  {name:44} {prompt:9.0} {decoding:6.1}");
    }
    Ok(())
}
