"""The data folder: making, migrating, backing up and repairing it.

Start at `data_folder.prepare_data_folder`, which runs before most commands. A new file that backups must hold goes in
`backup_files.FILES`, and one that the server can write again goes in `repair`.
"""
