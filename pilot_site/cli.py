"""The entry point of `pilot-memory` and `manage.py`."""

import gc
import os
import sys

from capture.client import server
from memories.system import directories, processes
from pilot_site import __version__

GC_THRESHOLD = 20_000  # at the default of 700, collecting takes a tenth of a command's start
INTERRUPTED = 130  # a shell's exit status for Ctrl-C
APPS = ("pilot_site", "memories", "knowledge", "capture")


def main() -> None:
    arguments = sys.argv[1:]
    if processes.is_windows():
        sys.exit(processes.USE_WSL)
    if os.environ.get("PYTHONPATH") and not sys.flags.isolated:
        # A `capture` or `knowledge` package on that path would be imported in place of ours.
        os.execv(sys.executable, server.pilot_command(*arguments))
    try:
        data = directories.data_dir()
    except ValueError as error:
        sys.exit(str(error))
    if arguments in (["--version"], ["version"]):
        print(__version__)
        return
    if arguments == ["serve", "--background"] and server.is_data_folder_locked(data):
        return  # lost the race to start; leave before paying for Django

    gc.set_threshold(GC_THRESHOLD)
    os.environ["DJANGO_SETTINGS_MODULE"] = "pilot_site.settings"
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(command_overview())
        return
    try:
        _run(["pilot-memory", *arguments])
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run(argv: list[str]) -> None:
    """Run a command. Pilot's own bypass Django's dispatcher, which would obey a `--settings` inside a query."""
    import django
    from django.core import management

    django.setup()
    name = argv[1]
    app = management.get_commands().get(name)
    if app in APPS:
        management.load_command_class(app, name).run_from_argv(argv)
    else:
        management.execute_from_command_line(argv)


def command_overview() -> str:
    """Return the usage text, which lists Pilot's own commands without the thirty that Django adds."""
    import django
    from django.core import management

    django.setup()
    from memories.management.base import PilotCommand

    lines = ["Usage: pilot-memory COMMAND [--help]", ""]
    for name, app in sorted(management.get_commands().items()):
        if app not in APPS:
            continue
        command = management.load_command_class(app, name)
        if isinstance(command, PilotCommand):
            lines.append(f"  {name:20}{command.help}")
    return "\n".join(lines)
