"""What Pilot tells an agent unasked.

A hook, or another agent, posts to `/context`. `dispatch.choose_hint` tells the moment from the request, and calls:

    a session or subagent starts    `start_hint`: rules and traps, and from `handoff` a session that was cut short
    the user sends a prompt         `prompt_hint`: memories that match it, and from `session_hint` a session
    a shell command has run         `error_hint`: a known error in its output, and what came next
    a file was read                 `file_hint`: memories that cite it, and a session that has just edited it

To say something new at one of these moments, add it to that module's `hint_for_...` function. Put the ids that it names
in `Hint.ids`, so that they are logged; `Recipient` can then tell what was given before. A start hint that must also
arrive while the server is down goes in `start_hint.start_texts_to_save` too, which `saved_hints` writes to a file.
Whatever that file lacked arrives at a prompt, when the hook asks again and names what it has given.

Four things limit a hint:

- The hook waits only 0.15 seconds at a prompt or after a command, and 0.4 at a start (see `capture.client.hook`). A
  later answer is dropped, so keep Git processes and large queries out of the usual case.
- The whole start hint must fit in `start_hint.MAX_HINT_BYTES`. Take a new part's length off `room`, as the handoff's
  is, and the rules and traps are shortened to make way.
- `dispatch` drops a hint that would take its recipient past the budget for a session.
- `capture` cannot import `knowledge`. Reach concepts through a search, or the registry in `memories.kinds`.

A new moment needs a module here, a `Moment` in `dispatch`, a `Recall.Kind`, its fields in `capture.api.ContextIn`, and
a hook event: handled in `capture.client.hook`, and installed by `capture.connections.integration`.
"""
