"""The Console's pages for one memory and for Team sharing.

`pages` and `search_box` hold what the pages of every app share. A new page needs a view here, a line in `urls.py` and
a template in `templates/memories/`.
"""
