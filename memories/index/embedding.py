"""Loads and runs the model that turns text into vectors. Search goes on by words while it is missing."""

import logging
import mmap
import platform
import re
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memories.index import analyzer, model_files
from memories.lib import caches
from memories.system import priority
from memories.text.strings import one_line, redact_and_strip

LIBRARIES = ("onnxruntime", "tokenizers")  # requirements.txt leaves the first out where it has no wheel
RECIPE = 1  # raise this when the same model would give other vectors
DIMENSIONS = 384
MAX_TOKENS = 256
MAX_CHARS = 3000
QUERIES_AT_ONCE = 4
RETRY_SECONDS = 15 * 60
LATIN_WORD = re.compile(r"[A-Za-z]{3,}")
SAMPLED_WORDS = 20
MIN_LETTERS_PER_TOKEN = 3  # in a word that the model knows
MAX_REASON_CHARS = 200
LOG_ONLY_FATAL = 4  # onnxruntime's severity level
ARRIVED_DAMAGED = "They arrived that way, so a proxy or a mirror may be changing them."

Vector = NDArray[np.float32]
logger = logging.getLogger(__name__)


class TokenTable:
    """Half of the model's weights, of which a text needs a few rows. They are read from the file, and not copied."""

    def __init__(self, weights: Path) -> None:
        from onnxruntime import OrtValue

        with open(weights, "rb") as file:
            self.mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        shape = (model_files.TOKEN_TABLE_ROWS, DIMENSIONS)
        rows: NDArray[np.uint8] = np.ndarray(shape, np.uint8, self.mapping, model_files.TOKEN_TABLE_OFFSET)
        self.value = OrtValue.ortvalue_from_numpy(rows)

    def release_rows(self) -> None:
        """Leave the rows that were read to the system's cache of files."""
        self.mapping.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    tokenizer: Any
    session: Any
    token_table: TokenTable

    def embed(self, text: str) -> Vector:
        # One text at a time: in a batch, a quantized model's result depends on the other texts.
        tokens = np.array([self._token_ids(text)], np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        outputs = self.session.run(None, inputs)
        self.token_table.release_rows()
        [token_vectors] = outputs[0]
        vector: Vector = token_vectors.mean(axis=0)
        return vector / np.linalg.norm(vector)

    def embed_at_low_priority(self, text: str) -> Vector:
        """Only the model's run is lowered, since a search may be waiting for a lock that the caller takes."""
        return _background_thread.submit(self.embed, text).result()

    def _token_ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text[:MAX_CHARS]).ids
        if len(ids) <= MAX_TOKENS:
            return ids
        end_marker = ids[-1]
        return [*ids[: MAX_TOKENS - 1], end_marker]

    def knows_most_words(self, text: str) -> bool:
        """Whether most of a text is real words. The tokenizer cuts anything else into very short tokens."""
        spaced = analyzer.CAMEL_CASE_BOUNDARY.sub(" ", text[:MAX_CHARS])
        sample = LATIN_WORD.findall(spaced)[:SAMPLED_WORDS]
        known_count = 0
        for word in sample:
            ids = self.tokenizer.encode(word, add_special_tokens=False).ids
            if len(word) >= MIN_LETTERS_PER_TOKEN * len(ids):
                known_count += 1
        return known_count > len(sample) / 2


class _State:
    """This process's model, and what it has tried in order to get one."""

    def __init__(self) -> None:
        self.loading = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.model: Model | None = None
        self.broken_signature = ""  # of the files that would not load
        self.next_download = 0.0  # the earliest, on the monotonic clock


_state = _State()
caches.on_clear(_state.reset)
_query_threads = ThreadPoolExecutor(QUERIES_AT_ONCE, "embedding")
_background_thread = ThreadPoolExecutor(1, "vectors", initializer=priority.lower_thread_priority)


def model_for_query(query: analyzer.Query) -> Model | None:
    """Return the model, if it is there and can read the query."""
    if query.is_latin and analyzer.is_english_enough(query.text):
        return load_model()
    return None


@caches.memoize(QUERIES_AT_ONCE)
def start_embedding(model: Model, query: str) -> Future[Vector]:
    """Embed a query on another core, while the search does the rest. Asking again gives the same future."""
    begun = threading.Event()

    def embed() -> Vector:
        begun.set()
        return model.embed(query)

    vector = _query_threads.submit(embed)
    begun.wait()  # or this thread keeps the GIL, and the other does not start until the vector is needed
    return vector


def load_model() -> Model | None:
    """Return the model, which is loaded on first use. Every search asks, so a missing one costs only a `stat`."""
    if _state.model or missing_libraries():
        return _state.model
    signature = model_files.files_signature()
    if not signature:
        return None
    with _state.loading:
        if not _state.model and signature != _state.broken_signature:
            _state.model = _try_loading()
            if not _state.model:
                _state.broken_signature = signature
    return _state.model


def _try_loading() -> Model | None:
    if model_files.damaged_files():
        logger.warning("The search model's files are damaged")
        return None
    try:
        model = _load_files(*model_files.cached_files())
    except Exception as error:  # both libraries raise plain Exception
        logger.exception("Could not load the search model")
        message = one_line(redact_and_strip(str(error)), MAX_REASON_CHARS)
        reason = message or type(error).__name__
        model_files.record_failure(f"The model would not load: {reason}")
        return None
    model_files.clear_failure()
    return model


def _load_files(weights: Path, vocabulary: Path) -> Model:
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.padding = None
    tokenizer.truncation = None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False  # which it would keep for each length of text
    options.log_severity_level = LOG_ONLY_FATAL
    token_table = TokenTable(weights)
    options.add_initializer(model_files.TOKEN_TABLE, token_table.value)
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return Model(model_name(), tokenizer.compile(), session, token_table)


@caches.memoize(1)
def missing_libraries() -> list[str]:
    return [name for name in LIBRARIES if not find_spec(name)]


def model_name() -> str:
    """Return the name that the index stores beside its vectors, to tell when they must be made again."""
    return f"{model_files.REPOSITORY} {model_files.REVISION} {RECIPE}"


def is_model_ready() -> bool:
    return not why_model_unavailable()


def why_model_unavailable() -> str:
    """Return why search goes by words alone, in sentences for the user. It is empty if the model can be used."""
    if _state.model:
        return ""
    missing = missing_libraries()
    if missing:
        python = f"Python {platform.python_version()}"
        system = f"{platform.system()} {platform.machine()}"
        return f"The model needs {missing[0]}, which is not installed. It may have no wheel for {python} on {system}."
    if not model_files.cached_files():
        return model_files.why_missing()
    failure = model_files.recorded_failure()
    if model_files.damaged_files():
        return f"The model's files in {model_files.cache_folder()} are damaged. {failure}".strip()
    return failure


def needs_download() -> bool:
    if missing_libraries():
        return False
    return not model_files.cached_files() or bool(model_files.damaged_files())


def download_model() -> bool:
    """Fetch the model if it is missing or damaged, and it has not been tried lately. Return whether it came."""
    now = time.monotonic()
    was_tried_lately = now < _state.next_download
    if _state.model or was_tried_lately or not needs_download():
        return False
    _state.next_download = now + RETRY_SECONDS
    try:
        model_files.fetch_files()
    except Exception as error:  # offline, a proxy, a full disk: all mean "later"
        failure = model_files.explain_download_error(error)
    else:
        failure = ARRIVED_DAMAGED if needs_download() else ""
    if failure:
        logger.info("The search model is not available yet. %s", failure)
        model_files.record_failure(failure)
        return False
    model_files.clear_failure()
    return True
