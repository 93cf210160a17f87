"""What Pilot tells an agent unasked."""
