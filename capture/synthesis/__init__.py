"""Distilling evidence into memories.

Start at `pipeline.capture_and_distil`, which goes from the hooks' notes to stored memories. What a provider is asked
is in `instructions.md` and `batches`. What is believed of its answer is in `findings`, and `attribution` gives each
finding its files and branch. `backlog` feeds imported history into the queue.
"""
