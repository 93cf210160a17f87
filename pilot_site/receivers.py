"""What the site does before a command runs, and after a command or a page has changed something."""

from contextlib import suppress

from django.conf import settings
from django.dispatch import receiver

from capture.client import server
from capture.hints import saved_hints
from memories import signals
from pilot_site.erasure import cleanup
from pilot_site.server import control
from pilot_site.storage import data_folder


@receiver(signals.command_starting)
def prepare_for_command(**kwargs: object) -> None:
    data_folder.prepare_data_folder()
    control.replace_stale_server()


@receiver(signals.command_changed_history)
def catch_up_after_command(**kwargs: object) -> None:
    """Finish erasures and renew the hooks' files. A running server is told, and its answer is not awaited."""
    cleanup.finish_erasures()
    saved_hints.save_hook_files()
    with suppress(OSError, ValueError):
        connection = server.send_request(str(settings.DATA_DIR), "POST", "/sweep", b"", timeout=1)
        connection.close()


@receiver(signals.sharing_changed)
def renew_hook_files(**kwargs: object) -> None:
    saved_hints.save_hook_files()
