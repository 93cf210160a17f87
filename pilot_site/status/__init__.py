"""Whether Pilot works, and what to do if it does not."""
