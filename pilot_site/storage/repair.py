"""Writing again the small files in the data folder that can be worked out from something else."""

import logging
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from capture.client import agent_environment
from capture.connections import launchers
from capture.connections.integration import INTEGRATIONS
from capture.hints import saved_hints
from capture.providers import installations
from memories import exclusions
from memories.lib import files
from memories.lib.errors import Refused
from pilot_site.storage import data_folder

logger = logging.getLogger(__name__)


def paths() -> list[Path]:
    """Those that `repair_all_files` puts back."""
    data: Path = settings.DATA_DIR
    names = [
        *data_folder.FOLDERS,
        "logs/pilot.log",
        agent_environment.FILE,
        exclusions.LIST_FILE,
        exclusions.SPARE_FILE,
    ]
    return [
        *(data / name for name in names),
        *saved_hints.repairable_paths(),
        settings.SECRET_FILE,
        launchers.launcher_path("hook"),
        launchers.launcher_path("mcp"),
    ]


def repair_essential_files() -> None:
    """Those that must be right before the server answers."""
    files.write_if_changed(settings.SECRET_FILE, settings.SECRET_KEY.encode())
    with suppress(Refused):  # with no spare either, it needs the user, and `doctor` says so
        exclusions.repair_list()
    _repair_launchers()


def _repair_launchers() -> None:
    """Sound ones are left alone, since `connect` may have pointed them at another installation."""
    if all(map(launchers.is_launcher_valid, launchers.LAUNCHER_NAMES)):
        launchers.write_agents_file()
    elif any(map(installations.connected_homes, INTEGRATIONS.values())):
        launchers.write_launchers()
    else:
        launchers.refresh_launchers()


def repair_all_files() -> None:
    data_folder.make_folders()
    repair_essential_files()
    for name in saved_hints.repair_files():
        logger.warning("%s was damaged, and is written again", name)
