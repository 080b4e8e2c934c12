//! cbindgen needs the C enum of types written out, so this checks that it follows the library's list.

use narrowcast::DType;

#[test]
fn the_header_names_every_type() {
    let header = include_str!("../include/narrowcast.h");
    for dtype in DType::all() {
        let entry = format!("NARROWCAST_{} = {},", dtype.onnx_name(), dtype.to_onnx());
        assert!(header.contains(&entry), "add `{entry}` to `narrowcast_dtype`, and regenerate the header");
    }
}
