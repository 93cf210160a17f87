"""The data folder: making, migrating, backing up and repairing it."""
