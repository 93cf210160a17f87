"""Rotating logs that hold no evidence."""

import logging
import sqlite3
import traceback
from logging.handlers import RotatingFileHandler
from typing import Any

from django.conf import settings
from django.db import OperationalError

from memories.redaction.redactor import redact

MAX_LOG_BYTES = 1 << 20
KEPT_LOGS = 3


class RedactingFormatter(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        # Most exceptions' messages can quote the text that caused them. The system's do not.
        kind, error, trace = exc_info
        text = "".join(traceback.format_tb(trace)) + kind.__name__
        if isinstance(error, OSError | OperationalError | sqlite3.OperationalError):
            text += f": {error}"
        return str(text)

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None
        return redact(super().format(record))


def start_logging() -> None:
    path = settings.DATA_DIR / "logs" / "pilot.log"
    handler = RotatingFileHandler(path, maxBytes=MAX_LOG_BYTES, backupCount=KEPT_LOGS, encoding="utf-8", delay=True)
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.raiseExceptions = False
    for name in ("pilot_site", "memories", "knowledge", "capture"):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in ("django.request", "waitress.queue"):
        logging.getLogger(name).setLevel(logging.ERROR)
