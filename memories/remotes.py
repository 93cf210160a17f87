"""The spellings of a remote's address: `host/path` in lower case, with no scheme, port or credentials.

Two addresses are of one repository if they have a spelling in common.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from memories import git, ssh_config

USER_AND_HOST = r"(?:[^/?#]*@)?(?P<host>\[[^/\]]*\]|[^/?#:@]+)"
URL = re.compile(rf"(?P<scheme>[\w+.:-]+)://{USER_AND_HOST}(?::(?P<port>\d*))?(?:/(?P<path>.*))?")
SCP = re.compile(r"(?:[^/:]*@)?(?P<host>\[[^/\]]*\]|[^/:@]+):(?!//)(?P<path>.*)")
TUNNEL = re.compile(r"localhost|127\.[\d.]+|::1")

# The hosts that take SSH on port 443.
USUAL_HOSTS = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}
AZURE_FORMS = [
    re.compile(r"(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/(?P<owner>[^/]+)/(?P<project>[^/]+)/(?P<name>[^/]+)"),
    re.compile(
        r"(?:dev\.azure\.com/)?(?P<owner>[^/.]+)(?:\.visualstudio\.com(?:/defaultcollection)?)?"
        r"(?:/(?P<project>[^/]+))?/_(?:git|ssh)(?:/_optimized|/_full)?/(?P<name>[^/]+)"
    ),
]
AZURE_HOST = re.compile(r"(?:ssh\.)?dev\.azure\.com|[^.]+\.visualstudio\.com")
BITBUCKET_PORT = "7999"
BITBUCKET_HOST = re.compile(r"bitbucket|stash")
BITBUCKET_CONTEXT = re.compile(r"^(?:bitbucket|stash|git)/(?=scm/[^/]+/[^/]+$)")
OTHER_FORGE = re.compile(r"github|gitlab|gitea|forgejo|codeberg|^bitbucket\.org$")

Rewrites = list[tuple[str, str]]  # `insteadOf`: how an address starts, and what Git puts in place of that


@dataclass(frozen=True)
class Address:
    host: str
    path: str
    scheme: str = ""  # none in scp's form
    port: str = ""

    def __str__(self) -> str:
        return f"{self.host}/{self.path}"

    @property
    def is_ssh(self) -> bool:
        return not self.scheme or "ssh" in self.scheme


@dataclass(frozen=True)
class Remote:
    spellings: tuple[str, ...] = ()
    written: tuple[str, ...] = ()  # with nothing resolved, as older lists of what is erased or kept out have it


@dataclass
class Config:
    """What Git's configuration says about a repository's remotes."""

    urls: dict[str, list[str]] = field(default_factory=dict)
    rewrites: Rewrites = field(default_factory=list)
    common_rewrites: Rewrites = field(default_factory=list)  # those that hold in other repositories too


def config_of(repository: git.Repository) -> Config:
    wanted = r"^(remote\..*\.url|url\..*\.insteadof)$"
    fields = repository.ask("config", "-z", "--show-origin", "--get-regexp", wanted).split("\0")
    config = Config()
    for origin, setting in zip(fields[0::2], fields[1::2], strict=False):
        file = Path(os.path.realpath(repository.root / origin.removeprefix("file:")))
        is_own = file.is_relative_to(repository.common_dir.resolve())
        if origin.startswith("file:") and not is_own and _is_in_a_working_tree(file, repository):
            continue  # an included file that anyone who commits can write
        key, _, value = setting.partition("\n")
        section, _, name = key.rpartition(".")[0].partition(".")
        if section == "remote":
            config.urls.setdefault(name, []).append(value)
        else:
            config.rewrites.append((value, name))
            if not is_own:
                config.common_rewrites.append((value, name))
    return config


def _is_in_a_working_tree(file: Path, repository: git.Repository) -> bool:
    around = filter(None, map(git.at, file.parents))
    return any(one.common_dir == repository.common_dir for one in around)


def of(config: Config, root: Path) -> Remote:
    """`origin`, or else the first."""
    name = "origin" if "origin" in config.urls else min(config.urls, default="")
    urls = list(filter(None, config.urls.get(name, [])))
    found = [spelling for url in urls for spelling in spellings(url, root, config.rewrites)]
    # A clone of another checkout is told by its root commit.
    found = [one for one in found if not (one.startswith("/") and git.at(Path(one.removesuffix("/.git"))))]
    written = [str(address) for address in map(_parse, urls) if address]
    return Remote(tuple(dict.fromkeys(found)), tuple(written))


def spellings(url: str, root: Path, rewrites: Rewrites) -> list[str]:
    """The best first."""
    real = _rewritten(url, rewrites)
    if address := _parse(real):
        found = list(_at_forge(_past_alias(address)))
    elif real.startswith("file://") or not re.match(r"[^/]+:", real):
        found = [os.path.realpath(root / real.removeprefix("file://"))]
    else:
        found = [hashlib.sha256(real.encode()).hexdigest()]  # there may be a password anywhere in it
    # A host that is sent to a mirror or an IP address keeps its name. A shorthand such as `gh:` means nothing alone.
    for named in (address, _parse(url)):
        if named and "." in named.host:
            found += _at_forge(named)
    return list(dict.fromkeys(found))


def respellings(stored: str, rewrites: Rewrites) -> set[str]:
    """For a spelling whose address can no longer be read, so that its scheme is not known."""
    host, _, path = stored.partition("/")
    if not (host and path):
        return {stored}
    urls = [f"{host}:{path}", f"ssh://{host}/{path}", f"https://{host}/{path}"]
    lowered = [(start.lower(), base) for start, base in rewrites]
    return {stored, *(spelling for url in urls for spelling in spellings(url, Path("/"), lowered))}


def name_in(spelling: str) -> str:
    """The repository's own name."""
    return unquote(spelling).rpartition("/")[2].removesuffix(".git")


def _rewritten(url: str, rewrites: Rewrites) -> str:
    """As in Git, the longest match wins."""
    matching = [(start, base) for start, base in rewrites if url.startswith(start)]
    start, base = max(matching, key=lambda rewrite: len(rewrite[0]), default=("", ""))
    return base + url.removeprefix(start)


def _parse(url: str) -> Address | None:
    match = URL.fullmatch(url) or SCP.fullmatch(url)
    if not match or url.startswith("file://"):
        return None
    parts = {name: value.lower() for name, value in match.groupdict("").items()}
    parts["path"] = parts["path"].strip("/").removesuffix(".git")
    return Address(**parts)


def _past_alias(address: Address) -> Address:
    if not address.is_ssh:
        return address
    destination = ssh_config.destination(address.host)
    if TUNNEL.fullmatch(destination.host):  # each port leads to another machine
        return address
    return replace(address, host=destination.host, port=address.port or destination.port)


def _at_forge(address: Address) -> Iterator[str]:
    host, path = USUAL_HOSTS.get(address.host, address.host), unquote(address.path).lower()
    plain = f"{host}/{path}"
    if AZURE_HOST.fullmatch(host):
        yield _at_azure(plain)
    elif OTHER_FORGE.search(host) and address.port != BITBUCKET_PORT:
        yield plain
    elif not address.is_ssh:
        yield f"{host}/{BITBUCKET_CONTEXT.sub('', path)}"
        yield plain
    else:
        # Bitbucket Server's SSH address lacks the `scm/` of its other one. Elsewhere that can be a group's name.
        at_bitbucket = [f"{host}/scm/{path}"] if path.count("/") == 1 else []
        if address.port == BITBUCKET_PORT or BITBUCKET_HOST.search(host):
            yield from [*at_bitbucket, plain]
        else:
            yield plain
            if address.scheme:  # the form that it gives out, on whatever port
                yield from at_bitbucket


def _at_azure(spelling: str) -> str:
    for form in AZURE_FORMS:
        if match := form.fullmatch(spelling):
            project = match["project"] or match["name"]  # it may be left out where they are the same
            return f"dev.azure.com/{match['owner']}/{project}/_git/{match['name']}"
    return spelling
