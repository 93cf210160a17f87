"""What differs between operating systems. Only `process_control` needs more than the standard library."""
