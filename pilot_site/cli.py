"""The entry point of `pilot-memory` and `manage.py`."""

import gc
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

from pilot_site import __version__
from pilot_site.client import home, server

GC_THRESHOLD = 20_000  # at the default of 700, collecting takes a tenth of a command's start


def main() -> None:
    if os.environ.get("PYTHONPATH") and not sys.flags.isolated:
        # A `capture` or `knowledge` package on that path would be imported in place of ours.
        os.execv(sys.executable, server.command(*sys.argv[1:]))
    try:
        home.data_dir()
    except ValueError as error:
        sys.exit(str(error))
    if sys.argv[1:] in (["--version"], ["version"]):
        print(__version__)
        return
    if sys.argv[1:] == ["serve", "--background"] and server.is_locked(home.data_dir()):
        return  # lost the race to start; leave before paying for Django

    gc.set_threshold(GC_THRESHOLD)
    os.environ["DJANGO_SETTINGS_MODULE"] = "pilot_site.settings"
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print(overview())
        return
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line(["pilot-memory", *sys.argv[1:]])
    except KeyboardInterrupt:
        sys.exit(130)


def overview() -> str:
    """Pilot's own commands, without the thirty that Django adds."""
    import django

    django.setup()
    package = import_module("pilot_site.management.commands")
    rows = [
        f"  {module.name:20}{import_module(f'{package.__name__}.{module.name}').Command.help}"
        for module in iter_modules(package.__path__)
    ]
    return "\n".join(["Usage: pilot-memory COMMAND [--help]", "", *rows])
