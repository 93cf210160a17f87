"""What users and agents do with concepts: read, save, edit in a form, search, import, export and recover.

Start at `operations`, which the API, the command and the Console all call. A field that they should take or give out
goes in `schemas`.
"""
