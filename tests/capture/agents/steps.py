"""Transcript lines that these tests share, and the evidence that comes of them."""

from capture.models import Evidence
from tests.support.machine import SAMPLES


def said(kind="prompt", **conditions):
    rows = Evidence.objects.filter(kind=kind, **conditions).order_by("pk")
    return list(rows.values_list("text", flat=True))


def texts(**conditions):
    return list(Evidence.objects.filter(**conditions).order_by("pk").values_list("text", flat=True))


def sample(agent):
    return SAMPLES / agent / "transcripts/1-bugfix-interactive.jsonl"


def user(text, **fields):
    return {"type": "user", "message": {"content": text}} | fields


def script(code, printed, call="c1", status="Script completed"):
    return [
        {"type": "custom_tool_call", "name": "exec", "call_id": call, "input": code},
        {"type": "custom_tool_call_output", "call_id": call, "output": f"{status}\nOutput:\n{printed}"},
    ]
