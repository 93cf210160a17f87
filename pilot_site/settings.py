"""Django's settings. Loading them writes nothing: `storage.data_folder` makes the data folder."""

import hashlib
import os
import secrets
import sqlite3
from pathlib import Path
from zoneinfo import ZoneInfo

import tzlocal

from memories.system.directories import data_dir
from pilot_site import __version__

# Native libraries read these as they load. Unasked, onnxruntime reports to Microsoft and BLAS spins a thread per core.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    OPENBLAS_NUM_THREADS="1",
)

VERSION = __version__
SITE_DIR = Path(__file__).resolve().parent
DATA_DIR = Path(data_dir())
HISTORY_FILE = DATA_DIR / "history.sqlite3"
INDEX_FILE = DATA_DIR / "index.sqlite3"
QUEUE_FILE = DATA_DIR / "queue.sqlite3"
SECRET_FILE = DATA_DIR / "secret_key"


def _secret_key() -> str:
    """Return the stored key, or a new one if that is missing or cut short. The server then stores the new one."""
    new = secrets.token_urlsafe(50)
    try:
        stored = SECRET_FILE.read_text()
    except (OSError, ValueError):
        return new
    if len(stored) < len(new):
        return new
    return stored


SECRET_KEY = _secret_key()

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "pilot_site.urls"
API_URLCONF = "pilot_site.api"  # for the API's requests, so that a server which only agents use never loads the Console
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
USE_I18N = False
try:
    TIME_ZONE = ZoneInfo(tzlocal.get_localzone_name() or "UTC").key
except (LookupError, ValueError, OSError):
    TIME_ZONE = "UTC"
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 << 20

INSTALLED_APPS = [
    "pilot_site",
    "memories",
    "knowledge",
    "capture",
    "django.contrib.admin.apps.SimpleAdminConfig",  # `urls` finds the tables, once the Console is opened
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]

MIDDLEWARE = [
    "pilot_site.middleware.guard_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "pilot_site.middleware.route_api_requests",
    "pilot_site.server.idle.note_requests",
    "pilot_site.middleware.api_errors_as_json",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "pilot_site.middleware.SignInRequired",  # before the CSRF check, so that a form sent when signed out is told so
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]

_templates = SITE_DIR / "templates"  # in a wheel
if not _templates.is_dir():
    _templates = SITE_DIR.parent / "templates"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "pilot_site.context_processors.console",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
WHITENOISE_ALLOW_ALL_ORIGINS = False

# Cookies ignore ports, so two data folders need different names.
_suffix = hashlib.sha256(os.fsencode(DATA_DIR)).hexdigest()[:10]
SESSION_COOKIE_NAME = f"pilot_session_{_suffix}"
CSRF_COOKIE_NAME = f"pilot_csrf_{_suffix}"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "memories.views.pages.csrf_failure"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

# Other versions can lose a commit when two connections checkpoint at once: sqlite.org/wal.html#the_wal_reset_bug
_version = sqlite3.sqlite_version_info
_BACKPORTED_IN = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
_wal_is_safe = _version >= _BACKPORTED_IN.get(_version[:2], (3, 51, 3))
JOURNAL_MODE = "wal" if _wal_is_safe else "delete"

# A batch of a large import changes more pages than the cache holds, and would write many of them several times.
KEEP_DIRTY_PAGES = "PRAGMA cache_spill=8000"
# Each thread has a cache for each database, of 2 MB by default, beside the one that the system keeps for them all.
SMALL_CACHE = "PRAGMA cache_size=-256"
# Otherwise the write-ahead log stays as large as it has ever been, for as long as the server runs.
SHRINK_LOG = "PRAGMA journal_size_limit=1000000"

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": HISTORY_FILE,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": f"PRAGMA secure_delete=ON; {KEEP_DIRTY_PAGES}; {SMALL_CACHE}; {SHRINK_LOG}",
        },
    }
}

# In this process's memory. See `memories.lib.caches`.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 1000},
    }
}

HUEY = {
    "name": "pilot",
    "huey_class": "memories.lib.waking_huey.WakingHuey",
    "immediate": False,
    "results": False,
    # The server makes a new queue at each start, since the work itself lives in rows.
    "connection": {"filename": str(QUEUE_FILE), "create_tables": False, "journal_mode": "memory", "fsync": False},
}

LOGGING_CONFIG = None  # see pilot_site.storage.data_folder
