"""One folder for each agent. No code outside it names the agent, but for its registration in `capture.apps`."""
