"""Reading agents' transcripts."""
