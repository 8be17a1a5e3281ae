"""llama.cpp's side of race.py: converts a Llama checkpoint to its file format, and runs that."""

import ctypes
import json
import time
from collections.abc import Iterator
from pathlib import Path

import gguf
import llama_cpp
import llama_cpp._logger
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
PROMPT_TOKENS = 128


def read_weights(path: Path) -> Iterator[tuple[str, Floats]]:
    """Reads a safetensors file of bfloat16, a type that NumPy lacks, and widens it to float32."""
    content = np.memmap(path, np.uint8, "r")
    start = 8 + int(content[:8].view("<u8")[0])
    for key, entry in json.loads(content[8:start].tobytes()).items():
        if key != "__metadata__":
            assert entry["dtype"] == "BF16", f"{key} is {entry['dtype']}"
            halves = content[start:][slice(*entry["data_offsets"])].view("<u2")
            yield key, np.array(halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def convert(folder: Path, kind: str, path: Path) -> None:
    """`kind` is a type of ggml's. At 4 bits the embeddings keep 8, as with llama.cpp's tool and dyn."""
    config = json.loads((folder / "config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, stored in read_weights(folder / "model.safetensors"):
        weight = stored
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp's rotary embedding pairs neighbours, and transformers' the two halves of a head.
            halves = stored.reshape(-1, 2, head_size // 2, stored.shape[1])
            weight = halves.swapaxes(1, 2).reshape(stored.shape)
        own = "F32" if weight.ndim == 1 else "Q8_0" if kind == "Q4_0" and "embed_tokens" in key else kind
        code = gguf.GGMLQuantizationType[own]
        writer.add_tensor(
            names.get_name(key, [".weight"]), gguf.quants.quantize(weight, code), raw_dtype=code
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


class Peer:
    def __init__(self, path: Path, tokens: list[int], threads: int, flash_attention: bool) -> None:
        llama_cpp._logger.set_verbose(False)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp could not load {path}; delete it, and it will be made again")
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = len(tokens)
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        parts = [tokens[:PROMPT_TOKENS], *([token] for token in tokens[PROMPT_TOKENS:])]
        self.arrays = [(ctypes.c_int32 * len(part))(*part) for part in parts]
        self.batches = [llama_cpp.llama_batch_get_one(array, len(array)) for array in self.arrays]

    def steps(self) -> Iterator[object]:
        """Gives the address of the logits after the prompt, and after each further token."""
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        for batch in self.batches:
            if llama_cpp.llama_decode(self.context, batch) != 0:
                raise RuntimeError("llama_decode failed")
            yield llama_cpp.llama_get_logits_ith(self.context, -1)

    def logits(self) -> Floats:
        return np.stack([np.ctypeslib.as_array(row, (self.vocabulary,)).copy() for row in self.steps()])

    def time(self) -> tuple[float, float]:
        start = time.perf_counter()
        ends = [time.perf_counter() for _ in self.steps()]
        return ends[0] - start, ends[-1] - ends[0]
