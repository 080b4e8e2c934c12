//! Runs the official ONNX node tests in the folder that `ONNX_NODE_TESTS` names, bit for bit.

use std::fs;
use std::io::Write;
use std::path::Path;

use narrowcast::*;
use prost::Message;

use crate::support::contexts;

/// The fields of `onnx.proto` that these tests use.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Model {
        #[prost(message, required, tag = "7")]
        pub graph: Graph,
    }

    #[derive(Message)]
    pub struct Graph {
        #[prost(message, repeated, tag = "1")]
        pub nodes: Vec<Node>,
    }

    #[derive(Message)]
    pub struct Node {
        #[prost(string, tag = "4")]
        pub op_type: String,
        #[prost(message, repeated, tag = "5")]
        pub attributes: Vec<Attribute>,
    }

    #[derive(Message)]
    pub struct Attribute {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(int64, tag = "3")]
        pub int: i64,
        #[prost(bytes, tag = "4")]
        pub text: Vec<u8>,
        #[prost(int64, repeated, tag = "8")]
        pub ints: Vec<i64>,
    }

    #[derive(Message)]
    pub struct Tensor {
        #[prost(int64, repeated, tag = "1")]
        pub dims: Vec<i64>,
        #[prost(int32, tag = "2")]
        pub data_type: i32,
        #[prost(float, repeated, tag = "4")]
        pub floats: Vec<f32>,
        #[prost(int32, repeated, tag = "5")]
        pub int32s: Vec<i32>,
        #[prost(string, repeated, tag = "6")]
        pub strings: Vec<String>,
        #[prost(int64, repeated, tag = "7")]
        pub int64s: Vec<i64>,
        #[prost(bytes, tag = "9")]
        pub raw: Vec<u8>,
        #[prost(double, repeated, tag = "10")]
        pub doubles: Vec<f64>,
        #[prost(uint64, repeated, tag = "11")]
        pub uint64s: Vec<u64>,
    }

    #[derive(Message)]
    pub struct Sequence {
        #[prost(message, repeated, tag = "3")]
        pub tensors: Vec<Tensor>,
    }
}

fn read<M: Message + Default>(path: &Path) -> M {
    M::decode(&fs::read(path).unwrap()[..]).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[derive(Debug, PartialEq)]
struct Value {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
    strings: Vec<String>,
}

impl From<proto::Tensor> for Value {
    fn from(tensor: proto::Tensor) -> Self {
        let dtype = DType::from_onnx(tensor.data_type).unwrap();
        let shape: Vec<usize> = tensor.dims.iter().map(|&len| len as usize).collect();
        // Only one field is filled. An integer entry holds one element, or one byte of packed ones.
        let integers = tensor.int32s.iter().map(|&entry| entry as u64).chain(tensor.uint64s);
        let mut bytes = crate::support::to_bytes(dtype, &integers.collect::<Vec<_>>());
        if dtype.bits() == 6 && !bytes.is_empty() {
            // Except for 6-bit codes, which have an entry each.
            bytes = pack(&TensorView::from_unpacked_bytes(dtype, &bytes, &shape).unwrap())
                .unwrap()
                .as_bytes()
                .into();
        }
        bytes.extend(tensor.raw);
        bytes.extend(bytemuck::cast_slice(&tensor.floats));
        bytes.extend(bytemuck::cast_slice(&tensor.doubles));
        bytes.extend(bytemuck::cast_slice(&tensor.int64s));
        Self { dtype, shape, bytes, strings: tensor.strings }
    }
}

impl From<Tensor> for Value {
    fn from(y: Tensor) -> Self {
        Self {
            dtype: y.dtype(),
            shape: y.shape().into(),
            bytes: y.as_bytes().into(),
            strings: y.as_strings().unwrap_or_default().into(),
        }
    }
}

impl Value {
    fn view(&self) -> Result<TensorView<'_>> {
        match self.dtype {
            DType::String => TensorView::from_strings(&self.strings, &self.shape),
            dtype => TensorView::from_bytes(dtype, &self.bytes, &self.shape),
        }
    }
}

const OPERATORS: [&str; 9] = [
    "Cast",
    "CastLike",
    "ReduceMax",
    "ReduceMin",
    "IsInf",
    "IsNaN",
    "SplitToSequence",
    "QuantizeLinear",
    "DequantizeLinear",
];

/// A small runtime's call sites.
fn run_node(context: &Context, node: &proto::Node, inputs: &[Value]) -> Result<Vec<Tensor>> {
    let attribute = |name| node.attributes.iter().find(|attribute| attribute.name == name);
    let int = |name, default| attribute(name).map_or(default, |attribute| attribute.int);
    let flag = |name, default: bool| int(name, default.into()) != 0;
    let second_input = || {
        inputs
            .get(1)
            .map(|input| cast(&input.view()?, DType::I64, CastOptions::new())?.to_vec::<i64>())
            .transpose()
    };
    let dtype = |name| attribute(name).map(|attribute| DType::from_onnx(attribute.int as i32)).transpose();
    let (x, zero_point) = (inputs[0].view()?, inputs.get(2).map(Value::view).transpose()?);

    let round_mode = attribute("round_mode").map_or("up".into(), |mode| String::from_utf8_lossy(&mode.text));
    let cast_options = CastOptions::new().saturate(flag("saturate", true)).round_mode(round_mode.parse()?);
    Ok(match node.op_type.as_str() {
        "Cast" => vec![context.cast(&x, DType::from_onnx(int("to", 0) as i32)?, cast_options)?],
        "CastLike" => vec![context.cast_like(&x, &inputs[1].view()?, cast_options)?],
        "IsInf" => {
            let options = IsInfOptions::new()
                .detect_negative(flag("detect_negative", true))
                .detect_positive(flag("detect_positive", true));
            vec![context.is_inf(&x, options)?]
        }
        "IsNaN" => vec![context.is_nan(&x)?],
        "QuantizeLinear" => {
            let options = QuantizeLinearOptions::new()
                .axis(int("axis", 1))
                .block_size(int("block_size", 0))
                .output_dtype(dtype("output_dtype")?)
                .saturate(flag("saturate", true))
                .precision(dtype("precision")?);
            vec![context.quantize_linear(&x, &inputs[1].view()?, zero_point.as_ref(), options)?]
        }
        "DequantizeLinear" => {
            let options = DequantizeLinearOptions::new()
                .axis(int("axis", 1))
                .block_size(int("block_size", 0))
                .output_dtype(dtype("output_dtype")?);
            vec![context.dequantize_linear(&x, &inputs[1].view()?, zero_point.as_ref(), options)?]
        }
        name @ ("ReduceMax" | "ReduceMin") => {
            let axes =
                second_input()?.or(attribute("axes").map(|axes| axes.ints.clone())).unwrap_or_default();
            let options = ReduceOptions::new()
                .keepdims(flag("keepdims", true))
                .noop_with_empty_axes(flag("noop_with_empty_axes", false));
            let reduce = if name == "ReduceMax" { Context::reduce_max } else { Context::reduce_min };
            vec![reduce(context, &x, &axes, options)?]
        }
        _ => {
            let lengths = second_input()?;
            let split = match &lengths {
                None => Split::Ones,
                Some(length) if inputs[1].shape.is_empty() => Split::Every(length[0]),
                Some(lengths) => Split::Lengths(lengths),
            };
            let options = SplitOptions::new().axis(int("axis", 0)).keepdims(flag("keepdims", true));
            context.split_to_sequence_owned(&x, split, options)?
        }
    })
}

fn passes(context: &Context, node: &proto::Node, case: &Path) -> bool {
    let numbered = |folder: &Path, pattern: &'static str| {
        let folder = folder.to_owned();
        (0..)
            .map(move |n: u32| folder.join(pattern.replace('#', &n.to_string())))
            .take_while(|path| path.exists())
    };
    let mut data_sets = numbered(case, "test_data_set_#").peekable();
    assert!(data_sets.peek().is_some(), "{} has no data", case.display());
    data_sets.all(|data| {
        let inputs: Vec<Value> =
            numbered(&data, "input_#.pb").map(|path| read::<proto::Tensor>(&path).into()).collect();
        let output = data.join("output_0.pb");
        let expected = match node.op_type.as_str() {
            "SplitToSequence" => read::<proto::Sequence>(&output).tensors,
            _ => vec![read(&output)],
        };
        let expected: Vec<Value> = expected.into_iter().map(Value::from).collect();
        let actual =
            run_node(context, node, &inputs).map(|ys| ys.into_iter().map(Value::from).collect::<Vec<_>>());
        let same = actual.as_ref() == Ok(&expected);
        if !same {
            println!(
                "{} on {}:\n  got {actual:X?}\n  expected {expected:X?}",
                case.display(),
                context.backend()
            );
        }
        same
    })
}

#[test]
#[ignore = "needs ONNX_NODE_TESTS to name a folder of ONNX's node tests, and --ignored"]
fn official_cases() {
    // Straight to the stream, which the test harness does not capture.
    let say = |line: String| writeln!(std::io::stderr(), "ONNX node tests: {line}").unwrap();
    let folder =
        std::env::var_os("ONNX_NODE_TESTS").expect("ONNX_NODE_TESTS must name a folder of ONNX's node tests");
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("ONNX_NODE_TESTS={folder:?}: {error}"));
    let cases = entries.map(|entry| entry.unwrap().path()).filter(|case| case.join("model.onnx").exists());
    let (ours, others): (Vec<_>, Vec<_>) = cases
        .map(|case| (read::<proto::Model>(&case.join("model.onnx")).graph.nodes, case))
        .partition(|(nodes, _)| nodes.len() == 1 && OPERATORS.contains(&nodes[0].op_type.as_str()));
    assert!(!ours.is_empty(), "{folder:?} has no case for our operators");
    for context in contexts() {
        let passed = ours.iter().filter(|(nodes, case)| passes(&context, &nodes[0], case)).count();
        say(format!(
            "{passed} of {} pass on {} ({} are for other operators)",
            ours.len(),
            context.backend(),
            others.len()
        ));
        assert_eq!(passed, ours.len());
    }
}
