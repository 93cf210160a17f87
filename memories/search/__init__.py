"""Answers a query from the index. Start at `engine.run_search`, which calls each step in turn.

A new filter goes in `parameters`, a change to what a checkout may see in `scopes`, and a change of order in `ranking`
or `history_ranking`. `prompt_hints` chooses the memories that an agent is told of at a prompt.
"""
