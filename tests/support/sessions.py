"""What the tests of sessions, traps and synthesis have in common."""

from datetime import UTC, datetime, timedelta

from capture.traps import learner

GOAL = "Implement partial refunds"
WORK = [("user", GOAL), ("agent", "Step 1 of 3."), ("Write", {"file_path": "/work/shop/refunds.sql"}, "ok")]
LIMIT = {"type": "assistant", "isApiErrorMessage": True, "message": {"content": "You've hit your limit"}}
ERROR = "sh: python: command not found"


def ago(**span):
    moment = datetime.now(UTC) - timedelta(**span)
    return moment.isoformat()


def failing(command, output):
    return ("command", f"$ {command}\n{output}", True)


def passing(command, output="ok"):
    return ("command", f"$ {command}\n{output}")


FAILURE = failing("python app.py", ERROR)
FIX = passing("python3 app.py")


class Project:
    """A project in a plain folder, which is quicker to make than a repository, unless it is given one."""

    def __init__(self, pilot, folder=None):
        self.pilot = pilot
        self.folder = folder or pilot.folder / "notes"
        self.folder.mkdir(exist_ok=True)
        self.past_sessions = 0

    def meet(self, *events, times=1, **fields):
        """Post the same events in each of some new sessions, named past0, past1 and so on."""
        for _ in range(times):
            self.pilot.post(self.folder, *events, session=f"past{self.past_sessions}", **fields)
            self.past_sessions += 1
        learner.learn_from_new_evidence()

    def hint(self, output=ERROR, command="python manage.py", **fields):
        """What a new session is told after a shell command."""
        return self.pilot.context(self.folder, command=command, output=output, **fields)

    def context(self, **fields):
        return self.pilot.context(self.folder, **fields)

    def save(self, title, narrative="", **fields):
        return self.pilot.save(self.folder, title, narrative, **fields)

    def tell(self, *texts, **fields):
        return self.pilot.tell(self.folder, *texts, **fields)

    def post(self, *events, **fields):
        return self.pilot.post(self.folder, *events, **fields)

    def titles(self, query="", **options):
        return self.pilot.titles(self.folder, query, **options)

    def flush(self, *texts, **fields):
        """Post some prompts, and have all that is pending distilled. Returns what the command printed."""
        if texts:
            self.tell(*texts, **fields)
        return self.pilot.cli("flush")

    def distil(self, text, *findings, session="s1"):
        """The same for one prompt, with a provider that answers with these findings."""
        self.pilot.provider("claude", findings=findings)
        self.flush(text, session=session)
