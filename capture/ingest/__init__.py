"""From a hook's note in the spool to stored evidence."""
