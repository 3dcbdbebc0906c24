"""A real llama.cpp server on loopback, with the smallest chat model that serves.

`python -m tests.support.llama FILE` downloads the model and writes it as GGUF. LLAMA_SERVER then names the program,
and LLAMA_MODEL that file.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LONGEST_START_S = 120


@contextmanager
def llama_server(log):
    """Gives the server's base URL. It has one slot and one thread."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --parallel 1 --threads 1 --ctx-size 2048 --no-webui --no-warmup"
    options += " --repeat-penalty 1.2"  # or the model says one sentence over and over, up to its token limit
    # A build for any processor has no half-precision instructions, so the default cache makes replies 3 times slower.
    options += " --flash-attn on --cache-type-k q8_0 --cache-type-v q8_0"
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["LLAMA_MODEL"], *options.split()]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # its BLAS library has threads of its own
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server:
        try:
            deadline = time.monotonic() + _LONGEST_START_S
            while not _is_ready(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/health")
        with connection.getresponse() as response:
            connection.close()
            return response.status == 200
    return False


def write_model(path):
    import gguf
    from huggingface_hub import hf_hub_download

    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(REPOSITORY, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    layers, heads, shared_heads = (config[f"num_{n}"] for n in ("hidden_layers", "attention_heads", "key_value_heads"))
    writer = gguf.GGUFWriter(partial := f"{path}.partial", "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weights in _tensors(Path(hf_hub_download(REPOSITORY, "model.safetensors")).read_bytes()):
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            # Transformers rotates the two halves of a head, and llama.cpp its neighbouring pairs.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    os.replace(partial, path)


def _tensors(data):
    """NumPy has no bfloat16, which is the upper half of a float32."""
    import numpy
    import safetensors

    for name, tensor in safetensors.deserialize(data):
        assert tensor["dtype"] == "BF16"
        bits = numpy.frombuffer(tensor["data"], "<u2").astype(numpy.uint32) << 16
        yield name, bits.view(numpy.float32).reshape(tensor["shape"])


if __name__ == "__main__":
    write_model(sys.argv[1])
