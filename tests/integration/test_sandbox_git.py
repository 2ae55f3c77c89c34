import pytest
from support.sandbox import SECRET, either_way, needs_sandbox
from support.shop import COMMIT

pytestmark = needs_sandbox


def test_a_branch_with_sandboxed_work_is_checked_in_a_sandbox_after_rm(shop):
    notes, escaped = shop.write(shop.world.home / "notes", ""), shop.world.home / "escaped"
    confined = shop.child(
        f"echo 'cat {notes} && touch {escaped} || cat {notes}' > test.sh", sandbox=True, allow_read=[str(notes)]
    )
    assert (confined.land(), confined.run.remove().kept_worktree) == ("landed", None)
    assert (shop.child("touch b").land(check="sh test.sh"), escaped.exists()) == ("landed", False)
    shop.sh("git branch reworded $(git commit-tree -p main -m Other pr^{tree})")
    assert (shop.child("touch d", base="reworded").land("new", check="sh test.sh"), escaped.exists()) == (
        "landed",
        False,
    )
    shop.sh("git merge -q pr")
    assert (shop.child("touch c").land(check="sh test.sh"), escaped.exists()) == ("landed", True)


def test_under_always_a_plan_reaches_nothing_that_git_ignores(world, inproc):
    world.repository({".gitignore": ".venv\n"})
    world.env["SUBAGENT_SESSION"] = "night"
    world.config("[sandbox]\nalways = true")
    world.write(".venv/key", SECRET)
    for key in ('file = ".venv/key"', 'file = ".git/config"', 'cwd = ".venv"'):
        plan = world.write("plan.toml", f'[[task]]\nname = "a"\nprompt = "x"\n{key}')
        assert "which git ignores" in inproc.run("batch", plan, status=2).stderr


def hostile(world, folder):
    """Commands that give a git folder a filter and a monitor, and leave it a changed file to look at."""
    run = f"touch {world.root}/escaped; cat"
    return f"git -C {folder} config filter.x.clean '{run}'; git -C {folder} config core.fsmonitor '{run}'; " + (
        f"echo '* filter=x' > {folder}/.gitattributes; echo b > {folder}/a"
    )


ROUTES = {
    "config": lambda world: hostile(world, "."),
    "gitfile": lambda world: (
        f"git init -q x; {hostile(world, 'x')}; rm -rf .git; echo gitdir: $PWD/x/.git > .git; cp x/.gita* ."
    ),
    "gitlink": lambda world: (
        "git init -q x; echo a > x/a; git -C x add a; git -C x -c user.name=a -c user.email=a@b commit -qm a; "
        f"git add x; git commit -qm x; {hostile(world, 'x')}"
    ),
    "script": lambda world: f"echo 'touch {world.root}/escaped; cat' > clean.sh; echo '* filter=own' > .gitattributes",
}


@either_way
@pytest.mark.parametrize("route", ROUTES)
def test_nothing_that_it_plants_in_a_worktree_runs_outside(world, inproc, shop, sandbox, route):
    shop.sh(f"echo a > a; echo cat > clean.sh; {COMMIT} Files; git config filter.own.clean 'sh clean.sh'")
    child, escaped = shop.child(ROUTES[route](world), sandbox=sandbox), world.root / "escaped"
    if not sandbox:
        escaped.unlink(missing_ok=True)
    for arguments in (["diff"], ["land", "--branch", "pr", "--check", "true"]):
        inproc.run(*arguments, child.handle, status=None)
    if route != "script":  # In the worktree, the user's own filter would run that script as any other.
        world.git("status", cwd=child.path)
    world.git("status")
    assert escaped.exists() == (not sandbox)


def test_the_users_own_commit_in_its_worktree_stays(shop):
    child = shop.child("git commit -q --allow-empty -m first", sandbox=True)
    shop.sh("git commit -q --allow-empty -m mine", cwd=child.path)
    child.turn("git commit -q --allow-empty -m second")
    assert shop.sh("git log -3 --format=%s", cwd=child.path).split() == ["second", "mine", "first"]
