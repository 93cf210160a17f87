"""Answers a query from the index. Start at `engine.run_search`, which calls each step in turn.

The docstring of `parameters.Filters` lists the steps for a new filter. A change to what a checkout may see goes in
`scopes`, and a change of order in `ranking` or `history_ranking`. `passages` chooses what the rows show, and
`prompt_hints` the memories that an agent is told of at a prompt.
"""
