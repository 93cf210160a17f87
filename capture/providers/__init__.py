"""Asking a model through an agent's CLI, under the account that the session itself used.

Start at `routes.available_routes`, which says where a session's evidence may go, then read `calls.ask_provider`.
`accounts` works out the account and finds its credentials, `conditions` records how calls have gone, and `spend` keeps
the daily ceiling. What differs between agents is declared in `interface`, and implemented in `capture.agents.NAME`.
README.md has the rules for accounts and credentials.
"""
