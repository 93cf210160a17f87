"""Whether Pilot works, and what to do if it does not.

`health` decides that cheaply, for every page's banner. `overview` adds the figures that Status shows, so a new figure
goes there. `doctor` has the slow checks, each with a remedy.
"""
