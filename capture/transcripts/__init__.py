"""What the readers of agents' transcripts and notes share."""
