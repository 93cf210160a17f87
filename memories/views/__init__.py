"""The Console's pages for one memory and for Team sharing, and what all pages share."""
