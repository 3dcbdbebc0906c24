# llama.cpp and a tiny chat model, without which tests/models/test_real_server.py skips.
export LLAMA_SERVER="${LLAMA_SERVER:-$PWD/.venv-llama/bin/llama-server}"
export LLAMA_MODEL="${LLAMA_MODEL:-$PWD/.venv-llama/model.gguf}"
if [ ! -x "$LLAMA_SERVER" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "install micromamba, or set LLAMA_SERVER to the path of llama.cpp's llama-server" >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$PWD/.venv-llama" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f "$LLAMA_MODEL" ]; then
  mkdir -p "$(dirname "$LLAMA_MODEL")"
  uv pip install --quiet --python .venv/bin/python gguf huggingface-hub safetensors
  python -m tests.support.llama "$LLAMA_MODEL"
fi
