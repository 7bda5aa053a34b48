"""Safetensors as a GGUF for llama-server, without torch: gguf_export.py FOLDER OUT.gguf [Q8_0|Q4_0]

It knows SmolLM2, SmolLM3 and granite-4.0-350m.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

# By `model_type`: llama.cpp's names for the architecture and the pre-tokenizer.
FAMILIES = {"llama": ("llama", "smollm"), "smollm3": ("smollm3", "smaug-bpe"), "granitemoehybrid": ("granite", "dbrx")}


def export(source, target, quantization="Q8_0"):
    config, tokenizer, chat = (
        json.loads((source / f"{name}.json").read_text("utf-8")) for name in ("config", "tokenizer", "tokenizer_config")
    )
    architecture, pre_tokenizer = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, architecture)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    writer.add_tokenizer_pre(pre_tokenizer)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(chat.get("chat_template") or (source / "chat_template.jinja").read_text("utf-8"))
    for weights in sorted(source.glob("*.safetensors")):
        _add_tensors(writer, config, weights, quantization)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if "attention_multiplier" in config:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer, config, tokenizer):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    added, kind = tokenizer["added_tokens"], gguf.TokenType
    vocabulary |= {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = {token["content"]: kind.CONTROL if token["special"] else kind.USER_DEFINED for token in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["eos_token_id"] if config["bos_token_id"] is None else config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _parts(name, values):
    """Granite keeps a layer's gate and its projection in one tensor."""
    if "shared_mlp.input_linear" in name:
        names = (name.replace("shared_mlp.input_linear", f"mlp.{part}_proj") for part in ("gate", "up"))
        return zip(names, np.split(values, 2), strict=True)
    return [(name.replace("shared_mlp.output_linear", "mlp.down_proj"), values)]


def _add_tensors(writer, config, weights, quantization):
    raw = np.memmap(weights, mode="r")
    body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    index = json.loads(raw[8:body].tobytes())
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in index.items():
        assert tensor["dtype"] == "BF16"
        start, end = (body + offset for offset in tensor["data_offsets"])
        bits = np.asarray(raw[start:end]).view("<u2").astype(np.uint32) << 16
        values = bits.view(np.float32).reshape(tensor["shape"])
        if heads := rotated.get(name.split(".")[-2]):  # From the hub's rotary layout to ggml's.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if "embed" in name else quantization] if values.ndim == 2 else None
        for part, data in _parts(name, values):
            stored = gguf.quants.quantize(data, kind) if kind else data
            writer.add_tensor(names.get_name(part, try_suffixes=(".weight",)), stored, raw_dtype=kind)


if __name__ == "__main__":
    export(Path(sys.argv[1]), *sys.argv[2:])
