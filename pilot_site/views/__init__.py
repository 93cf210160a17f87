"""The Console's pages that span apps: home, status and erasing."""
