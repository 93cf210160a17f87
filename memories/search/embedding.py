"""The model that turns text into vectors. Search goes on by words while it is missing."""

import logging
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memories.search import words

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
RECIPE = 1  # raise this when the same model would give other vectors
DIMENSIONS = 384
MAX_TOKENS = 256
MAX_CHARS = 3000
RETRY_SECONDS = 15 * 60

Vector = NDArray[np.float32]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    name: str
    tokenizer: Any
    session: Any

    def embed(self, text: str) -> Vector:
        # One text at a time: in a batch, a quantized model's result depends on the other texts.
        ids = self.tokenizer.encode(text[:MAX_CHARS]).ids
        tokens = np.array([ids if len(ids) <= MAX_TOKENS else ids[: MAX_TOKENS - 1] + ids[-1:]], np.int64)
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        vector: Vector = self.session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    def knows(self, text: str) -> bool:
        """Whether most of a text is real words. The tokenizer shreds anything else into letters."""
        found = re.findall(r"[A-Za-z]{3,}", words.HUMP.sub(" ", text[:MAX_CHARS]))[:20]
        pieces = [len(self.tokenizer.encode(word, add_special_tokens=False).ids) for word in found]
        return sum(len(word) >= 3 * count for word, count in zip(found, pieces, strict=True)) * 2 > len(found)


_model: Model | None = None
_broken = ""  # the files that would not load
_last_download: float | None = None
_loading = threading.Lock()


def cached() -> list[Path]:
    """The model's files in the Hugging Face cache, if they are all there."""
    from huggingface_hub.constants import HF_HUB_CACHE  # the rest of that package would cost 20 MB

    folder = Path(HF_HUB_CACHE) / f"models--{REPOSITORY.replace('/', '--')}"
    try:
        revision = (folder / "refs/main").read_text().strip()
    except OSError:
        return []
    paths = [folder / "snapshots" / revision / name for name in FILES]
    return paths if all(path.is_file() for path in paths) else []


def is_ready() -> bool:
    return _model is not None or (bool(cached()) and not _broken)


def model() -> Model | None:
    global _model, _broken
    with _loading:
        if _model is None and not _broken and (paths := cached()):
            try:
                _model = _load(*paths)
            except Exception as error:  # both libraries raise plain Exception
                _broken = type(error).__name__
                logger.exception("Could not load the search model")
    return _model


def _load(weights: Path, vocabulary: Path) -> Model:
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.padding = tokenizer.truncation = None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return Model(f"{REPOSITORY} {vocabulary.parent.name} {RECIPE}", tokenizer.compile(), session)


def download() -> bool:
    """Fetch the model if it is missing or damaged, and it has not been tried lately. Returns whether it came."""
    global _last_download, _broken
    if is_ready() or (_last_download and time.monotonic() - _last_download < RETRY_SECONDS):
        return False
    _last_download = time.monotonic()
    from huggingface_hub import hf_hub_download

    try:
        for name in FILES:
            hf_hub_download(REPOSITORY, name, token=False, force_download=bool(_broken))
    except Exception as error:  # offline, a proxy, a full disk: all mean "later"
        logger.info("The search model is not available yet (%s)", type(error).__name__)
        return False
    _broken = ""
    return True
