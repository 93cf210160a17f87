"""The server's process.

`main.run_server` is its whole life, and `watchdog` guards its lock, history and queue meanwhile. `idle` says when it
may leave, and `footprint` keeps it small. `control` starts and stops it from another process. Periodic work belongs in
`pilot_site.tasks`.
"""
