"""The Console's pages that span apps: home, status, erasing and signing in. Their templates are in `templates/`."""
