"""Small random models of each architecture that the servers are asked to load."""

import json

import torch
import transformers

SMALL = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 512}
SMALL |= {"max_position_embeddings": 512}
SMALL |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DENSE = SMALL | {"intermediate_size": 384}
DECODER = DENSE | {"num_key_value_heads": 2, "head_dim": 64}
MIXTURE = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
ROUTED = MIXTURE | {
    "n_routed_experts": 2,
    "n_shared_experts": 1,
    "first_k_dense_replace": 1,
    "n_group": 1,
    "topk_group": 1,
    "moe_layer_freq": 1,
    "scoring_func": "sigmoid",
}
BIASED = ROUTED | {"topk_method": "noaux_tc"}
LATENT = DENSE | {"num_key_value_heads": 4, "q_lora_rank": 128, "kv_lora_rank": 128}
LATENT |= {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
YARN = {
    "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 2.0, "original_max_position_embeddings": 256}
}
LLAMA4 = DECODER | {"head_dim": 128, "num_local_experts": 2, "intermediate_size": 128, "intermediate_size_mlp": 384}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [8, 12, 12]}
TOWER = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
LLAMA4_TOWER = TOWER | {"image_size": 28, "intermediate_size": 512}
LLAMA4_TOWER |= dict.fromkeys(("vision_output_dim", "projector_input_dim", "projector_output_dim"), 128)
QWEN_TOWER = {"depth": 2, "hidden_size": 128, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 256}
HYBRID = {
    "full_attention_interval": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
ARCHITECTURES = {
    "llama": DECODER,
    "smollm2": DECODER
    | {"hidden_size": 192, "num_attention_heads": 3, "num_key_value_heads": 1, "model_type": "llama"},
    "mistral": DECODER,
    "qwen2": DECODER,
    "qwen3": DECODER | {"tie_word_embeddings": True},
    "qwen3_moe": DECODER | MIXTURE | {"num_experts": 2},
    "qwen3_next": DECODER | MIXTURE | HYBRID | {"num_experts": 2, "shared_expert_intermediate_size": 128},
    "mixtral": DECODER | {"num_local_experts": 2},
    "llama4_text": LLAMA4,
    "llama4": {"text_config": LLAMA4, "vision_config": LLAMA4_TOWER},
    "qwen2_5_vl": {"text_config": DECODER | {"rope_parameters": ROPE}, "vision_config": QWEN_TOWER},
    "deepseek_v2": LATENT | YARN | ROUTED | {"q_lora_rank": None},
    "deepseek_v3": LATENT | YARN | BIASED,
    "glm4": DECODER,
    "glm4_moe": DECODER | ROUTED,
    "glm4_moe_lite": LATENT | ROUTED,
    "minicpm3": LATENT | {"v_head_dim": 64},
    "gemma2": DECODER | {"hidden_act": "gelu_pytorch_tanh"},
    "gemma3_text": DECODER,
    "gpt_oss": DECODER | {"num_local_experts": 2, "num_experts_per_tok": 2},
    "phi": DENSE | {"partial_rotary_factor": 0.5},
    "phi3": DECODER,
    "bloom": SMALL,
    "falcon": SMALL | {"new_decoder_architecture": True, "num_kv_heads": 2},
    "gpt_neox": DENSE,
    "gptj": SMALL | {"activation_function": "gelu"},
    "opt": SMALL | {"ffn_dim": 384},
    "persimmon": DENSE | {"partial_rotary_factor": 0.5},
    "bert": DENSE | {"position_embedding_type": "absolute"},
    "qwen2_moe": DECODER | MIXTURE | {"num_experts": 2, "shared_expert_intermediate_size": 128},
    "qwen3_5": {"text_config": DECODER | HYBRID, "vision_config": QWEN_TOWER},
    "gemma4_text": DECODER | {"vocab_size_per_layer_input": 512, "hidden_size_per_layer_input": 128},
    "granite": DECODER,
    "granitemoe": DECODER | {"num_local_experts": 2, "num_experts_per_tok": 2},
    "stablelm": DENSE | {"num_key_value_heads": 4, "partial_rotary_factor": 0.25},
    "cohere": DECODER,
    "olmo2": DECODER,
    "minimax_m2": DECODER
    | {
        "rotary_dim": 32,
        "scoring_func": "sigmoid",
        "use_routing_bias": True,
        "num_local_experts": 2,
        "num_experts_per_tok": 2,
    },
}


def save(architecture, folder):
    settings = ARCHITECTURES[architecture]
    task = "ForImageTextToText" if "vision_config" in settings else "" if architecture == "bert" else "ForCausalLM"
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**{"model_type": architecture} | settings)
    model = getattr(transformers, f"AutoModel{task}").from_config(config, dtype=torch.bfloat16)
    # Rows of different sizes have different scales, so that a scale in the wrong place shows.
    for weight in model.parameters():
        weight.data.normal_(std=0.02).mul_(torch.randn(*weight.shape[:-1], 1).exp())
    model.save_pretrained(folder)
    # Servers read keys that published configs have, and that transformers no longer writes.
    written = settings | json.loads((folder / "config.json").read_text())
    if "text_config" in settings:
        written["text_config"] = settings["text_config"] | written["text_config"]
    (folder / "config.json").write_text(json.dumps(written))
