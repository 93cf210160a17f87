"""The spellings of a remote's address: `host/path` in lower case, with no scheme, port or credentials.

Two addresses are of one repository if they have a spelling in common.
"""

import glob
import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from memories.git import repos
from memories.lib import files

# JOINED: Where an SSH alias leads. The files are read here, since `ssh -G` may be missing and would run `Match exec`.

SYSTEM_SSH_CONFIG = Path("/etc/ssh/ssh_config")
MAX_SSH_CONFIG_BYTES = 4 << 20
SSH_SETTING = re.compile(r"\s*(?P<keyword>host|match|include|hostname|port)(?:\s*=\s*|\s+)(?P<value>.*)", re.IGNORECASE)


@dataclass
class SshDestination:
    """As in ssh, the first value that is given for a setting wins."""

    alias: str
    host_name: str = ""
    port: str = ""

    @property
    def host(self) -> str:
        return self.host_name or self.alias


def ssh_destination(alias: str) -> SshDestination:
    found = SshDestination(alias.lower())
    for path in (Path.home() / ".ssh/config", SYSTEM_SSH_CONFIG):
        _apply_ssh_config(path, path.parent, found, already_read=set())
    return found


def _apply_ssh_config(path: Path, folder: Path, found: SshDestination, already_read: set[str]) -> None:
    """Fill in `found` from one file. Relative includes start at `folder`."""
    real = os.path.realpath(path)
    if real in already_read:
        return
    already_read.add(real)
    applies = True
    for keyword, words in _ssh_settings(Path(real)):
        if keyword == "host":
            applies = _host_matches(found.alias, words)
        elif keyword == "match":
            applies = _match_block_applies(found, words)
        elif not applies:
            continue
        elif keyword == "include":
            for included in _expand(words, folder):
                _apply_ssh_config(included, folder, found, already_read)
        elif keyword == "hostname" and not found.host_name:
            found.host_name = words[0].replace("%h", found.alias).lower()
        elif keyword == "port" and not found.port:
            found.port = words[0]


def _ssh_settings(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each keyword that matters here, with its arguments."""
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


def _expand(patterns: list[str], folder: Path) -> Iterator[Path]:
    start = glob.escape(str(folder))
    for pattern in patterns:
        absolute = os.path.join(start, os.path.expanduser(pattern))
        for name in sorted(glob.glob(absolute)):
            yield Path(name)


def _host_matches(host: str, patterns: list[str]) -> bool:
    """One pattern must match, and no negated one may."""
    is_matched = False
    for pattern in patterns:
        if fnmatchcase(host, pattern.removeprefix("!").lower()):
            if pattern.startswith("!"):
                return False
            is_matched = True
    return is_matched


def _match_block_applies(found: SshDestination, criteria: list[str]) -> bool:
    """A `Match` that asks about anything but the host is taken not to apply."""
    hosts = {"host": found.host, "originalhost": found.alias}
    words = _words(criteria)
    for word in words:
        if word == "all":
            continue
        if word not in hosts:
            return False
        patterns = next(words, "").split(",")
        if not _host_matches(hosts[word], patterns):
            return False
    return True


def _words(criteria: list[str]) -> Iterator[str]:
    """`host=a` means the same as `host a`."""
    for criterion in criteria:
        yield from criterion.lower().split("=", 1)


WANTED_KEYS = r"^(remote\..*\.url|url\..*\.insteadof)$"
USER_AND_HOST = r"(?:[^/?#]*@)?(?P<host>\[[^/\]]*\]|[^/?#:@]+)"
URL = re.compile(rf"(?P<scheme>[\w+.:-]+)://{USER_AND_HOST}(?::(?P<port>\d*))?(?:/(?P<path>.*))?")
SCP = re.compile(r"(?:[^/:]*@)?(?P<host>\[[^/\]]*\]|[^/:@]+):(?!//)(?P<path>.*)")
HAS_SCHEME = re.compile(r"[^/]+:")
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


class Rewrite(NamedTuple):
    """Git's `insteadOf`."""

    start: str  # how an address starts
    base: str  # what Git puts in place of that


Rewrites = list[Rewrite]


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
class RemoteConfig:
    """What Git's configuration says about a repository's remotes."""

    urls: dict[str, list[str]] = field(default_factory=dict)
    rewrites: Rewrites = field(default_factory=list)
    common_rewrites: Rewrites = field(default_factory=list)  # those that hold in other repositories too


def read_remote_config(repository: repos.Repository) -> RemoteConfig:
    output = repository.ask("config", "-z", "--show-origin", "--get-regexp", WANTED_KEYS)
    fields = output.split("\0")
    origins = fields[0::2]
    settings = fields[1::2]
    config = RemoteConfig()
    for origin, setting in zip(origins, settings, strict=False):
        as_named = repository.root / origin.removeprefix("file:")
        file = Path(os.path.realpath(as_named))
        is_own = file.is_relative_to(repository.common_dir.resolve())
        if origin.startswith("file:") and not is_own and _is_in_a_working_tree(file, repository):
            continue  # an included file that anyone who commits can write
        key, _, value = setting.partition("\n")
        section, _, rest = key.partition(".")
        name, _, _ = rest.rpartition(".")
        if section == "remote":
            config.urls.setdefault(name, []).append(value)
            continue
        rewrite = Rewrite(start=value, base=name)
        config.rewrites.append(rewrite)
        if not is_own:
            config.common_rewrites.append(rewrite)
    return config


def _is_in_a_working_tree(file: Path, repository: repos.Repository) -> bool:
    for folder in file.parents:
        around = repos.repository_at(folder)
        if around and around.common_dir == repository.common_dir:
            return True
    return False


def main_remote(config: RemoteConfig, root: Path) -> Remote:
    """`origin`, or else the first by name."""
    name = "origin"
    if name not in config.urls:
        name = min(config.urls, default="")
    found = []
    written = []
    for url in filter(None, config.urls.get(name, [])):
        for spelling in normalize_url(url, root, config.rewrites):
            if not _is_a_checkout(spelling):  # a clone of another checkout is recognised by its root commit
                found.append(spelling)
        address = _parse_url(url)
        if address:
            written.append(str(address))
    return Remote(tuple(dict.fromkeys(found)), tuple(written))


def _is_a_checkout(spelling: str) -> bool:
    if not spelling.startswith("/"):
        return False
    folder = Path(spelling.removesuffix("/.git"))
    return repos.repository_at(folder) is not None


def normalize_url(url: str, root: Path, rewrites: Rewrites) -> list[str]:
    """The best first."""
    real = _rewritten(url, rewrites)
    address = _parse_url(real)
    if address:
        found = _forge_addresses(_resolve_ssh_alias(address))
    elif real.startswith("file://") or not HAS_SCHEME.match(real):
        found = [os.path.realpath(root / real.removeprefix("file://"))]
    else:
        found = [hashlib.sha256(real.encode()).hexdigest()]  # there may be a password anywhere in it
    # A host that is sent to a mirror or an IP address keeps its name. A shorthand such as `gh:` means nothing alone.
    for named in (address, _parse_url(url)):
        if named and "." in named.host:
            found += _forge_addresses(named)
    return list(dict.fromkeys(found))


def equivalent_addresses(stored: str, rewrites: Rewrites) -> set[str]:
    """For a stored spelling, whose scheme is no longer known: what it would be under each."""
    found = {stored}
    host, _, path = stored.partition("/")
    if not host or not path:
        return found
    lowered = [Rewrite(start.lower(), base) for start, base in rewrites]
    for url in (f"{host}:{path}", f"ssh://{stored}", f"https://{stored}"):
        found.update(normalize_url(url, Path("/"), lowered))
    return found


def repository_name(spelling: str) -> str:
    """The repository's own name."""
    _, _, name = unquote(spelling).rpartition("/")
    return name.removesuffix(".git")


def _rewritten(url: str, rewrites: Rewrites) -> str:
    """As in Git, the longest match wins."""
    matching = [rewrite for rewrite in rewrites if url.startswith(rewrite.start)]
    if not matching:
        return url
    longest = max(matching, key=lambda rewrite: len(rewrite.start))
    return longest.base + url.removeprefix(longest.start)


def _parse_url(url: str) -> Address | None:
    match = URL.fullmatch(url) or SCP.fullmatch(url)
    if not match or url.startswith("file://"):
        return None
    parts = {name: value.lower() for name, value in match.groupdict("").items()}
    parts["path"] = parts["path"].strip("/").removesuffix(".git")
    return Address(**parts)


def _resolve_ssh_alias(address: Address) -> Address:
    """With the host and port that the user's SSH configuration gives it."""
    if not address.is_ssh:
        return address
    destination = ssh_destination(address.host)
    if TUNNEL.fullmatch(destination.host):  # each port leads to another machine
        return address
    return replace(address, host=destination.host, port=address.port or destination.port)


def _forge_addresses(address: Address) -> list[str]:
    """Its spellings by the conventions of the hosting service that it seems to be on, the best first."""
    host = USUAL_HOSTS.get(address.host, address.host)
    path = unquote(address.path).lower()
    plain = f"{host}/{path}"
    if AZURE_HOST.fullmatch(host):
        return [_azure_address(plain)]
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


def _azure_address(spelling: str) -> str:
    for form in AZURE_FORMS:
        match = form.fullmatch(spelling)
        if match:
            owner, project, name = match.group("owner", "project", "name")
            # The project may be left out where it is named as the repository is.
            return f"dev.azure.com/{owner}/{project or name}/_git/{name}"
    return spelling
