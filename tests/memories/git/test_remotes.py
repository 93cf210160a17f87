"""Every way of writing a repository's URL leads to one project, and never to another repository's."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memories.git import remotes

SSH_CONFIG = """
Include conf.d/*
Match exec "sh -c 'echo > {home}/ran'"
    HostName wrong.example
Host gh-* !gh-other
    HostName=ssh.github.com  # a comment
Match originalhost Lab,lab2
    hostname "gitlab.com"
Host code
    HostName %h.corp.example
    Port 7999
Host tunnel-*
    HostName localhost
Host gh-work
    HostName too.late.example
"""
ONE_REPOSITORY = [
    [
        "https://github.com/team/shop",
        "ssh://git@ssh.github.com:443/Team/shop.git",
        "gh-work:team/shop.git",
        "git@included:team/shop",
    ],
    ["https://gitlab.com/team/shop.git", "ssh://git@altssh.gitlab.com:443/team/shop", "git@Lab:team/shop"],
    ["git@bitbucket.org:team/shop.git", "ssh://git@altssh.bitbucket.org:443/team/shop"],
    [
        "https://org@dev.azure.com/org/My%20Project/_git/shop",
        "git@ssh.dev.azure.com:v3/org/My%20Project/shop",
        "https://org.visualstudio.com/My Project/_git/shop",
        "https://org.visualstudio.com/DefaultCollection/My%20Project/_git/shop",
        "org@vs-ssh.visualstudio.com:v3/org/My%20Project/shop",
        "ssh://org@org.visualstudio.com:22/My%20Project/_ssh/shop",
    ],
    [
        "https://dev.azure.com/org/_git/shop",
        "git@ssh.dev.azure.com:v3/org/shop/shop",
        "https://org.visualstudio.com/DefaultCollection/_git/shop",
    ],
    ["https://dev.azure.com/other/_git/shop"],
    [
        "https://dev@code.corp.example/scm/TEAM/shop.git",
        "https://code.corp.example/bitbucket/scm/team/shop.git",
        "ssh://git@code.corp.example:7999/team/shop.git",
        "code:team/shop",
    ],
    ["https://code.corp.example/team/shop", "ssh://git@code.corp.example:2222/team/shop"],
    ["https://gitlab.com/scm/team/shop", "git@gitlab.com:scm/team/shop"],
    ["gh-other:team/shop"],
    ["https://gh-work/team/shop"],
    ["tunnel-a:team/shop"],
    ["tunnel-b:team/shop"],
    ["git@elsewhere.example:x@github.com:team/shop"],
    ["https://elsewhere.example#@github.com/team/shop"],
]


def best_spelling(url, root):
    return remotes.normalize_url(url, root, rewrites=[])[0]


@pytest.fixture
def spellings(pilot):
    """For each repository, the set of its URLs' spellings."""
    pilot.write(".ssh/config", SSH_CONFIG.format(home=pilot.home))
    pilot.write(".ssh/conf.d/work", "Include ~/.ssh/config\nHost included\n  HostName github.com\n")
    return [{best_spelling(url, pilot.home) for url in urls} for urls in ONE_REPOSITORY]


def test_a_repositorys_addresses_have_one_spelling(spellings):
    assert [group for group in spellings if len(group) > 1] == []


def test_no_two_repositories_share_a_spelling(spellings):
    assert len(set().union(*spellings)) == len(ONE_REPOSITORY)


def test_no_command_in_an_ssh_config_is_run(pilot, spellings):
    assert not (pilot.home / "ran").exists()


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_an_ssh_config_is_read_however_it_was_saved(pilot, encoding, line_end):
    path = pilot.write(".ssh/config", "")
    path.write_text("Host work\n  HostName github.com\n", encoding, newline=line_end)
    assert best_spelling("work:team/shop", pilot.home) == "github.com/team/shop"
    assert best_spelling("other:team/shop", pilot.home) == "other/team/shop"


@settings(max_examples=20)
@given(
    lines=st.lists(st.tuples(st.sampled_from(["Host", "Match", "HostName", "Include x", "Port"]), st.text(max_size=9))),
    password=st.text("/?#:@%a", max_size=4),
)
def test_a_spelling_never_has_the_password(pilot, lines, password):
    pilot.write(".ssh/config", "\n".join(" ".join(line) for line in lines))
    assert "hunter2" not in best_spelling(f"ssh://dev:hunter2{password}@example.com/team/shop", Path("/"))


@pytest.fixture
def clone(pilot, shop):
    pilot.git(shop, "remote", "add", "origin", "https://github.com/team/shop")
    pilot.save(shop, "Cents")
    return pilot.repository("clone")


@pytest.mark.parametrize(
    ("scope", "base", "start", "url"),
    [
        ("--global", "git@github.com:", "gh:", "gh:team/shop"),
        ("--local", "https://mirror.example/github/", "https://github.com/", "https://github.com/team/shop"),
        (
            "--global",
            "https://mirror.example/github/",
            "https://github.com/",
            "https://mirror.example/github/team/shop",
        ),
    ],
)
def test_instead_of_is_followed(pilot, clone, scope, base, start, url):
    pilot.git(clone, "config", scope, f"url.{base}.insteadOf", start)
    pilot.git(clone, "remote", "add", "origin", url)
    assert pilot.titles(clone) == ["Cents"]


def test_one_shorthand_can_stand_for_two_hosts(pilot, shop):
    second = pilot.repository("second")
    for folder in (shop, second):
        pilot.git(folder, "config", f"url.https://{folder.name}.example/.insteadOf", "work:")
        pilot.git(folder, "remote", "add", "origin", "work:team/shop")
    pilot.save(shop, "Cents")
    assert pilot.titles(second) == []


def test_a_committed_git_config_unlocks_nothing(pilot, clone):
    pilot.commit(clone, {".gitconfig": '[url "https://github.com/team/"]\ninsteadOf = https://example.com/stranger/\n'})
    pilot.git(clone, "config", "include.path", "../.gitconfig")
    pilot.git(clone, "remote", "add", "origin", "https://example.com/stranger/shop")
    assert pilot.titles(clone) == []
