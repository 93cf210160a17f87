"""Distilling evidence into memories.

Start at `pipeline.capture_and_distil`, which goes from the hooks' notes to stored memories. `batches` cuts the
evidence, and `requests` writes what a provider gets with `instructions.md`: the evidence from `items`, the memories
from `related` and `groups`, and the marks from `repeated_requests`. `answers` has the form of the reply, and
`findings` decides what is believed of it. `attribution` gives a finding its files and branch, and `inheritance` what
it keeps of the memories that it supersedes. `backlog` feeds imported history into the queue.
"""
