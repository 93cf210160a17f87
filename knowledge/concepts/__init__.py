"""What users and agents do with concepts: read, save, edit in a form, search, import, export and recover.

Start at `operations`, which the API, the command and the Console all call. A new field goes in `schemas`. To be
saved, it must also be in `operations.FRONTMATTER_KEYS`, and to be given out, in `operations._concept_detail`.
"""
