//! The keys of a quantization config that are known. Any other may change what the stored bytes mean, as
//! `swap_weight_nibbles` does, and nothing in the tensors would show it.

use serde_json::Value;

struct Section {
    /// Keys that are read elsewhere, or whose values have no bearing on the stored weights.
    free: &'static str,
    /// Keys with the values that leave the layout as it usually is.
    bound: &'static [(&'static str, &'static str)],
}

/// Of every method that is read, and of an entry in ModelOpt's `quantized_layers`.
const TOP: Section = Section {
    free: "quant_method version producer format quantization_status global_compression_ratio dequantize \
        run_compressed use_optimized_inference transform_config sparsity_config \
        ignore ignored_layers exclude_modules modules_to_not_convert modules_to_convert packed_modules_mapping \
        weight_block_size group_size block_size_in block_size_out qscheme_weight use_ue8m0_for_qscales \
        activation_scheme activation_scale_ub qscheme_act dynamic_input_scale checkpoint_uses_packed_qkv \
        kv_cache_scheme kv_cache_quant_algo kv_cache_quantized_layers kv_cache_schema_version \
        kv_cache_deployment_supported weight_per_tensor act_per_tensor",
    bound: &[
        ("fmt", "e4m3 e5m2"),
        ("scale_fmt", "float ue8m0"),
        ("qformat_weight", "fp8_e4m3"),
        ("expert_dtype", "fp4 fp8 mxfp4"),
        ("store_dtype", "fp4 fp8 mxfp4"),
        (
            "quant_algo",
            "fp8 fp8_per_channel_per_token fp8_pb fp8_pb_wo mxfp8 nvfp4 w4a16_nvfp4 mixed_precision",
        ),
        ("quant_type", "fp8 nvfp4"),
        ("moe_quant_algo", "nvfp4"),
        ("moe_quant_format", "nvfp4-pack-quantized"),
        ("has_zero_point", "false"),
        ("pre_quant_scale", "false"),
        ("swap_weight_nibbles", "false"),
        ("checkpoint_weight_scale_layout", "linear"),
    ],
};
/// An entry in `config_groups`.
const GROUP: Section = Section { free: "targets format input_activations output_activations", bound: &[] };
const WEIGHTS: Section = Section {
    free: "num_bits symmetric group_size block_structure dynamic scale_dtype zp_dtype observer observer_kwargs",
    bound: &[
        ("type", "int float"),
        ("strategy", "tensor channel group block tensor_group"),
        ("actorder", "false weight static"),
    ],
};

/// The first key of `config` that is not known or has a value that is not, as in "`a.b`: true".
pub fn first_unknown(config: &Value) -> Option<String> {
    unknown_in(config, &TOP, "")
}

fn unknown_in(object: &Value, section: &Section, path: &str) -> Option<String> {
    // Python's classes write null for all that is not set.
    object.as_object()?.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| {
        let in_each = |section| {
            let mut entries = value.as_object()?.iter();
            entries.find_map(|(name, entry)| unknown_in(entry, section, &format!("{path}{key}.{name}.")))
        };
        match &**key {
            "config_groups" => in_each(&GROUP),
            "quantized_layers" => in_each(&TOP),
            "quantization" => unknown_in(value, &TOP, &format!("{path}{key}.")),
            "weights" => unknown_in(value, &WEIGHTS, &format!("{path}{key}.")),
            _ if lists(section.free, key) => None,
            _ => {
                let text = value.to_string();
                let usual = section.bound.iter().find(|(name, _)| name == key).map_or("", |(_, usual)| usual);
                let is_usual = lists(usual, &text.trim_matches('"').to_ascii_lowercase());
                (!is_usual).then(|| format!("`{path}{key}`: {text:.60}"))
            }
        }
    })
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}
