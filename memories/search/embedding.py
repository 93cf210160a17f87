"""The model that turns text into vectors. Search goes on by words while it is missing."""

import logging
import platform
import re
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memories.search import model_failures, model_files, words
from memories.search.model_files import FILES as FILES
from memories.search.model_files import REPOSITORY as REPOSITORY
from memories.search.model_files import cached as cached
from memories.text import clean, one_line

LIBRARIES = ("onnxruntime", "tokenizers")  # requirements.txt leaves the first out where it has no wheel
RECIPE = 1  # raise this when the same model would give other vectors
DIMENSIONS = 384
MAX_TOKENS = 256
MAX_CHARS = 3000
QUERIES_AT_ONCE = 4
RETRY_SECONDS = 15 * 60

Vector = NDArray[np.float32]
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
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
_broken = ""  # the stamp of the files that would not load
_last_download: float | None = None
_loading = threading.Lock()
_beside = ThreadPoolExecutor(QUERIES_AT_ONCE, "embedding")


@lru_cache(maxsize=QUERIES_AT_ONCE)
def begin(model: Model, query: str) -> Future[Vector]:
    """Embed a query on another core, while the search does the rest. Asking again gives the same work."""
    begun = threading.Event()

    def embed() -> Vector:
        begun.set()
        return model.embed(query)

    vector = _beside.submit(embed)
    begun.wait()  # or this thread keeps the GIL, and the other does not start until the vector is needed
    return vector


@cache
def missing_libraries() -> list[str]:
    return [name for name in LIBRARIES if not find_spec(name)]


def model_name() -> str:
    """What the index notes beside its vectors, to tell when they must be made again."""
    return f"{REPOSITORY} {model_files.REVISION} {RECIPE}"


def is_ready() -> bool:
    return not obstacle()


def obstacle() -> str:
    """Why search goes by words alone, in sentences for the user. Empty if it does not."""
    if _model:
        return ""
    if missing := missing_libraries():
        here = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
        return f"The model needs {missing[0]}, which is not installed. It may have no wheel for {here}."
    if not cached():
        return model_failures.why_missing()
    if model_files.damaged():
        return f"The model's files in {model_files.cache()} are damaged. {model_failures.noted()}".strip()
    return model_failures.noted()


def model() -> Model | None:
    """Every search asks, so a model that is missing costs no more than a look at a file."""
    global _model, _broken
    if _model or missing_libraries():
        return _model
    stamp = model_files.stamp()
    if not stamp:
        return None
    with _loading:
        if not _model and stamp != _broken:
            _model = _try_loading()
            _broken = "" if _model else stamp
    return _model


def _try_loading() -> Model | None:
    if model_files.damaged():
        logger.warning("The search model's files are damaged")
        return None
    try:
        loaded = _load(*cached())
    except Exception as error:  # both libraries raise plain Exception
        logger.exception("Could not load the search model")
        model_failures.note(f"The model would not load: {one_line(clean(str(error)), 200) or type(error).__name__}")
        return None
    model_failures.forget()
    return loaded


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
    return Model(model_name(), tokenizer.compile(), session)


def needs_download() -> bool:
    return not missing_libraries() and (not cached() or bool(model_files.damaged()))


def download() -> bool:
    """Fetch the model if it is missing or damaged, and it has not been tried lately. Returns whether it came."""
    global _last_download
    was_tried_lately = _last_download is not None and time.monotonic() - _last_download < RETRY_SECONDS
    if _model or was_tried_lately or not needs_download():
        return False
    _last_download = time.monotonic()
    try:
        model_files.fetch()
    except Exception as error:  # offline, a proxy, a full disk: all mean "later"
        failure = model_failures.of_download(error)
    else:
        failure = "They arrived that way, so a proxy or a mirror may be changing them." if needs_download() else ""
    if failure:
        logger.info("The search model is not available yet. %s", failure)
        model_failures.note(failure)
        return False
    model_failures.forget()
    return True
