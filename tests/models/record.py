"""Saves tiny random models with transformers' and timm's own classes, and what those compute with them.

Between them, the folders have a key prefix, shards, both narrow types, and keys that dyn's models do not use.
"""

import shutil
from pathlib import Path

import timm
import torch
import transformers
from safetensors.torch import save_file
from timm.models._hub import save_for_hf

TINY = Path(__file__).resolve().parent / "tiny"


def scramble(model: torch.nn.Module, dtype: torch.dtype) -> None:
    """Leaves no bias at 0 and no scale at 1, and only values that `dtype` holds."""
    for key, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.dim() > 1:
            fresh = torch.randn_like(tensor) * 1.5 * tensor[0].numel() ** -0.5
        elif key.endswith(("weight", "running_var")):
            fresh = torch.rand_like(tensor) + 0.5
        else:
            fresh = torch.randn_like(tensor) * 0.2
        tensor.copy_(fresh.to(dtype))
    model.eval()


def gpt2(folder: Path) -> dict[str, torch.Tensor]:
    sizes = {"vocab_size": 37, "n_positions": 272, "n_embd": 24, "n_inner": 40, "n_layer": 2, "n_head": 3}
    config = transformers.GPT2Config(**sizes, layer_norm_epsilon=1e-2, bos_token_id=36, eos_token_id=36)
    model = transformers.GPT2LMHeadModel(config)
    scramble(model, torch.float32)
    model.save_pretrained(folder, max_shard_size="40KB")
    (folder / "generation_config.json").unlink()
    ids = torch.randint(config.vocab_size, (config.n_positions,))
    return {"ids": ids, "logits": model(ids[None]).logits[0]}


def minilm(folder: Path) -> dict[str, torch.Tensor]:
    config = transformers.BertConfig(
        vocab_size=41,
        max_position_embeddings=32,
        hidden_size=20,
        intermediate_size=36,
        num_hidden_layers=2,
        num_attention_heads=2,
        layer_norm_eps=1e-2,
    )
    model = transformers.BertModel(config)
    scramble(model, torch.float16)
    ids = torch.randint(config.vocab_size, (5, 19))
    mask = (torch.arange(19) < torch.tensor([[1], [4], [7], [12], [19]])).long()
    summed = (model(ids, attention_mask=mask).last_hidden_state * mask[..., None]).sum(1)
    model.half().save_pretrained(folder)
    return {"ids": ids, "mask": mask, "embeddings": torch.nn.functional.normalize(summed)}


def resnet(folder: Path) -> dict[str, torch.Tensor]:
    sizes = {"layers": [2, 1, 1, 1], "channels": [8, 8, 12, 16]}
    model = timm.create_model("resnet18", num_classes=7, **sizes)
    scramble(model, torch.bfloat16)
    images = torch.randn(2, 3, 37, 45).half()
    logits = model(images.float())
    folder.mkdir()
    save_for_hf(model.bfloat16(), folder, model_args=sizes, safe_serialization=True)
    return {"images": images, "logits": logits}


if __name__ == "__main__":
    shutil.rmtree(TINY, ignore_errors=True)
    TINY.mkdir()
    torch.set_grad_enabled(False)
    for record in (gpt2, minilm, resnet):
        torch.manual_seed(0)
        save_file(record(TINY / record.__name__), TINY / f"{record.__name__}_results.safetensors")
