"""Stands in for `claude` and `codex` as providers, by the name that it is called by.

It follows $HOME/<name>.json, whose keys are all optional, and logs each request to $HOME/requests.jsonl.
"""

import json
import os
import re
import subprocess
import sys
import time

name, arguments, home = os.path.basename(sys.argv[0]), sys.argv[1:], os.environ["HOME"]
script = {}
if os.path.exists(f"{home}/{name}.json"):
    with open(f"{home}/{name}.json") as file:
        script = json.load(file)

if "crash" in script:
    sys.exit(script["crash"])
if arguments == ["--version"]:
    print(script.get("version", "9.0.0"))
    sys.exit()
if arguments[-1] == "status":
    sys.exit(script.get("signed_out", False) and not {"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"} & set(os.environ))
if arguments[0] == "features":
    print("hooks stable true")
    sys.exit()
if arguments[0] == "debug":
    print(json.dumps({"models": [{"slug": slug, "visibility": "list"} for slug in ("grand", "small-mini")]}))
    sys.exit()

request = sys.stdin.buffer.read().decode()
with open(f"{home}/requests.jsonl", "a") as file:
    entry = {"name": name, "text": request, "arguments": arguments, "environment": dict(os.environ)}
    file.write(json.dumps(entry | {"folder": os.listdir()}) + "\n")
if script.get("children"):
    for detached in (False, True):
        subprocess.Popen(["sleep", "600"], start_new_session=detached)
while script.get("flood"):
    print("x" * 100_000)
time.sleep(script.get("sleep", 0))
if "replay" in script:
    with open(script["replay"]) as file:
        sample = json.load(file)
    sys.stdout.write(sample["stdout"])
    sys.exit(sample["rc"])

answer = {"findings": script.get("findings", [])}
# Evidence that reads "LESSON <word>" becomes a finding of that name.
for number, word in re.findall(r"\[(\d+)\] \w+\n\| LESSON (\w+)", request):
    answer["findings"].append({"type": "discovery", "title": word, "narrative": word, "evidence": [int(number)]})
if "error" in script:
    print(json.dumps({"type": "turn.failed", "error": {"message": script["error"]}}))
    sys.exit(1)
if "OUTAGE" in request:
    print(json.dumps({"type": "result", "is_error": True, "api_error_status": 500, "result": "Server error"}))
    sys.exit(1)
if "FILTERED" in request:
    print(json.dumps({"type": "result", "is_error": True, "api_error_status": 400, "result": "Output blocked"}))
    sys.exit(1)
if "POISON" in request:
    answer = {"findings": 7}
usage = {"input_tokens": script.get("tokens", 100), "output_tokens": 20}
if "prose" in script:
    print(json.dumps({"type": "result", "is_error": False, "result": script["prose"]}))
elif name == "claude":
    print(json.dumps({"type": "assistant", "message": {"model": script.get("model", "claude-haiku")}}))
    print(json.dumps({"type": "result", "is_error": False, "structured_output": answer, "usage": usage}))
else:
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": json.dumps(answer)}}))
    print(json.dumps({"type": "turn.completed", "usage": usage}))
