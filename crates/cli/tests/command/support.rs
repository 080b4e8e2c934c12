//! Small models on disk, and the command.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use narrowcast::{CastOptions, DType, Tensor, TensorView};
use narrowcast_checkpoint::{Checkpoint, Stored};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_narrowcast");
pub const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";
pub const SCHEMES: [&str; 8] =
    ["fp8-tensor", "fp8-row", "fp8-block", "int8-row", "mxfp8", "int4-group", "mxfp4", "nvfp4"];

#[derive(Clone, Debug, PartialEq)]
pub struct Part(pub Dtype, pub Vec<usize>, pub Vec<u8>);
pub type Parts = BTreeMap<String, Part>;

pub fn floats(shape: &[usize], values: &[f32]) -> Part {
    Part(Dtype::F32, shape.into(), bytemuck::cast_slice(values).into())
}

pub fn filled(dtype: Dtype, shape: &[usize], byte: u8) -> Part {
    Part(dtype, shape.into(), vec![byte; shape.iter().product::<usize>() * dtype.bitsize() / 8])
}

pub fn random_bf16(shape: &[usize], seed: u64) -> Part {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let values: Vec<f32> = (0..shape.iter().product())
        .map(|_| rng.random_range(-1f32..1.0).powi(3) * (1 + seed) as f32)
        .collect();
    let narrow = narrowcast::cast(&values[..].into(), DType::BF16, CastOptions::new()).unwrap();
    Part(Dtype::BF16, shape.into(), narrow.as_bytes().into())
}

impl Part {
    pub fn as_bf16(&self) -> TensorView<'_> {
        TensorView::from_bytes(DType::BF16, &self.2, &self.1).unwrap()
    }
}

pub fn parts<const N: usize>(parts: [(&str, Part); N]) -> Parts {
    parts.into_iter().map(|(name, part)| (name.into(), part)).collect()
}

/// The text under each of `keys`, for each object in a list.
pub fn columns<'a, const N: usize>(list: &'a Value, keys: [&str; N]) -> Vec<[&'a str; N]> {
    list.as_array().unwrap().iter().map(|row| keys.map(|key| row[key].as_str().unwrap())).collect()
}

/// A temporary folder, in which the command runs.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a model in `in`: an embedding, and then `layers` shards of a query and a key each.
    pub fn with_model(layers: u64) -> Self {
        let layer = |index: u64| {
            let name = |leaf| format!("model.layers.{index}.self_attn.{leaf}.weight");
            parts([
                (&name("q_proj"), random_bf16(&[200, 192], index)),
                (&name("k_proj"), random_bf16(&[64, 192], index + 7)),
            ])
        };
        let embedding = parts([("model.embed_tokens.weight", random_bf16(&[10, 192], 0))]);
        let place = Self::new();
        place.save_model("in", &[embedding].into_iter().chain((0..layers).map(layer)).collect::<Vec<_>>());
        place.write("in/config.json", r#"{"torch_dtype": "bfloat16", "model_type": "llama"}"#);
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn save(&self, name: &str, parts: &Parts) {
        self.save_with(name, parts, ("origin", "a test"));
    }

    pub fn save_with(&self, name: &str, parts: &Parts, note: (&str, &str)) {
        let views = parts.iter().map(|(name, Part(dtype, shape, bytes))| {
            (name, safetensors::tensor::TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        let notes = [("format".into(), "pt".into()), (note.0.into(), note.1.into())];
        self.write(name, safetensors::serialize(views, Some(notes.into())).unwrap());
    }

    pub fn save_model(&self, folder: &str, shards: &[Parts]) {
        let mut weight_map = BTreeMap::new();
        for (index, shard) in shards.iter().enumerate() {
            self.save(&format!("{folder}/{index}.safetensors"), shard);
            weight_map.extend(shard.keys().map(|name| (name, format!("{index}.safetensors"))));
        }
        let index = json!({"metadata": {"total_size": 1, "extra": 5}, "weight_map": weight_map});
        self.write(&format!("{folder}/model.safetensors.index.json"), index.to_string());
    }

    /// The tensors of a file, or of all the shards in a folder.
    pub fn load(&self, name: &str) -> Parts {
        let files = if self.path(name).is_dir() {
            self.list(name).iter().map(|file| format!("{name}/{file}")).collect()
        } else {
            vec![name.to_owned()]
        };
        let mut parts = Parts::new();
        for bytes in files
            .iter()
            .filter(|file| file.to_lowercase().ends_with(".safetensors"))
            .map(|file| self.read(file))
        {
            for (name, view) in SafeTensors::deserialize(&bytes).unwrap().iter() {
                parts.insert(name.into(), Part(view.dtype(), view.shape().into(), view.data().into()));
            }
        }
        parts
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let names =
            fs::read_dir(self.path(folder)).into_iter().flatten().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path());
        command
    }

    /// Checks the exit status, and returns all that was printed.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> String {
        let output = self.command(BINARY).args(arguments.split(' ')).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {printed}");
        if let (["dequantize", .., input, output], 0) = (&Vec::from_iter(arguments.split(' '))[..], status)
            && !arguments.contains("--dry-run")
            && !arguments.contains("--allow layout")
        {
            self.check_that_the_adapters_read_the_same(input, output);
        }
        printed
    }

    /// They read each weight whole, where the command reads it in pieces.
    fn check_that_the_adapters_read_the_same(&self, input: &str, output: &str) {
        let [plain, written] = [input, output].map(|name| Checkpoint::open(self.path(name)).unwrap());
        // Only the command stacks Llama 4's experts.
        for name in written.names().filter(|name| plain.contains(name) || !name.contains(".experts.")) {
            let Ok(Stored::Plain(tensor)) = written.get(name) else { panic!("`{name}` is not plain") };
            let is_same =
                |values: Tensor| (values.shape(), values.as_bytes()) == (tensor.shape(), tensor.as_bytes());
            if let Stored::Quantized(weight) = plain.get(name).unwrap() {
                assert!(is_same(narrowcast::dequantize(&weight.view(), tensor.dtype()).unwrap()), "{name}");
            }
            assert!(is_same(plain.get_as(name, tensor.dtype()).unwrap()), "{name}");
        }
    }

    #[track_caller]
    pub fn says(&self, arguments: &str, status: i32, phrases: &[&str]) {
        let printed = self.run(arguments, status);
        let with_slashes = printed.replace(std::path::MAIN_SEPARATOR, "/");
        assert!(
            phrases.iter().all(|phrase| printed.contains(phrase) || with_slashes.contains(phrase)),
            "{arguments} should say {phrases:?}: {printed}"
        );
    }

    /// What the command prints with `--json`, apart from its warnings.
    #[track_caller]
    pub fn report(&self, arguments: &str, status: i32) -> Value {
        let output = self.command(BINARY).args(arguments.split(' ')).arg("--json").output().unwrap();
        assert_eq!(
            output.status.code(),
            Some(status),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub fn scan(&self, path: &str, status: i32) -> Value {
        self.report(&format!("scan {path}"), status)
    }
}
