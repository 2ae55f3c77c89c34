"""A child plays random git commands, beside a user who commits and edits.

Each line that anyone writes is a word of its own, which tells whose it is.
"""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from support.shop import COMMIT, both_gits

from subagent_cli import RunError

SEEDS = int(os.environ.get("SUBAGENT_TEST_SEEDS", "1"))
FILES = ("one", "two", "three")
COMMANDS = (
    *[f"{COMMIT} Work"] * 4,
    "git commit -qa --amend -m Again",
    *("git stash", "git stash -u", "git stash pop", "git stash pop"),
    *(f"git reset {how} {to}" for how in ("--soft", "--mixed", "--hard") for to in ("HEAD~", "main", "feature")),
    *("git checkout main", "git checkout feature", "git checkout -", "git checkout -B own", "git checkout HEAD~"),
    *("git checkout -- .", "git merge --no-edit main", "git merge --no-edit feature", "git merge --no-edit own"),
    *(
        "git rebase main",
        "git rebase feature",
        "git rebase --autostash main",
        "git rebase --abort",
        "git merge --abort",
    ),
    *("git clean -fdx", "git gc --prune=now", "git branch -D main", "git config user.name Bot"),
)


def words(texts, whose):
    return {(path, word) for path, text in texts.items() for word in re.findall(rf"\b{whose}\d+", text)}


def on_disk(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


class Game:
    def __init__(self, shop, seed):
        self.shop, self.dice, self.count, self.log = shop, random.Random(seed), 0, []
        for name in FILES:
            shop.write(name, "".join(f"line {number}\n" for number in range(600)))
        shop.sh(f"{COMMIT} Files; git branch feature; echo stashed >> one; git stash -q")
        self.lines = self.dice.sample(range(0, 600, 6), 100)
        for _ in range(3):
            self.user_acts()

    def edit(self, folder, whose):
        """A new file, or a line that nobody has touched."""
        self.count += 1
        word, path = f"{whose}{self.count}", Path(folder, self.dice.choice(FILES))
        if self.dice.random() < 0.4:
            (path := Path(folder, word)).write_text(f"{word}\n")
        else:
            path.write_text(path.read_text().replace(f"line {self.lines.pop()}\n", f"{word}\n"))
        self.log.append(f"{word} in {path.name}")

    def user_acts(self):
        self.edit(self.shop.folder, "user")
        then = self.dice.choice(
            [
                "true",
                "git add -A",
                f"{COMMIT} Mine",
                *(f"{COMMIT} Mine; git switch -q {to}" for to in ("main", "feature")),
            ]
        )
        self.log.append(f"the user: {then}")
        self.shop.sh(f"{then}; git gc -q --prune=now" if self.dice.random() < 0.2 else then)

    def play(self):
        """Returns how often `land` has refused."""
        shop, child, refusals = self.shop, self.shop.child(), 0
        self.log.append("spawn")
        for number in range(10):
            if self.dice.random() < 0.4:
                self.user_acts()
            before = shop.own_things()
            if self.dice.random() < 0.7 and all((child.path / name).exists() for name in FILES):
                self.edit(child.path, "child")
            self.log.append(command := self.dice.choice(COMMANDS))
            child.turn(command)
            assert shop.own_things() == before, self.log
            shop.sh(f"git branch {(branch := f'pr{number}')}")
            if (result := child.land(branch)) in ("landed", "no changes"):
                self.judge(child, branch)
            else:
                self.log.append(f"REFUSED {result}")
                refusals += 1
            shop.sh(f"git branch -qD {branch}")
            assert shop.own_things() == before, self.log
        mine = words(on_disk(shop.folder), "user")
        with suppress(RunError):
            child.run.apply()
            assert words(on_disk(shop.folder), "child") == words(on_disk(child.path), "child"), self.log
        assert words(on_disk(shop.folder), "user") == mine, self.log
        return refusals

    def judge(self, child, branch):
        old, new = (self.committed(each) for each in ("HEAD", branch))
        assert words(new, "child") == words(on_disk(child.path), "child"), self.log
        assert words(new, "user") == words(old, "user"), self.log
        lengths = [
            {path: text.count("\n") for path, text in each.items() if not path.startswith("child")}
            for each in (old, new)
        ]
        assert lengths[0] == lengths[1], self.log

    def committed(self, commit):
        texts = {}
        for line in self.shop.sh(f"git grep -e '' {commit}").splitlines():
            _, path, text = line.split(":", 2)
            texts[path] = f"{texts.get(path, '')}{text}\n"
        return texts


@both_gits
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_user_loses_nothing_and_land_refuses_or_adds_exactly_the_childs_edits(shop, git, seed):
    game = Game(shop, seed + SEEDS if git else seed)  # Each git plays games of its own.
    assert game.play() < 8, game.log
    print(*(line[:70] for line in game.log if line.startswith("REFUSED")), sep="\n")
