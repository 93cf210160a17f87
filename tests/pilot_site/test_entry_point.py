"""What `pilot-memory` and the launchers do before Django is loaded."""

import json
import subprocess
import sys

from tests.support.machine import ROOT


def test_windows_is_told_to_use_wsl():
    on_windows = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    code = f"{on_windows}; from pilot_site import cli; cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "status"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "WSL" in done.stderr


def test_a_relative_data_folder_is_refused(pilot):
    done = pilot.run("status", check=False, env={"PILOT_MEMORY_DATA_DIR": "here"})
    assert done.returncode == 1
    assert done.stderr.startswith("PILOT_MEMORY_DATA_DIR must be an absolute path")


def test_a_hook_imports_nothing_slow(pilot, shop):
    pilot.cli("connect", "claude")
    (pilot.data / "server.starting").touch()
    command = [
        sys.executable,
        "-I",
        "-S",
        "-X",
        "importtime",
        ROOT / "pilot_site/__main__.py",
        "hook",
        pilot.data,
        "claude",
    ]
    payload = json.dumps({"session_id": "s", "cwd": str(shop), "hook_event_name": "Stop"})
    imported = set(subprocess.run(command, input=payload, capture_output=True, text=True).stderr.split())
    assert "capture.client.hook" in imported and not imported & {"re", "json", "socket", "typing", "django"}


def test_a_repository_cannot_shadow_our_packages(pilot, shop):
    for name in ("capture", "knowledge", "memories"):
        pilot.commit(shop, {f"{name}/__init__.py": "raise SystemExit('shadowed')"})
    assert json.loads(pilot.run("status", "--json", cwd=shop, env={"PYTHONPATH": "."}).stdout)["memories"] == 0
