"""Telling whether two remote URLs name the same repository.

A URL is normalized to one or more spellings: `host/path` in lower case, with no scheme, port or credentials. Two URLs
name the same repository if they have a spelling in common. Git's `insteadOf`, SSH aliases and the conventions of
hosting services are all taken into account.
"""

import glob
import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from memories.git import config, repos
from memories.lib import files

SYSTEM_SSH_CONFIG = Path("/etc/ssh/ssh_config")
MAX_SSH_CONFIG_BYTES = 4 << 20
SSH_SETTING = re.compile(r"\s*(?P<keyword>host|match|include|hostname|port)(?:\s*=\s*|\s+)(?P<value>.*)", re.IGNORECASE)

USER_AND_HOST = r"(?:[^/?#]*@)?(?P<host>\[[^/\]]*\]|[^/?#:@]+)"
URL = re.compile(rf"(?P<scheme>[\w+.:-]+)://{USER_AND_HOST}(?::(?P<port>\d*))?(?:/(?P<path>.*))?")
SCP = re.compile(r"(?:[^/:]*@)?(?P<host>\[[^/\]]*\]|[^/:@]+):(?!//)(?P<path>.*)")
HAS_SCHEME = re.compile(r"[^/]+:")
TUNNEL = re.compile(r"localhost|127\.[\d.]+|::1")

# The hosts that take SSH on port 443, and the usual name of each.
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


class Rewrite(NamedTuple):
    """One of Git's `url.<base>.insteadOf` settings."""

    start: str  # how an address starts
    base: str  # what Git puts in place of that


Rewrites = list[Rewrite]


@dataclass
class RemoteConfig:
    """What Git's configuration says about a repository's remotes."""

    urls: dict[str, list[str]] = field(default_factory=dict)
    rewrites: Rewrites = field(default_factory=list)
    common_rewrites: Rewrites = field(default_factory=list)  # from the user's or the system's configuration


@dataclass(frozen=True)
class Remote:
    """The spellings of one remote's URLs."""

    spellings: tuple[str, ...] = ()
    # With no alias or rewrite resolved, as older lists of erasures and exclusions have it.
    written: tuple[str, ...] = ()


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


@dataclass
class SshDestination:
    """The host and port that an SSH alias leads to. As in ssh, the first value given for each wins."""

    alias: str
    host_name: str = ""
    port: str = ""

    @property
    def host(self) -> str:
        return self.host_name or self.alias


def read_remote_config(repository: repos.Repository) -> RemoteConfig:
    """Return the repository's remote URLs and `insteadOf` settings, except from files in a working tree."""
    remote_config = RemoteConfig()
    for setting in config.read_settings(repository):
        file = Path(os.path.realpath(setting.file)) if setting.file else None
        is_own = file is not None and file.is_relative_to(repository.common_dir.resolve())
        if file and not is_own and _is_in_a_working_tree(file, repository):
            continue  # an included file that anyone who commits can write
        section, _, rest = setting.key.partition(".")
        name, _, _ = rest.rpartition(".")
        if section == "remote":
            remote_config.urls.setdefault(name, []).append(setting.value)
        elif section == "url":
            rewrite = Rewrite(start=setting.value, base=name)
            remote_config.rewrites.append(rewrite)
            if not is_own:
                remote_config.common_rewrites.append(rewrite)
    return remote_config


def _is_in_a_working_tree(file: Path, repository: repos.Repository) -> bool:
    for folder in file.parents:
        enclosing = repos.repository_at(folder)
        if enclosing and enclosing.common_dir == repository.common_dir:
            return True
    return False


def main_remote(remote_config: RemoteConfig, root: Path) -> Remote:
    """Return the spellings of `origin`, or else of the remote that is first by name."""
    name = "origin"
    if name not in remote_config.urls:
        name = min(remote_config.urls, default="")
    spellings = []
    written = []
    for url in filter(None, remote_config.urls.get(name, [])):
        for spelling in normalize_url(url, root, remote_config.rewrites):
            is_checkout = spelling.startswith("/") and repos.repository_at(Path(spelling.removesuffix("/.git")))
            if not is_checkout:  # a clone of another checkout is recognised by its root commit
                spellings.append(spelling)
        address = _parse_url(url)
        if address:
            written.append(str(address))
    return Remote(tuple(dict.fromkeys(spellings)), tuple(written))


def normalize_url(url: str, root: Path, rewrites: Rewrites) -> list[str]:
    """Return a URL's spellings, the best first. A local path, which may be relative to `root`, is made absolute."""
    rewritten = url
    matching = [rewrite for rewrite in rewrites if url.startswith(rewrite.start)]
    if matching:
        longest = max(matching, key=lambda rewrite: len(rewrite.start))  # as in Git
        rewritten = longest.base + url.removeprefix(longest.start)

    address = _parse_url(rewritten)
    if address:
        spellings = _forge_spellings(_resolve_ssh_alias(address))
    elif rewritten.startswith("file://") or not HAS_SCHEME.match(rewritten):
        spellings = [os.path.realpath(root / rewritten.removeprefix("file://"))]
    else:
        spellings = [hashlib.sha256(rewritten.encode()).hexdigest()]  # there may be a password anywhere in it
    # A host that is sent to a mirror or an IP address keeps its name. A shorthand such as `gh:` means nothing alone.
    for named in (address, _parse_url(url)):
        if named and "." in named.host:
            spellings += _forge_spellings(named)
    return list(dict.fromkeys(spellings))


def equivalent_addresses(stored: str, rewrites: Rewrites) -> set[str]:
    """Return every spelling that a stored one could have today. Its scheme is lost, so each scheme is tried."""
    spellings = {stored}
    host, _, path = stored.partition("/")
    if not host or not path:
        return spellings
    lowered = [Rewrite(start.lower(), base) for start, base in rewrites]
    for url in (f"{host}:{path}", f"ssh://{stored}", f"https://{stored}"):
        spellings.update(normalize_url(url, Path("/"), lowered))
    return spellings


def repository_name(spelling: str) -> str:
    """Return the last part of a spelling, without `.git`."""
    _, _, name = unquote(spelling).rpartition("/")
    return name.removesuffix(".git")


def _parse_url(url: str) -> Address | None:
    match = URL.fullmatch(url) or SCP.fullmatch(url)
    if not match or url.startswith("file://"):
        return None
    parts = {name: value.lower() for name, value in match.groupdict("").items()}
    parts["path"] = parts["path"].strip("/").removesuffix(".git")
    return Address(**parts)


def _forge_spellings(address: Address) -> list[str]:
    """Return an address's spellings by the conventions of the hosting service that it seems to be on, best first."""
    host = USUAL_HOSTS.get(address.host, address.host)
    path = unquote(address.path).lower()
    plain = f"{host}/{path}"
    if AZURE_HOST.fullmatch(host):
        return [_azure_spelling(plain)]
    if OTHER_FORGE.search(host) and address.port != BITBUCKET_PORT:
        return [plain]
    if not address.is_ssh:
        without_context = BITBUCKET_CONTEXT.sub("", path)
        return [f"{host}/{without_context}", plain]
    if path.count("/") != 1:
        return [plain]
    # Bitbucket Server's SSH address lacks the `scm/` of its other one. Elsewhere that can be a group's name.
    at_bitbucket = f"{host}/scm/{path}"
    if address.port == BITBUCKET_PORT or BITBUCKET_HOST.search(host):
        return [at_bitbucket, plain]
    if address.scheme:  # Bitbucket Server gives out this form, on whatever port
        return [plain, at_bitbucket]
    return [plain]


def _azure_spelling(spelling: str) -> str:
    for form in AZURE_FORMS:
        match = form.fullmatch(spelling)
        if match:
            owner, project, name = match.group("owner", "project", "name")
            # The project may be left out where it is named as the repository is.
            return f"dev.azure.com/{owner}/{project or name}/_git/{name}"
    return spelling


def ssh_config_files() -> list[Path]:
    return [Path.home() / ".ssh/config", SYSTEM_SSH_CONFIG]


def _resolve_ssh_alias(address: Address) -> Address:
    """Return the address with the host and port that the SSH configuration gives it.

    The files are parsed here, since `ssh -G` may be missing, and would run the commands in `Match exec`.
    """
    if not address.is_ssh:
        return address
    destination = SshDestination(address.host.lower())
    for path in ssh_config_files():
        _apply_ssh_config(path, path.parent, destination, already_read=set())
    if TUNNEL.fullmatch(destination.host):  # each port leads to another machine
        return address
    return replace(address, host=destination.host, port=address.port or destination.port)


def _apply_ssh_config(path: Path, folder: Path, destination: SshDestination, already_read: set[str]) -> None:
    """Fill in `destination` from one file and those that it includes. Relative includes start at `folder`."""
    real = os.path.realpath(path)
    if real in already_read:
        return
    already_read.add(real)
    applies = True
    for keyword, words in _ssh_settings(Path(real)):
        if keyword == "host":
            applies = _host_matches(destination.alias, words)
        elif keyword == "match":
            applies = _match_block_applies(destination, words)
        elif not applies:
            continue
        elif keyword == "include":
            for pattern in words:
                absolute = os.path.join(glob.escape(str(folder)), os.path.expanduser(pattern))
                for included in sorted(glob.glob(absolute)):
                    _apply_ssh_config(Path(included), folder, destination, already_read)
        elif keyword == "hostname" and not destination.host_name:
            destination.host_name = words[0].replace("%h", destination.alias).lower()
        elif keyword == "port" and not destination.port:
            destination.port = words[0]


def _ssh_settings(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each keyword of an SSH configuration file that matters here, with its arguments."""
    try:
        content = files.read_limited(path, MAX_SSH_CONFIG_BYTES)
    except OSError:
        return
    for line in files.decode_text(content, "replace").splitlines():
        setting = SSH_SETTING.match(line)
        if not setting:
            continue
        try:
            words = shlex.split(setting["value"].replace("\0", ""), comments=True)
        except ValueError:
            return  # ssh refuses such a file, and what follows might be taken for another host's
        if words:
            yield setting["keyword"].lower(), words


def _host_matches(host: str, patterns: list[str]) -> bool:
    """Return whether one of the patterns matches the host, and no negated one does."""
    is_matched = False
    for pattern in patterns:
        if fnmatchcase(host, pattern.removeprefix("!").lower()):
            if pattern.startswith("!"):
                return False
            is_matched = True
    return is_matched


def _match_block_applies(destination: SshDestination, criteria: list[str]) -> bool:
    """Return whether a `Match` line applies. One that asks about anything but the host is taken not to."""
    hosts = {"host": destination.host, "originalhost": destination.alias}
    # `host=a` means the same as `host a`.
    words = chain.from_iterable(criterion.lower().split("=", 1) for criterion in criteria)
    for word in words:
        if word == "all":
            continue
        if word not in hosts:
            return False
        patterns = next(words, "").split(",")
        if not _host_matches(hosts[word], patterns):
            return False
    return True
