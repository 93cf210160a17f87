"""Importing what the agents kept before Pilot was there.

For `import_transcripts`, `project_transcripts` finds the files and `past_sessions` stores them. For `import_memories`,
`agent_notes` reads the agents' own memory folders, and `observation_prompts` the prompts in an observations database.
`placeholders` keeps imported sessions until their checkout turns up. Each agent's formats are in `capture.agents`.
"""
