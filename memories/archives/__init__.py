"""Reading the team's day files, which the code also calls *archives*, into the database.

Start with `incoming.read_if_changed`, which every search calls. `signatures` tells cheaply whether anything changed,
and `loader` reads what did. `serializers` has the JSONL format, which sharing and exports use too. A new key there is
only one of the steps for a new field, which the docstring of `memories.models.Memory` lists.
"""
