"""Restoring a backup, by merging it into the data folder. `storage.backup_files` writes backups.

Start at `restore.restore_backup`. A new field is copied without any change here, and a new model needs a step in
`record_merge`. Throughout, `old` is a project in the backup, and `project` is the same one in this data folder.
"""
