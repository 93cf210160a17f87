"""Reading the team's day files into the database.

Start with `incoming.read_if_changed`, which every search calls. `signatures` tells cheaply whether anything changed,
and `loader` reads what did. A new key in the JSONL format goes in `serializers`, which sharing and exports use too.
"""
