"""Packed samples do not see each other: the model keeps them apart, or somebody refuses."""

import pytest
import torch

import feedline as fl
from feedline import collate as C
from support.text_models import gpt2_tokenizer

transformers = pytest.importorskip("transformers")

SAMPLES = [[5, 6, 7], [8, 9, 10, 11]]
TINY = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
TINY |= {"num_attention_heads": 4, "num_key_value_heads": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8}
SETTINGS = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 4, "chunk_size": 8},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "num_local_experts": 2, **MAMBA},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2, "use_mamba_kernels": False},
    "recurrent_gemma": {"lru_width": 32, "num_hidden_layers": 3},
}


def model_of(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **TINY | SETTINGS.get(kind, {}))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def leak_of(model):
    """How far the first sample moves the logits of the second."""
    packed = model(**C.CausalLM(pack=True)(SAMPLES)).logits[:, 3:]
    return (packed - model(torch.tensor(SAMPLES[1:]), use_cache=False).logits).abs().max()


@pytest.mark.parametrize("kind", ["llama", "qwen3", "opt", "gpt_neox"])
def test_attention_keeps_packed_samples_apart(kind):
    assert leak_of(model_of(kind)) < 1e-3


@pytest.mark.parametrize("kind", ["lfm2", "granitemoehybrid", "mamba2"])
def test_a_hybrid_without_its_kernels_refuses_packed_samples(kind):
    with pytest.raises(ValueError, match="can't keep packed sequences apart"):
        leak_of(model_of(kind))


@pytest.mark.parametrize("kind", ["bloom", "falcon_mamba", "jamba", "mamba", "mpt", "recurrent_gemma", "rwkv"])
def test_packing_is_refused_for_the_checkpoints_of_models_that_would_mix_samples(tmp_path, kind):
    model = model_of(kind)
    assert leak_of(model) > 0.01
    gpt2_tokenizer().save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    tokenizer = type(gpt2_tokenizer()).from_pretrained(tmp_path)
    with pytest.raises(fl.UsageError, match="leave out `pack`"):
        C.CausalLM(tokenizer, pack=True)
    assert C.CausalLM(tokenizer)(SAMPLES)["input_ids"].shape == (2, 4)
