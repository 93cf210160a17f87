"""Rewriting the small files in the data folder that can be derived from something else."""

import logging
from contextlib import suppress

from django.conf import settings

from capture.connections import launchers
from capture.connections.integration import INTEGRATIONS
from capture.evidence import erasure_log
from capture.hints import saved_hints
from capture.providers import installations
from memories import exclusions
from memories.lib import files
from memories.lib.errors import Refused
from pilot_site.storage import data_folder

logger = logging.getLogger(__name__)


def repair_all_files() -> None:
    """Put back each folder and derived file that is missing or damaged. The sweep does this every minute."""
    data_folder.make_folders()
    repair_essential_files()
    repaired = [erasure_log.log_path().name] if erasure_log.repair_log() else []
    repaired += saved_hints.repair_hook_files()
    for name in repaired:
        logger.warning("%s was damaged, and is written again", name)


def repair_essential_files() -> None:
    """Repair the files that must be right before the server answers: its key, the exclusions and the launchers."""
    files.write_if_changed(settings.SECRET_FILE, settings.SECRET_KEY.encode())
    with suppress(Refused):  # both copies of the list are damaged, which `doctor` reports
        exclusions.repair_list()
    # Valid launchers are left alone, since `connect` may have pointed them at another installation.
    if all(map(launchers.is_launcher_valid, launchers.LAUNCHER_NAMES)):
        launchers.write_agents_file()
        launchers.write_read_filter()
    elif any(map(installations.connected_homes, INTEGRATIONS.values())):
        launchers.write_launchers()
    else:
        launchers.refresh_launchers()
