//! GGUF files. `against_llama_cpp.py` compares every recipe with llama-quantize itself.

use narrowcast::{DType, GgufFormat, TensorView, dequantize_gguf, quantize_gguf};
use narrowcast_checkpoint::{Checkpoint, Stored, Value};

use crate::support::*;

const LAYERS: usize = 8;

fn text(text: &[u8]) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text].concat()
}

/// A file that is put together here, by the format's description. Every tensor is f32.
#[derive(Clone, Default)]
struct File {
    notes: Vec<Vec<u8>>,
    tensors: Vec<(String, Vec<usize>, Vec<f32>)>,
}

impl File {
    fn note(mut self, key: &str, kind: u32, value: &[u8]) -> Self {
        self.notes.push([&text(key.as_bytes()), &kind.to_le_bytes()[..], value].concat());
        self
    }

    fn tensor(mut self, name: &str, shape: &[usize], value: impl Fn(f32) -> f32) -> Self {
        let values = (0..shape.iter().product::<usize>()).map(|index| value((index + name.len()) as f32));
        self.tensors.push((name.into(), shape.into(), values.collect()));
        self
    }

    fn values(&self, name: &str) -> TensorView<'_> {
        let (_, shape, values) = self.tensors.iter().find(|tensor| tensor.0 == name).unwrap();
        TensorView::new(values, shape).unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.notes.len()].map(|count| (count as u64).to_le_bytes());
        let (mut header, mut data) =
            ([b"GGUF\x03\0\0\0", counts.as_flattened(), &self.notes.concat()].concat(), Vec::<u8>::new());
        for (name, shape, values) in &self.tensors {
            header.extend(text(name.as_bytes()).into_iter().chain((shape.len() as u32).to_le_bytes()));
            header.extend(shape.iter().rev().flat_map(|&len| (len as u64).to_le_bytes()));
            header.extend([0; 4].into_iter().chain((data.len() as u64).to_le_bytes()));
            data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            data.resize(data.len().next_multiple_of(32), 0);
        }
        header.resize(header.len().next_multiple_of(32), 0);
        [header, data].concat()
    }
}

/// One of its tokens is not UTF-8, and the rows of its `ffn_up` are not whole blocks of 256.
fn model() -> File {
    let tokens = [&8u32.to_le_bytes()[..], &2u64.to_le_bytes(), &text(b"a"), &text(b"\xFF\xFE")].concat();
    let file = File::default()
        .note("general.architecture", 8, &text(b"llama"))
        .note("llama.block_count", 4, &(LAYERS as u32).to_le_bytes())
        .note("tokenizer.ggml.tokens", 9, &tokens)
        .tensor("token_embd.weight", &[2, 256], f32::sin)
        .tensor("output.weight", &[2, 256], f32::cos);
    let parts: [(_, &[usize]); 4] =
        [("attn_norm", &[256]), ("attn_v", &[3, 256]), ("ffn_up", &[2, 96]), ("ffn_gate_exps", &[2, 3, 256])];
    let tensors = (0..LAYERS)
        .flat_map(|layer| parts.map(|(name, shape)| (format!("blk.{layer}.{name}.weight"), shape)));
    tensors.fold(file, |file, (name, shape)| file.tensor(&name, shape, f32::sin))
}

fn place_with(file: &File) -> Place {
    let place = Place::new();
    place.write("in.gguf", file.bytes());
    place
}

fn blocks(place: &Place, file: &str, name: &str) -> (GgufFormat, Vec<u8>) {
    let Stored::Quantized(q) = Checkpoint::open(place.path(file)).unwrap().get(name).unwrap() else {
        panic!("{name} is plain")
    };
    (q.scheme.gguf_format().unwrap(), q.codes.into_bytes())
}

#[test]
fn a_recipe_chooses_each_format_and_reports_its_fallbacks() {
    use GgufFormat::*;
    let (model, place) = (model(), place_with(&model()));
    place.says("quantize --scheme q4_k_m --dry-run in.gguf out.gguf", 0, &["blk.0.ffn_up.weight", "Q5_0"]);
    assert_eq!(place.list("."), ["in.gguf"]);
    let report = place.report("quantize --scheme Q4_K_M in.gguf out.gguf", 0);
    assert_eq!(report.to_string().matches("\"fallback\"").count(), LAYERS, "{report}");
    let values = [Q6_K, Q4_K, Q4_K, Q6_K, Q4_K, Q4_K, Q6_K, Q6_K].into_iter().enumerate();
    let others =
        [("output", Q6_K), ("token_embd", Q4_K), ("blk.1.ffn_up", Q5_0), ("blk.1.ffn_gate_exps", Q4_K)];
    for (name, format) in values
        .map(|(layer, format)| (format!("blk.{layer}.attn_v"), format))
        .chain(others.map(|(name, format)| (name.into(), format)))
    {
        let name = &format!("{name}.weight");
        let expected = quantize_gguf(&model.values(name), format, None).unwrap().into_bytes();
        assert!(blocks(&place, "out.gguf", name) == (format, expected), "{name}");
    }
    assert_eq!(
        Checkpoint::open(place.path("out.gguf")).unwrap().metadata()["general.file_type"],
        Value::Integer(15)
    );
    let (notes, written) = (model.notes.concat(), place.read("out.gguf"));
    assert_eq!(written[24..][..notes.len()], notes);

    let options = "--pure --output-tensor-type q8_0 --token-embedding-type q5_1 --tensor-type 7.attn=tq2_0";
    place.run(&format!("quantize --scheme Q4_K_M {options} in.gguf own.gguf"), 0);
    let found = ["output", "token_embd", "blk.7.attn_v", "blk.0.attn_v"]
        .map(|name| blocks(&place, "own.gguf", &format!("{name}.weight")).0);
    assert_eq!(found, [Q8_0, Q5_1, TQ2_0, Q4_K]);
}

#[test]
fn scan_diff_and_dequantize_read_it() {
    let place = place_with(&model());
    place.run("quantize --scheme IQ4_XS in.gguf out.gguf", 0);
    place.says("scan out.gguf", 0, &["0 problems"]);
    place.says("diff in.gguf out.gguf", 0, &["blk.0.ffn_up.weight", "IQ4_NL"]);
    place.run("dequantize out.gguf plain.gguf", 0);
    place.run("dequantize --to f32 out.gguf plain.safetensors", 0);
    let (format, bytes) = blocks(&place, "out.gguf", "output.weight");
    let values = dequantize_gguf(&bytes[..].into(), format, DType::F32).unwrap();
    assert!(place.load("plain.safetensors")["output.weight"].2 == values.as_bytes());
    place.says("quantize --scheme Q2_K out.gguf twice.gguf", 2, &["already", "--allow precision"]);

    place.write(
        "nan.gguf",
        model().tensor("blk.0.ffn_down.weight", &[1, 256], |at| (at - 30.0) / (at - 30.0)).bytes(),
    );
    place.says("scan nan.gguf", 1, &["blk.0.ffn_down.weight", "1 NaN"]);
    place.says("quantize --scheme Q8_0 nan.gguf bad.gguf", 2, &["blk.0.ffn_down.weight", "NaN"]);
    assert!(!place.list(".").iter().any(|name| name.contains("bad") || name.contains("twice")));
}

#[test]
fn each_expert_has_its_own_importance() {
    let (model, place, name) = (model(), place_with(&model()), "blk.0.ffn_gate_exps.weight");
    let importance = |name: &str, columns| {
        let datasets = [&8u32.to_le_bytes()[..], &1u64.to_le_bytes(), &text(b"/home/me/text.txt")].concat();
        (File::default().note("imatrix.datasets", 9, &datasets).note("imatrix.chunk_count", 4, &[1, 0, 0, 0]))
            .note("imatrix.chunk_size", 4, &[0, 2, 0, 0])
            .tensor(&format!("{name}.in_sum2"), &[2, columns], |at| (at % 13.0).powi(3))
            .tensor(&format!("{name}.counts"), &[2, 1], |_| 1.0)
    };
    let file = importance(name, 256);
    let sums = &file.tensors[0].2;
    let words = |words: [usize; 2]| words.map(|word| (word as u32).to_le_bytes()).concat();
    place.write("new.gguf", file.bytes());
    place.write(
        "old.dat",
        [&words([1, name.len()]), name.as_bytes(), &words([1, 512]), bytemuck::cast_slice(sums)].concat(),
    );
    let expected = [0, 1].map(|expert| {
        let x = model.values(name).slice_axis(0, expert..expert + 1).unwrap();
        quantize_gguf(&x, GgufFormat::Q4_K, Some(&sums[256 * expert..][..256].into())).unwrap().into_bytes()
    });
    for file in ["old.dat", "new.gguf"] {
        place.says(
            &format!("quantize --scheme Q4_K_M --force --imatrix {file} in.gguf out.gguf"),
            0,
            &["no importance for"],
        );
        assert!(blocks(&place, "out.gguf", name).1 == expected.concat(), "{file}");
    }
    assert_eq!(
        Checkpoint::open(place.path("out.gguf")).unwrap().metadata()["quantize.imatrix.dataset"].as_str(),
        Some("text.txt")
    );
    for (name, columns) in [(name, 128), ("blk.9.attn_q.weight", 256)] {
        place.write("other.gguf", importance(name, columns).bytes());
        place.says(
            "quantize --scheme Q4_K_M --imatrix other.gguf in.gguf bad.gguf",
            2,
            &["of another model", name],
        );
    }
}

#[test]
fn the_parts_of_a_split_file_are_one_model() {
    let (mut first, place) = (model(), place_with(&model()));
    let count = first.tensors.len() as i32;
    let second = File { notes: Vec::new(), tensors: first.tensors.split_off(10) };
    for (index, part) in (0u16..).zip([first, second]) {
        let part = part.note("split.no", 2, &index.to_le_bytes()).note("split.count", 2, &[2, 0]);
        place.write(
            &format!("in-0000{}-of-00002.gguf", index + 1),
            part.note("split.tensors.count", 5, &count.to_le_bytes()).bytes(),
        );
    }
    place.run("quantize --scheme Q4_K_M in.gguf whole.gguf", 0);
    place.run("quantize --scheme Q4_K_M in-00001-of-00002.gguf joined.gguf", 0);
    assert!(place.read("whole.gguf") == place.read("joined.gguf"));
    place.run("quantize --scheme Q4_K_M --keep-split in-00001-of-00002.gguf out.gguf", 0);
    let name = "blk.7.attn_v.weight";
    assert!(blocks(&place, "out-00001-of-00002.gguf", name) == blocks(&place, "whole.gguf", name));
    std::fs::remove_file(place.path("out-00002-of-00002.gguf")).unwrap();
    place.says("scan out-00001-of-00002.gguf", 2, &["out-00002-of-00002.gguf"]);
}

#[test]
fn a_damaged_file_is_refused_with_its_cause() {
    let (bytes, place) = (model().bytes(), Place::new());
    let with = |at: usize, new: &[u8]| [&bytes[..at], new, &bytes[at + new.len()..]].concat();
    let after =
        |word: &str| bytes.windows(word.len()).position(|own| own == word.as_bytes()).unwrap() + word.len();
    for (bytes, words) in [
        (bytes[..bytes.len() - 1].to_vec(), &["truncated", "blk.7.ffn_gate_exps.weight"][..]),
        (bytes[..100].to_vec(), &["truncated"]),
        (with(4, &[0, 0, 0, 3]), &["big-endian"]),
        (with(4, &[4]), &["version 4"]),
        (with(8, &[0xFF; 7]), &["tensors", "limit"]),
        (with(16, &[0xFF; 7]), &["notes", "limit"]),
        (with(24, &[0xFF; 7]), &["a key", "limit"]),
        (with(after("tokens") + 8, &[0xFF; 7]), &["tokenizer.ggml.tokens", "limit"]),
        (with(after("output.weight") + 20, &[99]), &["output.weight", "type 99"]),
        (with(after("output.weight") + 24, &[0; 8]), &["output.weight", "overlap"]),
    ] {
        place.write("in.gguf", bytes);
        place.says("quantize --scheme Q8_0 in.gguf out.gguf", 2, words);
    }
    assert_eq!(place.list("."), ["in.gguf"]);
}

#[test]
fn what_is_llama_cpps_job_is_refused() {
    let place = Place::with_model(1);
    place.write("in.gguf", model().bytes());
    for (arguments, words) in [
        ("quantize --scheme Q4_K_M in out.gguf", "convert_hf_to_gguf.py"),
        ("quantize --scheme nvfp4 in out.gguf", "convert_hf_to_gguf.py"),
        ("quantize --scheme IQ2_XS in.gguf out.gguf", "cannot quantize"),
        ("quantize --scheme Q4_0 --output-tensor-type iq3_s in.gguf out.gguf", "cannot quantize"),
        ("quantize --scheme Q2_K_S in.gguf out.gguf", "--imatrix"),
        ("quantize --scheme Q4_0 --tensor-type nothing=q8_0 in.gguf out.gguf", "no matrix"),
        ("quantize --scheme Q4_0 in.gguf out", ".gguf"),
    ] {
        place.says(arguments, 2, &[words]);
    }
    assert_eq!(place.list("."), ["in", "in.gguf"]);
}
