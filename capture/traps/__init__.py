"""Errors that come up in more than one session, and their fixes. No model is involved.

Start at `learner`, which works them out from the history. `commands` parses a shell command and says what counts as
evading a safeguard; `fixes` decides what made the difference; `matching` tells whether two lines are one error;
`known_errors` has the look-ups for hints and pages. Which lines of an output are errors is decided in
`capture.events.error_lines`.
"""
