//! Runs a model of one float input and one float output through the crate `ort`, with narrowcast as a provider.
//!
//! ```sh
//! ORT_DYLIB_PATH=libonnxruntime.so cargo run --package narrowcast-ort --example session -- libnarrowcast_ort.so model.onnx
//! ```

use std::error::Error;

use ort::session::Session;
use ort::value::Tensor;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, plugin, model] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: session PLUGIN MODEL".into());
    };
    let environment = ort::init().build()?;
    environment.register_ep_library("narrowcast", plugin)?;
    let ours = environment
        .devices()
        .filter(|device| device.ep().is_ok_and(|name| name == "NarrowcastExecutionProvider"));
    let mut session = Session::builder(&environment)?.with_devices(ours, None)?.commit_from_file(model)?;

    let outputs = session.run(ort::inputs![Tensor::from_array(([3], vec![1.0, f32::NAN, 2.0]))?])?;
    println!("y = {:?}", outputs[0].try_extract_tensor::<f32>()?.1);
    Ok(())
}
