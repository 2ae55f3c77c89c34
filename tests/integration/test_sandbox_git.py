from support.sandbox import SECRET, needs_sandbox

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
