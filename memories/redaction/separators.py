"""What may stand between a name and its value. Each pattern starts where the name ends, and ends at the value."""

import re

QUOTE = r"""(?:\\?["'`])"""
STRING_AHEAD = rf"(?=(?:[bBrRuULN@]|br|rb)?{QUOTE})"
EMPHASIS = r"[`*]{0,2}"

# The name is one field, and the value is another.
VALUE_FIELD = r"(?:\w{1,10}:)?(?:(?:Parameter|default)?[Vv]alue|default|content)"
RECORD = rf"""
    # JSON, YAML, XML attributes and keyword arguments
    {QUOTE}? (?:,|(?=\s|\\n)) (?:\s|\\n){{0,40}}+
    (?:{QUOTE}?type{QUOTE}?[ ]?[:=][ ]?\S{{1,20}}\s{{1,40}}+)?
    {QUOTE}?{VALUE_FIELD}{QUOTE}? [ ]{{0,20}}(?:=>|[:=])[ ]*+
    # A Terraform block
  | "[ ]\{{ [^{{}}]{{0,300}}? \b(?:default|value)[ ]*+=[ ]*+(?=")
    # A later option of the same command
  | {QUOTE}?[ ](?:[^\n|;&]{{0,80}}?[ ])? --(?:body|value|secret-string)[ =]
"""
ELEMENT = r"""
    (?: (?P<sibling></\w{1,20}>\s{0,40}+<(?:string|value|td)>)  # <key>TOKEN</key><string>…
      | ["']?(?:[ ][\w:]{1,30}="[^"<>]{0,200}+"){0,4}>  # <password>…, or <entry name="password">…
    )
    \s{0,40}+ (?:<value>)? (?:<!\[CDATA\[)?
    (?= (?P<content>[^<\]\n]{1,4000}+) (?:\]\]>)? \s{0,40}+ </(?P<tag>[\w:.-]{1,80}+) )
"""
TYPED = rf"""
    (?: \??[ ]?:[ ]? (?:&'static[ ])? [\w&?*](?:[\w&?.:\[\]<>]|[ ]?\|[ ]?|;[ ]){{0,40}}?  # key: Optional[str]
      | [ ]++(?i:(?:as[ ])?string|\[\]byte|text|n?varchar2?\(\w{{1,5}}\))  # Go, Visual Basic and SQL
      | \[\w{{0,20}}\]  # char key[]
      | [ ]\{{[ a-z;]{{1,30}}\}}  # a property in C#
    )
    [ ]*+:?=[ ]*+
    (?=[\w:.\[\]]{{0,20}}\(?(?:default=|@)?{QUOTE})  # only a string, or a call that takes one
"""
BLOCK = r":[ ][>|][+-]?\s{1,40}+"  # YAML's value on the next line
FALLBACK = rf"""
    {QUOTE}?[\])]? [ ](?:\|\||\?\?|\?:|or)[ ] {STRING_AHEAD}  # process.env.TOKEN || "…"
  | {QUOTE}\)[ ]\{{[ ] {STRING_AHEAD}  # Ruby's ENV.fetch with a block
  | :-(?=\w)  # the shell's default
"""
COMPARISON = rf"{QUOTE}?[\])]? [ ]?[=!]==?[ ]? {STRING_AHEAD}"
ASSIGNED = rf"""
    (?:[ ]\d|[ ]\([\w ]{{1,20}}\))?  # the rest of a label, as in "API key (staging)"
    {QUOTE}?\]?\*{{0,2}}
    [ \t]*+  # aligned settings leave any amount of room
    (?P<sign> := | <<< | => | \?= | \|\|= | \?\?= | <- | =(?![=~]) | :(?![:/]) )
    (?:(?:\*\*|</b>|</strong>)(?=[ ]))?
    [ \t]*+
    (?P<next_line> [(\[]?(?:\r?\n){{1,2}}[ \t]*+(?:-[ ])? (?=[^\s:]{{1,200}}+\r?$) )?
"""
PAIR = rf"{QUOTE},[ ]*+{STRING_AHEAD}"  # define("DB_PASSWORD", "…")
CALL = rf"\({STRING_AHEAD}"  # setPassword("…")
CELL = rf"{EMPHASIS}[ ]*+[|│][ ]*+ (?=[^\s|│]{{1,200}}+[ ]*+(?:[|│]|$))"  # only a cell of one word
PROSE = rf"""
    {EMPHASIS}[ ]
    (?: for[ ]\S{{1,40}}?(?::|[ ]is)  # the password for admin is …
      | (?:is[ ]now|is|was|to):?
      | [-–—→] | -> | \.{{3,60}}
    )(?:[ ]?\n[ ]{{0,40}}|[ ])  # the line may have been wrapped
"""
SPACED = rf"{QUOTE}?[ \t]++(?![-(])"

# The first form that fits is taken, and the match's last group is its name. `assignments.Assignment` sets each form's
# threshold, which for a new one is Rating.WORDS.
FORMS = {
    "record": RECORD,
    "element": ELEMENT,
    "typed": TYPED,
    "block": BLOCK,
    "fallback": FALLBACK,
    "comparison": COMPARISON,
    "assigned": ASSIGNED,
    "pair": PAIR,
    "call": CALL,
    "cell": CELL,
    "prose": PROSE,
    "spaced": SPACED,
}
NAMED_FORMS = [f"(?P<{form}>{pattern})" for form, pattern in FORMS.items()]
SEPARATOR = re.compile("|".join(NAMED_FORMS), re.VERBOSE | re.MULTILINE)

# After a separator: a call or a list that starts with a string. In a conversion such as bytes("…"), that string is the
# value. In any other call, it may be a key to look up.
WRAPPER = re.compile(
    rf"""
    (?:new[ ])?
    (?: (?P<conversion> \[\]byte | String(?:::from)? | Secret\w{{0,10}}(?:::new)? | Some | Buffer\.from | bytes | str )
      | [\w.:]{{1,40}}+
    )
    \((?:default=)?{STRING_AHEAD}
    | \[(?=["'])
    """,
    re.VERBOSE,
)
# A record that has its value first. This one ends where the name starts.
VALUE_FIRST = re.compile(
    r"""
    [{<,\s]"?value"?[ ]?[:=][ ]?
    (?= "[^"\n]*",?\s* "?(?:name|key)"?[ ]?[:=][ ]?"\Z )
    """,
    re.VERBOSE | re.IGNORECASE,
)
