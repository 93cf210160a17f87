"""Adding Pilot to an agent's configuration, and removing it."""
