"""Reading the team's day files into the database."""
